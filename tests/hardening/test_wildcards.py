"""Short files whose wildcards or denominators stand for a great deal."""

import pytest

from tests.hardening.hostile import pomdp, pomdpx, uniform, wildcard_model

# Each sums to nearly 1, and to another number of 900 digits.
ODD_SUMS = [(f"0.5{'0' * 900}{at + 1}", "0.5") for at in range(1000)]
PAST_A_LIMIT = {
    "pairs.json": wildcard_model(5000, 5000),
    "contexts.json": wildcard_model(20_000, 1, contexts=20_000),
    "rewards.json": wildcard_model(
        20_000, 1, successors=20_000, rewards=[{"value": uniform(20_000)}], rewards_observed=True
    ),
    "steps.json": wildcard_model(
        1000, 100, horizon=300, rewards=[{"step": step + 1, "value": 1} for step in range(300)]
    ),
    "moves.pomdp": pomdp(10**5, body="T: * uniform\nO: * uniform"),
    "rows.pomdp": pomdp(5000, body="".join(f"T: 0 : {at} uniform\n" for at in range(5000))),
    "signals.pomdp": pomdp(10**4, 1, 10**4),
    "dense.pomdpx": pomdpx([10**5], "uniform"),
    "factored.pomdpx": pomdpx([2] * 19, "uniform"),
}
WITHIN_THE_LIMITS = {
    "dense.json": wildcard_model(2000, 100, successors=2000),
    "contexts.json": wildcard_model(2000, 1, contexts=2000, successors=2000),
    "sums.json": wildcard_model(
        1000,
        1,
        successors=1000,
        rewards=[
            {"to": str(to), "value": dict(zip("01", pair, strict=True))}
            for to, pair in enumerate(ODD_SUMS)
        ],
    ),
    "terminal.json": wildcard_model(5000, 1, terminal=[{"value": uniform(5000)}]),
    "overridden.pomdp": pomdp(
        20_000,
        body="".join(f"T: 0 : * : * 0.{at}1\nT: 0 identity\n" for at in range(1000))
        + "O: * uniform\nstart: 0",
    ),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_it_is_refused_before_it_is_spelled_out(run, saved, name):
    run("solve", saved(PAST_A_LIMIT[name], name).name).assert_refused(name, "too large")


@pytest.mark.parametrize("name", WITHIN_THE_LIMITS)
def test_a_wildcard_is_worked_out_once(run, saved, name):
    saved(WITHIN_THE_LIMITS[name], name)
    # Only once it has read the model does the command look at its output.
    run("convert", name, ".").assert_refused("it is a folder")


def test_an_exact_answer_with_too_many_denominators(run, saved):
    rules = [
        {"state": str(state), "next": dict(zip("01", pair, strict=True))}
        for state, pair in enumerate(ODD_SUMS)
    ]
    path = saved(wildcard_model(1000, 1, transitions=rules, horizon=1))
    run("solve", path, "--method", "exact").assert_refused("bits in a joint denominator")
