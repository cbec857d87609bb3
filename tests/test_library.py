"""What holds for the library as a whole."""

import inspect
import math
import subprocess
import sys
from annotationlib import Format
from importlib.metadata import version

import numpy as np
import pytest

import verilmdp
from tests.files import ROOT, TWO_DRUGS
from verilmdp.cli.output import as_flags

MOMENTS = ROOT / "instances" / "moments" / "symptoms.json"
BANDIT = ROOT / "instances" / "constructions" / "bandit.json"


@pytest.mark.parametrize("kind", [str, lambda path: path], ids=["text", "path"])
def test_paths_do_as_their_objects(tmp_path, kind):
    model, file = verilmdp.read_model(TWO_DRUGS), kind(TWO_DRUGS)
    plan, log = kind(tmp_path / "plan.json"), kind(tmp_path / "log.csv")
    solution = verilmdp.solve(file, out=plan)
    assert verilmdp.check(file, plan).lower == solution.lower == verilmdp.solve(model).lower
    assert verilmdp.evaluate(file, plan) == verilmdp.evaluate(model, solution.policy)
    assert verilmdp.advise(file, plan).action == "new drug"
    assert verilmdp.compress(file, 4, plan).original_nodes == len(solution.policy)
    assert verilmdp.inspect(file).rank == verilmdp.inspect(model).rank
    assert verilmdp.compare(file, model).equivalent
    played = verilmdp.simulate(file, plan, episodes=50, out=log)
    assert played.estimate == verilmdp.simulate(model, solution.policy, episodes=50).estimate
    verilmdp.write_log(log, tmp_path / "copy.csv")
    assert len(verilmdp.read_log(tmp_path / "copy.csv")) == 50
    found = verilmdp.match(kind(MOMENTS), 2)
    verilmdp.check_claim(kind(MOMENTS), found.claim)
    exact = verilmdp.exact_moments(verilmdp.read_model(BANDIT), 2)
    assert len(verilmdp.exact_moments(kind(BANDIT), 2)) == len(exact)
    assert verilmdp.learn_omle(file, candidates=[file], episodes=5).details.candidate == "0"


def test_every_function_that_takes_an_input_takes_its_file():
    for name in set(verilmdp.__all__) - {"assert_planner"}:
        if inspect.isfunction(function := getattr(verilmdp, name)):
            signature = inspect.signature(function, annotation_format=Format.STRING)
            for parameter in signature.parameters.values():
                kinds = set(str(parameter.annotation).split(" | "))
                if kinds & {"LMDP", "Policy", "Episodes", "Moments", "Formula", "Environment"}:
                    assert kinds & {"FilePath", "Source"}, (name, parameter.name)


def test_seeds_may_be_generators_or_none():
    def drawn(seed):
        return verilmdp.random_lmdp(2, 4, 2, 3, seed=seed).edges.probability.tolist()

    generator = np.random.default_rng(5)
    assert drawn(generator) == drawn(np.random.default_rng(5)) != drawn(generator)
    assert drawn(None) != drawn(None)
    with pytest.raises(ValueError, match="the seed must be"):
        drawn("five")


def test_an_infinite_time_limit_is_none_at_all():
    assert verilmdp.solve(TWO_DRUGS, time_limit=math.inf).stopped_by is None
    assert verilmdp.match(MOMENTS, 2, time_limit=math.inf).status == "found"
    assert verilmdp.advise(TWO_DRUGS, verilmdp.solve(TWO_DRUGS).policy, time_limit=math.inf).action


def test_the_version_is_the_packages():
    assert verilmdp.__version__ == version("verilmdp")


def test_errors_name_arguments_in_the_library_and_flags_in_a_command():
    with pytest.raises(ValueError, match="`window` is supported only with `method='short-memory'`"):
        verilmdp.solve(TWO_DRUGS, window=2)
    command = [sys.executable, "-m", "verilmdp", "solve", TWO_DRUGS, "--window", "2"]
    message = "--window is supported only with --method short-memory or --method lp"
    assert message in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("needs `memory_limit=4` or more", "needs --memory-limit 4 or more"),
        ("`normalize=True` divides", "--normalize divides"),
        ("`columns={ROLE: 'cost'}` or `ignore='cost'`", "--column ROLE='cost' or --ignore 'cost'"),
    ],
)
def test_arguments_as_flags(message, shown):
    assert as_flags(message) == shown
