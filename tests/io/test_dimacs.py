import bz2
import gzip
import lzma

import pytest

from verilmdp import Formula, InputError, read_dimacs, write_dimacs
from verilmdp.model import limits

CLEAN = "c a comment\np cnf 3 2\n1 -2 0\n2 3 0\n"
FORMULA = Formula(3, ((1, -2), (2, 3)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + "%\n0\n\n",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.upper(),
        "p  cnf\t3  2 \n 1\n-2\n0\nc between\n\n+2\t3 0",
        "p cnf 3 2\n1 -2 0 2 3 0\n",
    ],
)
def test_layouts(saved, text):
    assert read_dimacs(saved(text, "f.cnf")) == FORMULA


@pytest.mark.parametrize(("suffix", "module"), [("xz", lzma), ("gz", gzip), ("bz2", bz2)])
def test_compressed_files(tmp_path, monkeypatch, suffix, module):
    file = tmp_path / f"f.cnf.{suffix}"
    file.write_bytes(module.compress(b"c Chad\xe8s\n" + CLEAN.encode()))
    assert read_dimacs(file) == FORMULA
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="cannot decompress"):
        read_dimacs(file)
    file.write_bytes(module.compress(b"c" * 5000))
    monkeypatch.setattr(limits, "FORMULA_BYTES", 1000)
    with pytest.raises(InputError, match="too large"):
        read_dimacs(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-2 0", "-2"), "line 2: the header has 2 clauses, but the file has 1"),
        (CLEAN[:-3], "has 2 clauses, but the file has 1; the one on line 4 has no closing 0"),
        (CLEAN + "1 0\n", "has 2 clauses, but the file has 3"),
        (CLEAN + "1\n", "line 5 has no closing 0"),
        (
            CLEAN.replace("2 3 0", "2 4 0"),
            "line 4: the literal is 4, but the header has 3 variables",
        ),
        (CLEAN.replace("2 3 0", "2 x 0"), "line 4: expected a literal, found 'x'"),
        ("1 2 0\n", "line 1: expected 'p cnf"),
        ("p cnf 1000000000 1\n1 0\n", "too large: 1,000,000,000 variables"),
        ("", "no header"),
    ],
)
def test_refusals(saved, text, message):
    with pytest.raises(InputError, match=r"f\.cnf: .*" + message):
        read_dimacs(saved(text, "f.cnf"))


def test_writing(tmp_path):
    formula = Formula(4, ((1, -2), (), (3, 3)))
    write_dimacs(formula, tmp_path / "f.cnf")
    assert read_dimacs(tmp_path / "f.cnf") == formula
