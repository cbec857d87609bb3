"""What a sweep returns."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from verilmdp.experiments.runs import ANSWERS, PENDING
from verilmdp.experiments.vocabulary import Settings

if TYPE_CHECKING:
    import polars

_WEAKEST_FIRST = ("heuristic", "statistical", "solver", "checked")


class SweepProgress(NamedTuple):
    """Reported once the run is safe on disk."""

    done: int
    cells: int
    row: Settings


@dataclass(frozen=True, repr=False)
class Sweep:
    """The table of a sweep."""

    columns: list[str]
    rows: list[Settings]
    """One for each run, in the spec's order, with None where a column does not apply."""
    plots: list[Path]
    reused: int = 0
    """How many rows came from earlier runs."""
    stopped_by: str | None = None

    @property
    def factors(self) -> list[str]:
        """The columns that say which run a row is."""
        return [name for name in self.columns if name not in (*ANSWERS, "cell")]

    @property
    def statuses(self) -> dict[str, int]:
        return dict(Counter(row["status"] for row in self.rows).most_common())

    @property
    def is_complete(self) -> bool:
        return PENDING not in self.statuses

    @property
    def assurance(self) -> str:
        """The weakest of the answers'."""
        found = {row["assurance"] for row in self.rows}
        return next((name for name in _WEAKEST_FIRST if name in found), _WEAKEST_FIRST[0])

    def frame(self) -> polars.DataFrame:
        import polars

        columns = {name: [row[name] for row in self.rows] for name in self.columns}
        return polars.DataFrame(columns, strict=False)

    def __repr__(self) -> str:
        return f"<Sweep: {', '.join(f'{n:,} {status}' for status, n in self.statuses.items())}>"
