"""Every conversion keeps the optimum: by brute force, by reading it back, and by Storm."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.files import CASES, OPTIMA, TWO_DRUGS, two_drugs
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp import InputError, convert, read_model, solve, write_model
from verilmdp.io.models.storm_writers import PROPERTY

SEEDS = st.integers(0, 10**9)
ODD_LABELS = ['<b>&"', "a b", "a_b", "*", "-", "1", "T", "start", "=1+1", "é\n//", "end", "done"]


def relabelled(document, seed):
    """With labels that mean something in one format or another."""
    plain = [*document["states"], *document["actions"], *document["contexts"]]
    odd = {label: ODD_LABELS[(seed + at) % len(ODD_LABELS)] for at, label in enumerate(plain)}

    def changed(part):
        if isinstance(part, dict):
            return {odd.get(key, key): changed(value) for key, value in part.items()}
        return list(map(changed, part)) if isinstance(part, list) else odd.get(part, part)

    return changed(document)


@pytest.mark.parametrize("suffix", [".pomdp", ".pomdpx"])
@settings(max_examples=25)
@given(SEEDS)
def test_a_finite_problem_read_back_has_the_brute_force_optimum(load, tmp_path, suffix, seed):
    document, path = random_document(seed), tmp_path / f"m{suffix}"
    write_model(load(relabelled(document, seed)), path)
    # Whatever follows the horizon pays nothing, and cutting it off saves iterating at 0.999.
    copy = solve(read_model(path, horizon=9), gap=0)
    assert copy.lower == pytest.approx(Oracle(document).optimum(), abs=1e-9)


@pytest.mark.parametrize("suffix", [".pomdp", ".pomdpx", ".csv"])
@settings(max_examples=15)
@given(SEEDS)
def test_an_endless_problem_read_back_has_the_same_optimum(load, tmp_path, suffix, seed):
    document = random_document(seed, endless=True)
    model = load(document)
    write_model(model, tmp_path / f"m{suffix}")
    ours, theirs = (solve(own) for own in (model, read_model(tmp_path / f"m{suffix}")))
    assert max(ours.lower, theirs.lower) <= min(ours.upper, theirs.upper) + 1e-9


@settings(max_examples=30)
@given(SEEDS)
def test_a_table_keeps_the_problem(load, tmp_path, seed):
    document = random_document(seed)
    model = load(relabelled(document, seed))
    notes = write_model(model, tmp_path / "m.csv").notes
    copy = read_model(tmp_path / "m.csv")
    assert (copy.criterion, set(copy.contexts)) == (model.criterion, set(model.contexts))
    miss = abs(solve(copy, method="exact").exact - Oracle(document).optimum())
    assert miss <= (1e-14 if any("rounded" in note for note in notes) else 0)
    assert not re.search(r"(^|,)=", (tmp_path / "m.csv").read_text(), re.MULTILINE)


@pytest.mark.parametrize("name", OPTIMA)
def test_a_table_keeps_the_known_optima_exactly(tmp_path, name):
    convert(CASES / name, tmp_path / "m.csv")
    assert solve(read_model(tmp_path / "m.csv"), method="exact").exact == OPTIMA[name]
    assert "/" not in (tmp_path / "m.csv").read_text()


def test_a_table_keeps_its_labels_or_is_refused(load, tmp_path):
    with pytest.raises(InputError, match=r"action '3\.0' would be read .* as another"):
        write_model(load(two_drugs(actions=["old drug", "new drug", "3.0"])), tmp_path / "m.csv")
    assert not list(tmp_path.glob("*.csv"))
    for seed in range(len(ODD_LABELS)):
        model = load(relabelled(two_drugs(), seed))
        write_model(model, tmp_path / "m.csv")
        assert set(read_model(tmp_path / "m.csv").states) == set(model.states)


def test_a_table_leaves_the_files_of_its_neighbours_alone(tmp_path):
    def names(file, **options):
        return [own.name for own in convert(TWO_DRUGS, tmp_path / file, **options).files]

    assert names("a.csv", horizon=9) == ["a.csv", "parameters.csv", "initial.csv"]
    assert names("a.csv") == ["a.csv", "parameters.csv", "initial.csv"]
    assert names("b.csv") == ["b.csv", "parameters.csv", "initial.csv"]
    assert names("c.csv", horizon=2) == ["c.csv", "c.parameters.csv", "c.initial.csv"]
    assert names("a.csv", horizon=3) == ["a.csv", "a.parameters.csv", "a.initial.csv"]
    assert [read_model(tmp_path / f"{name}.csv").criterion.horizon for name in "abc"] == [3, 4, 2]
    assert names("c.csv") == ["c.csv", "c.parameters.csv", "c.initial.csv"]
    assert read_model(tmp_path / "c.csv").criterion.horizon == 4
    for name in ("b.csv", "initial.csv"):
        with pytest.raises(InputError, match="was read from this file"):
            convert(tmp_path / "b.csv", tmp_path / name)
    with pytest.raises(InputError, match="name of a file that completes a table"):
        convert(TWO_DRUGS, tmp_path / "d.initial.csv")


@pytest.mark.parametrize("suffix", [".pomdp", ".pomdpx"])
def test_an_endless_model_keeps_its_labels(tmp_path, suffix):
    notes = convert(TWO_DRUGS, tmp_path / f"m{suffix}", horizon="inf", discount=0.9).notes
    copy = read_model(tmp_path / f"m{suffix}")
    assert (copy.states, copy.actions) == (("ill", "well"), ("old_drug", "new_drug"))
    assert (copy.contexts, notes) == (("responder", "resistant"), [])


@pytest.mark.parametrize("suffix", [".pomdp", ".pomdpx"])
def test_the_originals_options_on_an_export_are_refused(tmp_path, suffix):
    convert(CASES / "mixed-2.json", tmp_path / f"m{suffix}")
    assert read_model(tmp_path / f"m{suffix}").criterion.horizon is None
    with pytest.raises(InputError, match="solve it as it stands"):
        read_model(tmp_path / f"m{suffix}", horizon=2)


def offset(path):
    """What a file's first note says to subtract from the property."""
    return float(path.read_text().splitlines()[1].partition("] - ")[2] or 0)


