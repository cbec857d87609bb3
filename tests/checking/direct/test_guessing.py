"""The optimum of the guessing game is the largest total variation, both by brute force."""

import random
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from verilmdp import InputError, from_arrays
from verilmdp.conventions.guessing import JointView, guessing_model


def best(masses, horizon, worth, last_state=True):
    """The most that a policy makes of signed masses on (model, context).

    A history is worth its rewards if `worth` is None, and otherwise that function of its mass.
    """

    def value(step, state, belief):
        if step > horizon:
            return worth(sum(belief.values())) if worth else 0
        values = []
        for action in next(iter(belief))[0].actions:
            earned, after = 0, defaultdict(Counter)
            for (model, context), mass in belief.items():
                law = model.law(context, state, action, step)
                for to, reward, chance in law.outcomes() if law else ():
                    label = model.states[to] if last_state or step < horizon else None
                    seen = reward if model.criterion.rewards_observed else None
                    after[label, seen][model, context] += mass * chance
                    earned += 0 if worth else mass * chance * reward
            if after:
                values.append(earned + sum(value(step + 1, s, b) for (s, _), b in after.items()))
        return max(values)

    starts = defaultdict(dict)
    for model, sign in masses:
        for context, weight, row in zip(model.contexts, model.weights, model.initial, strict=True):
            for state, chance in row.items():
                starts[model.states[state]][model, context] = sign * weight * chance
    return sum(value(1, state, belief) for state, belief in starts.items())


def random_model(rng, states, actions, contexts, observed):
    def laws(*shape):
        weights = np.reshape([rng.randint(0, 3) for _ in range(np.prod(shape))], shape)
        weights[..., 0] += 1
        return weights.astype(object) * Fraction(1) / weights.sum(axis=-1, keepdims=True)

    shape = contexts, 2, len(states), len(actions), len(states)
    return from_arrays(
        laws(*shape),
        laws(*shape, 2),
        laws(contexts, len(states)),
        weights=laws(contexts),
        horizon=2,
        reward_values=[0, 1],
        rewards_observed=observed,
        available=[[state != "p" or action != "a" for action in actions] for state in states],
        states=states,
        actions=actions,
    )


@cache
def random_pair(seed):
    rng, observed, last_state = random.Random(seed), bool(seed & 1), bool(seed & 2)
    first = random_model(rng, "pqr" if seed < 4 else "pq", "ab", 2, observed)
    second = random_model(rng, "qsp" if seed < 4 else "qp", "ba", 1 + seed % 3 // 2, observed)
    variation = best([(first, 1), (second, -1)], 2, lambda mass: max(mass, 0), last_state)
    return first, second, last_state, variation


@pytest.mark.parametrize("seed", [0, 2, 3, 5])
def test_the_game_is_worth_the_largest_total_variation(seed):
    first, second, last_state, variation = random_pair(seed)
    game = guessing_model(first, second, *[False] * (not last_state))
    assert best([(game, 1)], game.criterion.horizon, None) == variation
    assert game.actions[-2:] == ("bet on the first", "do not bet")
    assert (game.menu[game.schedule[-1], :, -2:] >= 0).all()
    assert not game.criterion.rewards_observed


def still(states="s", **options):
    moves = np.eye(len(states))[:, None].repeat(2, axis=1)
    options = {"horizon": 2, "discount": 0.5, "rewards_observed": False, **options}
    return from_arrays(moves, [[0]], np.eye(len(states))[0], states=states, **options)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"horizon": 3}, "differ in horizon, (2 and 3|3 and 2)"),
        ({"horizon": None}, "differ in horizon.*inf"),
        ({"rewards_observed": True}, "differ in rewards"),
        ({"actions": ["0", "x"]}, "only one of the models has the action"),
        ({"available": [[1, 0]]}, "at step 1, action '1' in state 's' is available in only one"),
    ],
)
def test_models_that_no_one_policy_can_play_are_refused(other, reason):
    for pair in ((still(), still(**other)), (still(**other), still())):
        with pytest.raises(InputError, match=reason):
            guessing_model(*pair)


def test_an_infinite_horizon_has_a_joint_view_but_no_game():
    model = still(horizon=None)
    assert JointView(model, model).choices(5, "s") == {0: (0, 0), 1: (0, 0)}
    with pytest.raises(InputError, match="needs a finite horizon"):
        guessing_model(model, model)


def test_where_a_model_has_no_action_the_others_law_stands_in():
    pair = JointView(still("su", weights=[0.5, 0.5]), still("tv", weights=[0.5, 0.5]))
    for state in "st":
        assert pair.outcomes(pair.choices(0, state)[0]) == [{(state, (0, 1)): 1}] * 4
