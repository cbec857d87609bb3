"""The files that a spec names: patterns, the files beside a table, and their names on a worker."""

import glob
import re
from functools import cache
from pathlib import Path

from verilmdp.experiments.runs import Part, Source
from verilmdp.experiments.vocabulary import ALL_KEYS, FILES, Settings
from verilmdp.io.models.side_files import file_beside
from verilmdp.io.models.table_writer import TABLES
from verilmdp.model.errors import InputError, shown

_SIDE_FILE = re.compile(r"(.*\.)?(initial|parameters)\.(csv|xlsx)", re.IGNORECASE)


class Inputs:
    """Paths count from the spec's folder. Each file is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._source, self._beside = cache(Source.of), cache(file_beside)

    def matches(self, pattern: str) -> list[str]:
        """The files that a name or a pattern stands for; a folder stands for its .json files."""
        path = self._folder / pattern
        if path.is_file() or pattern == "uniform":
            return [pattern]
        wanted = str(Path(glob.escape(pattern), "*.json")) if path.is_dir() else pattern
        # Path.glob refuses absolute patterns.
        names = glob.glob(wanted, root_dir=self._folder, recursive=True)  # noqa: PTH207
        found = [
            name
            for name in sorted(names)
            if (self._folder / name).is_file() and not _SIDE_FILE.fullmatch(Path(name).name)
        ]
        if not found:
            raise InputError(f"no file matches {shown(pattern)}, seen from {self._folder}")
        return found

    def is_environment(self, name: object) -> bool:
        """Whether this is no file, but a registered Gymnasium id."""
        if not isinstance(name, str) or Path(name).suffix or (self._folder / name).exists():
            return False
        from verilmdp.simulation.playing import is_registered

        return is_registered(name)

    def part(self, name: str, options: Settings, kind: Settings) -> Part:
        settings, sources = {**options, **kind}, dict[str, Source]()
        for option in filter(options.__contains__, FILES):
            if (option, options[option]) == ("candidates", ALL_KEYS) and not (
                self._folder / ALL_KEYS
            ).exists():
                continue
            if option == "candidates":
                files = enumerate(self.matches(options[option]))
                settings[option] = [self._add(f"{option}/{n}", each, sources) for n, each in files]
            elif (option, options[option]) != ("initial", "uniform"):
                settings[option] = self._add(option, options[option], sources)
        return Part(name, options, settings, sources)

    def _add(self, place: str, name: str, sources: dict[str, Source]) -> str:
        files = [path := self._folder / name]
        if place.startswith(("file", "candidates")) and path.suffix.casefold() in TABLES:
            files += filter(None, (self._beside(path, each) for each in ("initial", "parameters")))
        sources |= {f"{place}/{file.name}": self._source(file) for file in files}
        return f"{place}/{path.name}"