def in_storm(path):
    stormpy = pytest.importorskip("stormpy")
    if path.suffix == ".drn":
        options = stormpy.developer.DirectEncodingParserOptions()
        options.build_choice_labeling = True
        model = stormpy.build_model_from_drn(path, options=options)
        return model, stormpy.parse_property(PROPERTY)
    program, options = (
        stormpy.parse_prism_program(str(path)),
        stormpy.BuilderOptions(build_full=True),
    )
    options.set_build_choice_labels(True)
    model = stormpy.build_model(program, options=options)
    # These test ranges and sums, and allow no rounding.
    options.set_exploration_checks(True)
    stormpy.build_model[stormpy.Rational](program, options=options)
    return model, stormpy.parse_property(PROPERTY)


def storm_optimum(path):
    found = pytest.importorskip("stormpy.pomdp").verify_with_belief_unfolding(*in_storm(path))
    assert found.completed_exploration
    return found.value - offset(path)


@pytest.mark.parametrize("suffix", [".drn", ".prism"])
@pytest.mark.parametrize("name", OPTIMA)
def test_storm_finds_the_known_optima(tmp_path, suffix, name):
    convert(CASES / name, tmp_path / f"m{suffix}")
    assert storm_optimum(tmp_path / f"m{suffix}") == pytest.approx(OPTIMA[name], abs=1e-5)


@pytest.mark.parametrize("suffix", [".drn", ".prism"])
@settings(max_examples=20)
@given(SEEDS)
def test_storm_agrees_with_brute_force(load, tmp_path, suffix, seed):
    document = random_document(seed)
    write_model(load(relabelled(document, seed)), tmp_path / f"m{suffix}")
    optimum = Oracle(document).optimum()
    assert storm_optimum(tmp_path / f"m{suffix}") == pytest.approx(optimum, abs=1e-5)


@pytest.mark.parametrize("suffix", [".drn", ".prism"])
@settings(max_examples=6)
@given(SEEDS)
@example(947125)  # Storm is wrong here if the cycles keep their negative rewards.
def test_storm_brackets_the_optimum_of_an_endless_problem(load, tmp_path, suffix, seed):
    pomdp = pytest.importorskip("stormpy.pomdp")
    model = load(random_document(seed, endless=True))
    write_model(model, tmp_path / f"m{suffix}")
    ours, problem = solve(model), in_storm(tmp_path / f"m{suffix}")
    lower = pomdp.verify_with_belief_unfolding(*problem, max_exploration_size=500).value
    upper = pomdp.verify_with_belief_discretization(*problem, resolution=12).value
    lower, upper = (bound - offset(tmp_path / f"m{suffix}") for bound in (lower, upper))
    assert max(lower, ours.lower) <= min(upper, ours.upper) + 1e-4
    assert upper - ours.upper < 0.2
