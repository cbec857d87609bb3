import random
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verilmdp import InputError, read_model, solve

# Listen as often as you like, then open one door for good.
DOORS = """# é
discount: 0.5
values: reward
states: prize-left prize-right over
actions: listen left right
observations: heard-left heard-right
start include: prize-left prize-right

T: listen identity
T: left : * : over 1
T: right : *
0 0 1
O: * uniform
O: listen
0.9 0.1
0.1 0.9
0.5 0.5
R: listen : * : * : * -1
R: * : over : * : * 0
R: left : prize-left : * : * 8
R: 2 : 1 : over
8 8
"""


def test_the_hidden_part_is_found(saved):
    model = read_model(saved(DOORS, "m.pomdp"), horizon=2)
    assert (model.contexts, model.weights) == (("prize-left", "prize-right"), (0.5, 0.5))
    assert solve(model, method="exact").exact == 4
    patient = read_model(saved(DOORS, "m.pomdp"), horizon=2, discount=1)
    assert solve(patient, method="exact").exact == -1 + Fraction(9, 10) * 8


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("start include: prize-left prize-right", "start exclude: over"),
        ("start include: prize-left prize-right", "start: 0.5 0.5 0.0"),
        ("start include: prize-left prize-right", "start: prize-left prize-right"),
        ("start include: prize-left prize-right", "start include: 0 1"),
        ("T: listen identity", "T : * : * : * 0.5\nT:*:*:* 0\nT:listen 1 0 0 0 1 0 0 0 1"),
        ("R: 2 : 1 : over\n8 8", "R: right : prize-right\n0 0\n0 0\n+8 8.0"),
        ("O: * uniform", "O: * : * : * 0.5 # heard: nothing"),
        ("over", "start"),
        ("over", "OVER"),
        ("\n", "\r\n"),
    ],
)
def test_other_spellings(saved, old, new):
    first, second = (
        read_model(saved(text, "m.pomdp")) for text in (DOORS, DOORS.replace(old, new))
    )
    assert (first.choices, first.weights) == (second.choices, second.weights)


def test_costs_and_resets(saved, caplog):
    text = "discount: 0.5 values: cost states: 2 actions: 1 observations: 2 start: 1 0\n"
    text += "T: 0 : 0 : 1 1 T: 0 : 1 reset O: 0 1 0 0 1 R: 0 : 0 : * : * 3"
    assert solve(read_model(saved(text, "m.pomdp"))).lower == pytest.approx(-3 / (1 - 0.25))
    assert "costs are read as negative rewards" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 0 1", "reset", "hidden part changes: action 'right' can take state 'prize-left' to"),
        ("0.9 0.1\n0.1", "0.9 0.3\n0.1", r"line 14 \(O, action 'listen', .*sum to 1.2,"),
        ("T: left : * : over 1", "", r"T, action 'left', state 'prize-left': .* sum to 0"),
        ("0.9 0.1\n", "0.9\n", r"line 14: expected 6 number\(s\), found 5"),
        ("0 0 1", "0 -1 2", "line 12: a probability cannot be negative"),
        ("T: listen", "T: lissen", "line 9: unknown action 'lissen'; did you mean 'listen'"),
        ("actions:", "action:", "line 5: unknown keyword 'action'; did you mean 'actions'"),
        ("discount:", "discont:", "line 2: unknown keyword 'discont'; did you mean 'discount'"),
        ("values: reward", "values: rewards", "line 3: .*did you mean 'reward'"),
        ("discount: 0.5", "", "there is no line 'discount:'"),
        ("discount: 0.5", "discount: 2", "line 2: discount: expected a number from 0 to 1"),
        ("values: reward", "discount: 0.4", "line 3: 'discount:' is given twice"),
        ("T: left : * : over 1", "T: left : * : over : * 1", "line 10: expected 'T : action"),
        ("R: 2 : 1 : over", "R: 2", "line 21: a reward needs at least an action and a state"),
        ("prize-left prize-right over", "9999999999", "line 4: too large"),
        ("start include: prize-left prize-right", "start exclude: *", "no state is left"),
    ],
)
def test_refusals(saved, old, new, message):
    with pytest.raises(InputError, match=r"m\.pomdp: .*" + message):
        read_model(saved(DOORS.replace(old, new), "m.pomdp"))


def traceable_pomdp(seed):
    """A flat POMDP in which a state, an action and an observation fix the next state."""
    rng = random.Random(seed)
    states, actions, signals = range(rng.randint(2, 4)), range(2), range(rng.randint(1, 4))

    def law(keys):
        weights = {key: Fraction(rng.randint(1, 4)) for key in keys}
        return {key: weight / sum(weights.values()) for key, weight in weights.items()}

    def some(keys):
        return rng.sample(keys, rng.randint(1, min(len(keys), 3)))

    shows = {(a, s): law(some(signals)[:2]) for a in actions for s in states}
    moves = {}
    for action, state in shows:
        targets, taken = [], set()
        for to in some(states):
            if not taken & set(shows[action, to]):
                targets, taken = [*targets, to], taken | set(shows[action, to])
        moves[action, state] = law(targets)
    pays = {(a, s, to): rng.randint(-3, 3) for a, s in moves for to in states}
    start = law(rng.sample(states, rng.randint(1, len(states))))
    lines = [f"discount: 1 states: {len(states)} actions: 2 observations: {len(signals)}"]
    lines.append("start: " + " ".join(f"{start.get(s, 0.0)}" for s in states))
    for letter, table in (("T", moves), ("O", shows)):
        lines += [
            f"{letter}:{a}:{s}:{k} {p}" for (a, s), row in table.items() for k, p in row.items()
        ]
    lines += [f"R:{a}:{s}:{to}:* {paid}" for (a, s, to), paid in pays.items()]

    def optimum(belief, steps):
        def value(action):
            earned, after = 0, {}
            for state, mass in belief.items():
                for to, p in moves[action, state].items():
                    earned += mass * p * pays[action, state, to]
                    for seen, q in shows[action, to].items():
                        own = after.setdefault(seen, {})
                        own[to] = own.get(to, 0) + mass * p * q
            return earned + sum(optimum(own, steps - 1) for own in after.values())

        return max(map(value, actions)) if steps else 0

    return "\n".join(lines), optimum(start, 4)


@settings(max_examples=60)
@given(st.integers(0, 10**9))
def test_the_optimum_is_that_of_the_flat_pomdp(saved, seed):
    text, optimum = traceable_pomdp(seed)
    assert solve(read_model(saved(text, "m.pomdp"), horizon=4), method="exact").exact == optimum


def test_an_unseen_first_position_is_no_context(saved):
    lines = ["discount: 0.9 states: wet-a wet-b dry-a dry-b actions: go observations: a b"]
    lines += ["T: go 0.5 0.5 0 0 0.2 0.8 0 0 0 0 0.9 0.1 0 0 0.7 0.3", "O: go 1 0 0 1 1 0 0 1"]
    model = read_model(saved("\n".join(lines), "m.pomdp"))
    assert (model.contexts, model.states) == (("wet", "dry"), ("start", "a", "b"))
