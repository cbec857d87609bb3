import copy
import pickle
from fractions import Fraction

import numpy as np
import pytest

from tests.files import OPTIMA
from tests.oracle import Oracle
from verilmdp import InputError, from_arrays, solve


def drugs(**changes):
    well = np.array([[0.5, 0.95], [0.5, 0.25]])[:, None, :].repeat(2, axis=1)
    arguments = {
        "transitions": np.stack([(1 - well).round(2), well], axis=-1),
        "rewards": [[[[0, 1]]]],
        "initial": [1, 0],
        "horizon": 4,
        "weights": ["1/3", Fraction(2, 3)],
        "states": ["ill", "well"],
        "actions": ["old drug", "new drug"],
        "contexts": ["responder", "resistant"],
    }
    return {**arguments, **changes}


def test_the_same_model_as_its_file():
    solution = solve(from_arrays(**drugs()), gap=0)
    assert solution.lower <= OPTIMA["two-drugs.json"] <= solution.upper < solution.lower + 1e-11


def test_floats_are_read_as_the_decimals_they_show():
    law = from_arrays(**drugs()).law("responder", "ill", "new drug")
    assert list(law.outcomes()) == [(0, 0, Fraction(1, 20)), (1, 1, Fraction(19, 20))]


@pytest.mark.parametrize("observed", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_every_feature_against_brute_force(seed, observed):
    random, values = np.random.default_rng(seed), [-1, 2.5]
    moves = random.multinomial(10, [0.5, 0.5], (2, 3, 2, 2)) / 10
    pays = random.multinomial(10, [0.5, 0.5], (2, 3, 2, 2, 2)) / 10
    starts, terminal = [[0.3, 0.7], [1, 0]], random.integers(-3, 3, (2, 2)).tolist()
    available = np.ones((3, 2, 2), bool)
    available[1, 0, 1] = available[2, 1, 0] = False
    places = [
        ({"context": m, "step": h + 1, "state": s, "action": a}, (m, h, s, a))
        for m, h, s, a in np.ndindex(2, 3, 2, 2)
        if available[h, s, a]
    ]
    document = {
        "horizon": 3,
        "discount": 0.9,
        "actions": [0, 1],
        "contexts": {0: 0.25, 1: 0.75},
        "rewards_observed": observed,
        "initial": [{"context": m, "states": dict(enumerate(starts[m]))} for m in range(2)],
        "transitions": [{**place, "next": dict(enumerate(moves[at]))} for place, at in places],
        "rewards": [
            {**place, "to": to, "value": dict(zip(values, pays[at][to], strict=True))}
            for place, at in places
            for to in range(2)
        ],
        "terminal": [
            {"context": m, "state": s, "value": terminal[m][s]} for m, s in np.ndindex(2, 2)
        ],
    }
    model = from_arrays(
        np.where(available[..., None], moves, np.nan),
        pays,
        starts,
        horizon=3,
        discount=0.9,
        weights=[0.25, 0.75],
        reward_values=values,
        rewards_observed=observed,
        terminal=terminal,
        available=available,
    )
    solution = solve(model, gap=0)
    assert solution.lower <= Oracle(document).optimum() <= solution.upper < solution.lower + 1e-11


def with_entry(value):
    transitions = drugs()["transitions"]
    transitions[1, 0, 1, 1] = value
    return {"transitions": transitions}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (with_entry(0.45), r"\(context 'resistant', state 'ill', action 'new drug'\).*sum to 1.2"),
        (with_entry(-0.25), "next state 'well'.*negative, found -0.25"),
        (with_entry(np.nan), "next state 'well'.*found 'nan'"),
        ({"initial": [0, 0]}, "initial: the probabilities sum to 0"),
        ({"initial": [1, 0, 0]}, r"initial: expected the shape \(S\) = \(2,\), found \(3,\)"),
        ({"rewards": [1, 2]}, r"rewards: expected the shape \(S, A\) or"),
        ({"rewards": [[1, 2], [3]]}, "rewards: its rows differ"),
        ({"rewards": [[[1]], [[2]]]}, "rewards differ between contexts"),
        ({"weights": [0.5, 0.7]}, "weights: the probabilities sum to 1.2"),
        ({"horizon": 2.5}, "integer"),
        ({"discount": 1.1}, "from 0 to 1, found 1.1"),
        ({"states": ["ill", "ill"]}, "'ill' is listed twice"),
        (
            {"available": [[1, 1], [0, 0]]},
            "state 'well' can be reached at step 2 but has no action",
        ),
        ({"available": np.ones((3, 2, 2))}, "3 steps, but the horizon is 4"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        from_arrays(**drugs(**changes))


def test_a_state_with_no_action_may_come_last():
    model = from_arrays(**drugs(available=[[1, 1], [0, 0]], horizon=1))
    assert solve(model).lower == pytest.approx(0.5)


def test_models_and_solutions_can_go_to_other_processes():
    model = from_arrays(**drugs())
    solution = pickle.loads(pickle.dumps(solve(pickle.loads(pickle.dumps(model)))))
    assert solution.policy.start("ill").action == solve(model).policy.start("ill").action


MOVES = np.array([[[0.5, 0.5], [0.9, 0.1]], [[0.2, 0.8], [0.6, 0.4]]])


def test_a_model_cannot_be_changed():
    model = from_arrays(MOVES, np.ones((2, 2)), [1, 0], horizon=2)
    for own in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        for table in (own.edges.reward, own.edges.discounted, own.menu):
            with pytest.raises(ValueError, match="read-only"):
                table[...] *= -1


def test_rewards_by_next_state_are_not_taken_for_contexts():
    rewards, options = np.array([[[1, 3], [0, 2]], [[4, 1], [2, 0]]]), {"discount": 0.9}
    with pytest.raises(InputError, match=r"rewards: .* may be \(S, A, S\) or \(L, S, A\)"):
        from_arrays(MOVES, rewards, [1, 0], rewards_observed=False, **options)
    model = from_arrays(MOVES, rewards[None], [1, 0], **options)
    assert solve(model).lower == pytest.approx(17.534, abs=1e-3)


def test_a_complement_just_below_zero_is_zero():
    moves = np.tile([0.9, 0.1, 1 - 0.9 - 0.1], (3, 1, 1))
    model = from_arrays(moves, np.ones((3, 1)), [1, 0, 0], horizon=2)
    assert model.law("0", "0", "0").next_states == (0, 1)
