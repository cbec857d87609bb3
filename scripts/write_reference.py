"""Write docs/reference.md from the public names and their docstrings."""

import inspect
import re
from annotationlib import Format
from collections import defaultdict
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any

import verilmdp

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"
HEAD = """# API reference

Every public name, all in `verilmdp`. `help(verilmdp.NAME)` has the whole docstring, and the package
ships its types. [library.md](library.md) is the guided tour. `scripts/write_reference.py` writes
this page.
"""
SECTIONS = {
    "model": "Models, policies, moments and errors",
    "io": "Files",
    "planning": "Planning",
    "checking": "The checker",
    "policies": "Decisions",
    "diagnostics": "Diagnostics",
    "simulation": "Simulation",
    "runtime": "Limits",
    "reporting": "Reports and figures",
    "moments": "Moment matching",
    "learning": "Learning and fitting",
    "papers": "Papers",
    "testing": "The catalogue",
    "experiments": "Sweeps",
}


def parameters(function: Any) -> str:
    own = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in own]
    return re.sub(r"<function .*? at 0x\w+>", "...", str(inspect.Signature(bare)))


def entry(name: str, value: Any) -> str:
    text = vars(value).get("__doc__") or "" if isinstance(value, type) else value.__doc__ or ""
    # Dataclasses and named tuples make up a docstring that only repeats their fields.
    summary = "" if text.startswith(f"{name}(") else " ".join(text.split("\n\n")[0].split())
    if not isinstance(value, type):
        return f"- `{name}{parameters(value)}` {summary}".rstrip()
    if issubclass(value, Enum):
        members = [member.value for member in value]
    else:
        stored = [field.name for field in fields(value)] if is_dataclass(value) else []
        members = [own for own in dict.fromkeys([*stored, *vars(value)]) if own[0] != "_"]
    listed = f" Has {', '.join(f'`{member}`' for member in members)}." * bool(members)
    return f"- class `{name}`. {summary}".rstrip() + listed


def page() -> str:
    entries = defaultdict(list)
    for name in sorted(verilmdp.__all__, key=str.casefold):  # type: ignore[attr-defined]
        value = getattr(verilmdp, name)
        entries[SECTIONS[value.__module__.split(".")[1]]].append(entry(name, value))
    sections = (f"\n## {title}\n\n" + "\n".join(entries[title]) for title in SECTIONS.values())
    return HEAD + "\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
