"""Write episodes as a log, and their posteriors as a table.

Neither uses Polars, which hangs in a process that was forked after it had been used.
"""

from collections.abc import Iterable, Sequence
from os import PathLike
from unicodedata import is_normalized

import numpy as np

from verilmdp.io.files import FilePath, write_bytes
from verilmdp.io.logs.reader import is_marked, read_log
from verilmdp.io.tables.cells import as_text, is_missing, look_alikes, quoted
from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Floats, Indices, distinct_rows
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import spelled


def write_log(episodes: Episodes | Iterable[Episodes] | FilePath, path: FilePath) -> None:
    """Write one CSV file. Episodes without names, and steps, are numbered from 1."""
    if isinstance(episodes, str | PathLike):
        episodes = read_log(episodes)
    pieces: list[bytes] = []
    written = 0
    for part in [episodes] if isinstance(episodes, Episodes) else episodes:
        pieces.append(_as_csv(part, written, with_header=not pieces))
        written += len(part)
    write_bytes(path, *pieces)


def _cells(labels: Labels) -> list[str]:
    """As `read_log` will read them back."""
    alike = {label for group in look_alikes(labels) for label in group if label[-1:] != "'"}
    alike |= {label for label in labels if not is_normalized("NFC", label)}
    return [
        quoted(
            "'" + each if each in alike or is_missing(each) or is_marked(each) else as_text(each)
        )
        for each in labels
    ]


def _names(episodes: Episodes, before: int = 0) -> list[str]:
    if episodes.names is None:
        return list(map(str, range(before + 1, before + 1 + len(episodes))))
    return [quoted(as_text(name)) for name in episodes.names]


def _as_csv(episodes: Episodes, before: int, with_header: bool) -> bytes:
    states, longest = _cells(episodes.states), episodes.lengths.max(initial=0)
    columns: dict[str, tuple[Sequence[str], Indices]] = {
        "step": (list(map(str, range(1, longest + 1))), episodes.layers()),
        "state": (states, episodes.state),
        "action": (_cells(episodes.actions), episodes.action),
        "reward": (list(map(spelled, episodes.rewards)), episodes.reward),
        "next_state": (states, episodes.next_state),
    }
    if not episodes.rewards:
        del columns["reward"]
    if episodes.is_questionnaire:
        columns = {name: columns[name] for name in ("state", "reward")}
    if episodes.counts is not None:
        counts, position = np.unique(episodes.counts, return_inverse=True)
        columns["count"] = list(map(str, counts)), position[episodes.owners()]
    rows = np.empty((len(episodes.state), 2), object)
    rows[:, 0] = np.array(_names(episodes, before), object).repeat(episodes.lengths)
    rows[:, 1] = _endings(list(columns.values()))
    header = ",".join(["episode", *columns]) + "\n"
    return (header * with_header + "".join(rows.ravel().tolist())).encode()


def _endings(columns: list[tuple[Sequence[str], Indices]]) -> np.ndarray:
    """[row] its text after the episode's name. Rows that are alike share it."""
    example, kind = distinct_rows(*(positions for _, positions in columns))
    endings = np.full(len(example), "", object)
    for texts, positions in columns:
        # UNKNOWN counts from the end.
        endings += np.array([f",{text}" for text in (*texts, "")], object)[positions[example]]
    return np.asarray((endings + "\n")[kind])


def write_posteriors(
    episodes: Episodes, contexts: Labels, posteriors: Floats, path: FilePath
) -> None:
    """A row for each episode: its name, its likeliest context, and the probability of each."""
    header = ["episode", "context", *(quoted(f"context {label}") for label in contexts)]
    labels = [quoted(as_text(label)) for label in contexts]
    likeliest = map(labels.__getitem__, posteriors.argmax(axis=1).tolist())
    rows = zip(_names(episodes), likeliest, *posteriors.T.tolist(), strict=True)
    form = "%s,%s" + ",%.9f" * len(contexts) + "\n"
    write_bytes(path, (",".join(header) + "\n" + "".join(map(form.__mod__, rows))).encode())
