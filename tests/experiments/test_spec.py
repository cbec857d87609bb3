import inspect
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import CASES, ROOT
from tests.sweeps import DRUGS, spec
from verilmdp import InputError
from verilmdp.cli.make import make
from verilmdp.experiments.spec import read_spec
from verilmdp.experiments.vocabulary import FAMILIES, METHODS, TYPES

CLEAN = """
seeds = 2
[[instances]]
family = "lower-bound"
degree = 2
moment_gap = 0.001
[[methods]]
method = "em2"
episodes = 1000
time_limit = 5
weights = "0.5,0.5"
"""
MOMENTS = {"moments": str(ROOT / "instances" / "moments" / "symptoms.json")}


def keys(source):
    return [cell.key for cell in read_spec(source).runs]


def axis(least):
    return st.lists(st.integers(least, 9), min_size=1, max_size=3, unique=True)


@settings(max_examples=20)
@given(axis(2), axis(2), axis(1), axis(0))
def test_the_grid_is_the_product_of_its_axes(lengths, actions, windows, seeds):
    locks = {"family": "lock", "length": lengths, "actions": actions}
    cells = read_spec(spec(locks, {"method": "short-memory", "window": windows}, seeds=seeds)).runs
    size = math.prod(map(len, (lengths, actions, windows, seeds)))
    assert len(cells) == len({cell.key for cell in cells}) == size
    assert len({tuple(cell.factors.items()) for cell in cells}) == size


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\nseeds", "\ufeff# A title\n\nseeds"),
        ("seeds = 2", "Seeds = [0, 1]"),
        ("time_limit = 5", "Time-Limit = 5.0"),
        ("1000", "1e3"),
        ("1000", '"1000"'),
        ("0.001", '"1/1000"'),
        ("0.5,0.5", "0.5, 0.5"),
        ('"em2"', '["EM2"]'),
        ("lower-bound", "Lower_Bound"),
        ("[[methods]]", "[methods]"),
        ("degree", 'name = "my\u00a0own"\ndegree'),
    ],
)
def test_other_spellings_give_the_same_cells(saved, old, new):
    assert keys(saved(CLEAN.replace(old, new), "a.toml")) == keys(saved(CLEAN, "b.toml"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = 2", "seeds = ", "not valid TOML: Invalid value (at line 2"),
        ("seeds = 2", "seed = 2", "unknown key 'seed'; did you mean 'seeds'?"),
        ("seeds = 2", "seeds = [1, 1]", "seeds: 1 appears twice"),
        ("seeds = 2", "seeds = 0", "write [0]"),
        ("seeds = 2", "seeds = 1_000_000_000_000", "too large"),
        ("seeds = 2", "timeout = 0", "timeout: expected seconds above 0"),
        ("seeds = 2", "timeout = 1e999999999", "timeout: the exponent"),
        ("seeds = 2", 'format = "verilmdp-sweep/2"', 'expected "format": "verilmdp-sweep/1"'),
        ("seeds = 2", "seeds = " + "[" * 5000, "33 levels of nesting"),
        ("seeds = 2", "#" * 2**20, "too large"),
        ("seeds = 2", 'plots = [{x = "episodes", y = "value"}]', "did you mean 'method_episodes'"),
        ("degree = 2", "", "instances, entry 1: the key 'degree' is missing"),
        ("degree = 2", "degree = 2.5", "instances, entry 1: degree: expected an integer"),
        ("degree = 2", "degree = true", "degree: expected a number"),
        ("degree = 2", "degree = []", "degree: the list is empty"),
        ("degree = 2", "degree = 2\nkey = [0, 1]", "key: write it in quotes"),
        ("degree = 2", f"degree = {[*range(999)]}\nactions = {[*range(999)]}", "too large"),
        ("lower-bound", "lower-bond", "did you mean 'lower-bound'?"),
        ("episodes", "episode", "methods, entry 1: unknown key 'episode'"),
        ("time_limit = 5", 'only = "lock"', "only: unknown instance 'lock'"),
        ("time_limit = 5", "time_limit = 5\ntime-limit = 6", "'time_limit' appears twice"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_spec_is_refused_with_its_place(saved, old, new, message):
    with pytest.raises(InputError, match=rf"spec\.toml: .*{re.escape(message)}"):
        read_spec(saved(CLEAN.replace(old, new), "spec.toml"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (spec("absent/*.json"), "no file matches 'absent/"),
        (spec([DRUGS, DRUGS]), "'drugs' appears twice"),
        (spec(methods=["lp", "lp"]), "'lp' appears twice"),
        (spec(MOMENTS), "search needs a model"),
        (spec([DRUGS, MOMENTS]), "no method runs on the instance"),
        (spec(MOMENTS, "match"), "'contexts' is missing"),
    ],
)
def test_a_grid_that_makes_no_sense_is_refused(given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_spec(given)


def test_patterns_count_from_the_spec_and_skip_the_files_beside_a_table(saved):
    for name in ("b.csv", "a[1].csv", "initial.csv", "b.parameters.csv"):
        saved("", name)
    cells = read_spec(saved('instances = "*.csv"\nmethods = "lp"', "spec.toml")).runs
    assert [cell.instance.name for cell in cells] == ["a[1].csv", "b.csv"]
    assert {*cells[1].instance.sources} == {
        f"file/{name}" for name in ("b.csv", "initial.csv", "b.parameters.csv")
    }
    assert len(keys(spec(str(CASES)))) == len(list(CASES.glob("*.json")))


def test_every_family_of_make_is_offered_with_its_options():
    commands = {own.callback.__name__: own.callback for own in make.registered_commands}
    assert {name.replace("_", "-") for name in commands} - {"codes", "family", "coded-family"} == {
        *FAMILIES
    }
    renamed = {"model_file": "file", "family": "with_family", "columns": "column"}
    for name, (required, optional) in FAMILIES.items():
        parameters = inspect.signature(commands[name.replace("-", "_")]).parameters
        offered = {renamed.get(own, own) for own in parameters} - {"out", "as_json", "time_limit"}
        assert offered == {*required, *optional, "seed"}


def test_every_option_has_a_type_and_is_documented():
    page = (ROOT / "docs" / "sweeps.md").read_text(encoding="utf-8")
    signatures = [*FAMILIES.values(), *METHODS.values()]
    for name in {name for required, optional in signatures for name in required + optional}:
        assert name in TYPES
        assert f"`{name}`" in page
