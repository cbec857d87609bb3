"""What all figures share: axes, colours, labels as plain text, and saving."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from verilmdp.io.files import FilePath, write_bytes
from verilmdp.model.errors import unknown

SIZE = (7.5, 3.6)
# Okabe and Ito's palette, which readers who confuse red and green can tell apart.
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#e69f00", "#009e73", "#777777"
COLOURS = (BLUE, ORANGE, GREEN, "#cc79a7", "#d55e00", "#56b4e9", "#f0e442", GREY)
IMAGES = (".png", ".svg", ".pdf")

Draw = Callable[[Axes], object]


def axes(given: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    if given is None:
        from matplotlib import pyplot

        _, given = pyplot.subplots(figsize=size, layout="constrained")
    given.spines[["top", "right"]].set_visible(False)
    return given


def plain(label: str, most: int = 26) -> str:
    """Short, on one line, and not read as mathematics."""
    text = "".join(item_outcome if item_outcome.isprintable() else " " for item_outcome in label)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def rendered(draw: Draw, kind: str, size: tuple[float, float] = SIZE) -> bytes:
    """The same bytes on every run. In SVG, text stays text, so the reader's fonts show it."""
    figure, content = Figure(size, layout="constrained"), io.BytesIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "verilmdp", "text.usetex": False}
    unsigned = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type"))}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        draw(figure.add_subplot())
        figure.savefig(content, format=kind, dpi=150, metadata=unsigned.get(kind))
    return content.getvalue()


def image_kind(path: FilePath) -> str:
    if (suffix := Path(path).suffix.casefold()) not in IMAGES:
        raise unknown("kind of image", suffix, IMAGES).at(path)
    return suffix[1:]


def save(draw: Draw, path: FilePath) -> None:
    write_bytes(path, rendered(draw, image_kind(path)))
