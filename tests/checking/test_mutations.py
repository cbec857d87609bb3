"""The mutants that scripts/mutate_checker.py runs."""

import ast

from mutation.mutants import mutants_of

SOURCE = """
def bound(x: list[int]):
    require(up(x) <= y, "entry {} is over", 1 + 1)
"""


def test_checks_change_and_messages_do_not():
    changed = [ast.unparse(mutant.applied().body[0].body) for mutant in mutants_of(SOURCE, "file")]
    tests = ("up(x) < y", "up(x) >= y", "x <= y", "down(x) <= y")
    assert changed == ["pass", *(f"require({test}, 'entry {{}} is over', 1 + 1)" for test in tests)]


def test_names_are_distinct_and_outlast_edits_elsewhere():
    names = [mutant.name for mutant in mutants_of(SOURCE, "file")]
    longer = [mutant.name for mutant in mutants_of("LIMIT = 3\n" + SOURCE * 2, "file")]
    assert set(names) < set(longer)
    assert len(set(longer)) == len(longer)
