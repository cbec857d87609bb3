import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

import verilmdp
from tests.files import MARKOV_OPTIMA, OPTIMA, two_drugs
from verilmdp import assert_learner, assert_planner
from verilmdp.simulation.playing import model_of
from verilmdp.testing.assertions import _random_value
from verilmdp.testing.rules import rule_value

DRUGS = verilmdp.catalogue_instance("cases/two-drugs")
OPTIMUM = OPTIMA["two-drugs.json"]


def as_rule(policy):
    def rule(history):
        run = policy.start(history[0]["state"])
        for before, row in pairwise(history):
            run.observe(row["state"], before.get("reward"))
        return run.action

    return rule


@pytest.mark.parametrize(
    "planner",
    [
        lambda _: OPTIMUM,
        lambda _: np.float32(OPTIMUM),
        lambda _: (2.335, 2.336),
        lambda model: verilmdp.solve(model).policy,
        lambda model: as_rule(verilmdp.solve(model).policy),
        lambda model: (verilmdp.solve(model).policy, 2.335),
    ],
)
def test_right_planners_pass(planner):
    assert_planner(planner, DRUGS)


@pytest.mark.parametrize(
    ("planner", "message"),
    [
        (lambda _: 2.34, "says 2.34"),
        (lambda _: 2.33, "says 2.33"),
        (lambda _: math.nan, "says nan"),
        (lambda _: (2.3352, 2.3353), "exclude it"),
        (lambda _: (2.336, 2.335), "exclude it"),
        (lambda _: (2, 3), "further apart"),
        (lambda _: (-math.inf, math.inf), "further apart"),
        (lambda _: (OPTIMUM, lambda _: "old drug"), "policy earns 2$"),
        (lambda _: lambda _: "surgery", "after the history .* unknown action 'surgery'"),
        (lambda _: lambda _: {"old drug": 0.5}, "cannot be run"),
        (lambda _: verilmdp.solve(verilmdp.combination_lock(2)).policy, "other labels"),
        (
            lambda model: verilmdp.solve(model, policies="markov"),
            f"policy earns {float(MARKOV_OPTIMA['two-drugs.json']):.12g}",
        ),
    ],
)
def test_wrong_planners_fail_and_say_why(planner, message):
    with pytest.raises(AssertionError, match=f"cases/two-drugs: .*{message}"):
        assert_planner(planner, DRUGS)


@pytest.mark.parametrize("result", [None, "2.335", (), [1, 2, 3]])
def test_a_result_that_says_nothing_is_refused(result):
    with pytest.raises(verilmdp.InputError, match="expected a number"):
        assert_planner(lambda _: result, DRUGS)


def test_with_no_stored_answer_the_checked_one_is_used(saved, tmp_path):
    saved(two_drugs())
    (instance,) = verilmdp.read_catalogue(tmp_path)
    assert_planner(lambda _: OPTIMUM, instance, gap=0)
    with pytest.raises(AssertionError):
        assert_planner(lambda _: OPTIMUM + Fraction(1, 10**6), instance, gap=0)


def test_formulas_and_endless_models_are_planning_problems_too():
    assert_planner(verilmdp.best_plan, "formulas/odd-cycle", gap=0)
    assert_planner(verilmdp.solve, "stories/frogs")
    with pytest.raises(verilmdp.InputError, match="horizon is infinite"):
        assert_planner(lambda _: lambda _: "wait", "stories/frogs")


@pytest.mark.parametrize("name", ["cases/mixed-1", "cases/mixed-2", "stories/recommender"])
def test_a_function_is_valued_exactly(name):
    instance = verilmdp.catalogue_instance(name)
    policy = verilmdp.read_policy(instance.certificate)
    assert rule_value(instance.model, as_rule(policy)) == instance.answer.exact


def test_random_functions_and_unavailable_actions():
    model = verilmdp.catalogue_instance("stories/bearing").model

    def uniform(history):
        return {"service": 1} if history[-1]["state"] == "seized" else {"run": 0.5, "service": 0.5}

    assert _random_value(model) == pytest.approx(float(rule_value(model, uniform)))
    assert _random_value(verilmdp.combination_lock(4)) == pytest.approx(1 / 32)
    with pytest.raises(verilmdp.InputError, match="'run' is unavailable"):
        rule_value(model, lambda _: "run")


def test_a_policy_never_sees_hidden_rewards():
    keys = set()
    rule_value(DRUGS.model, lambda history: keys.update(*history) or "old drug")
    assert keys == {"state", "action"}


def play(environment, actions):
    environment.reset()
    return sum(environment.step(action)[1] for action in actions)


def test_a_learner_gets_numbers_and_no_model():
    def learner(environment, task):
        assert task == (50, 4, 5, 1.0, (0.0, 1.0), task.rewards_observed)
        assert model_of(environment.unwrapped) is None
        assert sum(play(environment, [1, 0, 1, 0, 0]) for _ in range(50)) > 0
        environment.reset()
        return lambda history: [1, 0, 1, 0, 0][len(history) - 1]

    assert assert_learner(learner, "constructions/lock", episodes=50, share=1) == 0.25


def test_a_learner_that_learns_nothing_fails():
    with pytest.raises(AssertionError, match=r"after 0 episodes the policy earns 2$"):
        assert_learner(lambda *_: lambda _: 0, DRUGS, episodes=10)


@pytest.mark.parametrize("swallowed", [(), AssertionError])
def test_a_learner_may_not_outrun_its_budget(swallowed):
    def learner(environment, _):
        try:
            for _ in range(4):
                play(environment, [0])
        except swallowed:
            return lambda _: 0

    with pytest.raises(AssertionError, match="more than 3 episodes"):
        assert_learner(learner, DRUGS, episodes=3)
