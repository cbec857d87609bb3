"""A table of optima beside the files that it names."""

from pathlib import Path

from verilmdp.io.tables.headings import Roles
from verilmdp.io.tables.sources import Tables
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.options import TableOptions
from verilmdp.testing.instance import Span

ANSWERS = ("answers.tsv", "answers.csv")
COLUMNS = {"file": ("file",), "optimum": ("optimum", "answer")}


def listed_answers(table: Path) -> dict[Path, Span]:
    """By each file's resolved path."""
    answers: dict[Path, Span] = {}
    with located(table):
        # No other column can change which optimum a file has.
        sheet = Tables(TableOptions(lenient=True)).sheet(table, Roles(COLUMNS))
        files = sheet.columns["file"]
        optima = sheet.numbers("optimum", lambda row: f" (file {shown(files[row])})").fractions()
        for row, (file, optimum) in enumerate(zip(files, optima, strict=True)):
            path, span = table.parent / file, Span.of(optimum)
            if not path.is_file():
                raise InputError(f"{sheet.place(row)}: there is no file {shown(file)}")
            if answers.setdefault(path.resolve(), span) != span:
                raise InputError(f"{sheet.place(row)}: {shown(file)} has another answer above")
    return answers
