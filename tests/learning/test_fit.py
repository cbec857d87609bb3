import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit, softmax

import verilmdp
from tests.files import DATA, OPTIMA, TWO_DRUGS, needs_public_data
from verilmdp import InputError, evaluate, fit, read_log, read_model, simulate, solve
from verilmdp.learning.fitting import mixture, search
from verilmdp.learning.fitting.reward_mixtures import fit_reward_mixture
from verilmdp.learning.fitting.starts import Starts
from verilmdp.learning.fitting.tallies import Structure, tally


def log_of(episodes, columns=("state", "action", "reward", "next_state")):
    rows = [(at, *step) for at, own in enumerate(episodes) for step in own]
    return read_log(pl.DataFrame(rows, ["episode", *columns], orient="row"))


def sampled(model, count, seed=0):
    return simulate(model, episodes=count, seed=seed, keep=True).episodes


def joint_chances(model, episodes):
    """[episode, context] by the exact model's own laws, one step at a time."""
    table = []
    for begin, end in zip(episodes.first, episodes.first[1:], strict=False):
        row = []
        for at, context in enumerate(model.contexts):
            chance = model.weights[at] * model.initial[at].get(episodes.state[begin], 0)
            for step in range(begin, end):
                state, action = episodes.state[step], episodes.action[step]
                law = model.law(
                    context, model.states[state], model.actions[action], step - begin + 1
                )
                paid = episodes.rewards[episodes.reward[step]] if episodes.rewards else 0
                chance *= sum(
                    p
                    for to, r, p in law.outcomes()
                    if r == paid and episodes.next_state[step] in (to, -1)
                )
            row.append(float(chance))
        table.append(row)
    return np.array(table)


PUBLISHED = [
    ("carcinoma", 2, -317.2568, 15),
    ("carcinoma", 3, -293.705, 23),
    ("carcinoma", 4, -289.2858, 31),
    ("values", 2, -504.4677, 9),
    ("values", 3, -503.3011, 14),
    ("gss82", 2, -2783.268, 13),
    ("gss82", 3, -2754.545, 20),
    ("gss82", 4, -2746.621, 27),
]


@needs_public_data
@pytest.mark.parametrize(("name", "contexts", "published", "parameters"), PUBLISHED)
def test_published_log_likelihoods(name, contexts, published, parameters):
    episodes = read_log(DATA / "logs" / f"{name}.csv")
    for seed in range(5):
        found = fit(episodes, contexts, mixing="rewards", seed=seed)
        assert found.log_likelihood == pytest.approx(published, abs=6e-4)
        assert found.bic == pytest.approx(
            parameters * math.log(len(episodes)) - 2 * published, abs=2e-3
        )


@needs_public_data
def test_a_mixture_of_markov_chains(tmp_path):
    found = fit(DATA / "logs" / "mvad.csv", "1..2", out=tmp_path / "mvad.json")
    assert found.scores[1].log_likelihood > found.scores[0].log_likelihood + 200
    assert solve(read_model(tmp_path / "mvad.json")).upper == pytest.approx(0, abs=1e-9)


def test_one_context_in_closed_form():
    found = fit(log_of([[("a",), ("a",), ("b",)], [("a",), ("b",), ("a",), ("b",)]], ["state"]), 1)
    assert found.log_likelihood == pytest.approx(math.log(1 / 4) + 3 * math.log(3 / 4))
    # Only the state "a" has two outcomes.
    assert found.best.parameters == 1
    assert found.bic == pytest.approx(math.log(2) - 2 * found.log_likelihood)


def test_a_general_optimiser_finds_nothing_better():
    episodes = sampled(verilmdp.random_bandit(2, 3, 5, seed=3), 400)
    wins, losses = np.zeros((2, 400, 3))
    np.add.at(wins, (episodes.owners(), episodes.action), episodes.reward)
    np.add.at(losses, (episodes.owners(), episodes.action), 1 - episodes.reward)

    def loss(x):
        p = expit(x[2:].reshape(3, 2).clip(-25, 25))
        return -np.log(np.exp(wins @ np.log(p) + losses @ np.log1p(-p)) @ softmax(x[:2])).sum()

    best = min(minimize(loss, x).fun for x in np.random.default_rng(0).normal(size=(4, 8)))
    assert fit(episodes, 2, mixing="rewards").log_likelihood == pytest.approx(-best, abs=1e-3)


steps = st.tuples(st.sampled_from("xyz"), st.sampled_from("ab"), st.sampled_from([-1, 0, 2]))


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.lists(steps, min_size=1, max_size=4), st.sampled_from("xyzw")),
        min_size=1,
        max_size=9,
    ),
    st.integers(1, 5),
    st.sampled_from(["rewards", "transitions", "both"]),
    st.booleans(),
)
def test_the_model_has_the_reported_likelihood_and_posteriors(given, contexts, mixing, by_next):
    episodes = log_of(
        [
            [
                (*step, after)
                for step, after in zip(own, [*(s[0] for s in own[1:]), end], strict=True)
            ]
            for own, end in given
        ]
    )
    found = fit(episodes, contexts, mixing=mixing, rewards_by_next_state=by_next, starts=3)
    chances = joint_chances(found.model, episodes)
    assert np.log(chances.sum(axis=1)).sum() == pytest.approx(found.log_likelihood, abs=2e-3)
    assert chances / chances.sum(axis=1, keepdims=True) == pytest.approx(found.posteriors, abs=1e-3)
    assert solve(found.model).status != "limit"


@pytest.mark.parametrize(
    ("mixing", "model"),
    [
        ("rewards", verilmdp.random_reward_mixing(3, 2, 2, 6, seed=1)),
        ("transitions", verilmdp.random_lmdp(3, 3, 2, 8, seed=1)),
    ],
)
def test_bic_finds_the_contexts_and_the_plan_is_good(mixing, model):
    found = fit(sampled(model, 3000), range(2, 5), mixing=mixing)
    assert found.best.contexts == 3
    assert (found.duplicates, found.empty) == ([], [])
    assert evaluate(model, solve(found.model).policy).value > 0.99 * solve(model).lower


def test_a_reward_that_the_next_state_fixes_is_not_counted_twice():
    model = read_model(TWO_DRUGS)
    found = fit(sampled(model, 40_000), 2, mixing="transitions")
    assert found.rewards_by_next_state
    assert list(map(float, found.model.weights)) == pytest.approx([2 / 3, 1 / 3], abs=0.03)
    assert solve(found.model).lower == pytest.approx(OPTIMA["two-drugs.json"], abs=0.03)


def test_a_context_too_many_is_reported():
    found = fit(sampled(verilmdp.random_bandit(1, 3, 5, seed=1), 2000), 2, mixing="rewards")
    assert found.duplicates == [("1", "2")]
    lone = fit(log_of([[("x", "a", 0, "x")]]), 3)
    assert lone.empty == ["1", "2", "3"]


def test_equal_counts_are_merged_whatever_their_order():
    orders = [(0, 1, 1), (1, 0, 1), (1, 1, 0), (0, 0, 1), (0, 1)]
    episodes = log_of([[("x", "a", paid, "x") for paid in own] for own in orders])
    tallies = tally(episodes, Structure(True, True))
    assert tallies.multisets.episodes[tallies.multiset].tolist() == [3, 3, 3, 1, 1]


def test_the_spectral_start_is_close_before_any_em():
    model = verilmdp.random_lmdp(3, 4, 2, 40, seed=2)
    bags = tally(sampled(model, 1500), Structure(True, False)).multisets
    starts = Starts(bags, 3, np.random.default_rng(0))
    start = starts.spectral()
    pooled, spectral = (mixture.posteriors(bags, own)[0] for own in (starts.pooled, start))
    best = mixture.climb(bags, start, 1e-6, cycles=100).log_likelihood
    assert spectral - pooled > 0.95 * (best - pooled)


def test_sparse_counts_do_not_trap_the_fit():
    """The reference climbs from the true contexts, which a reward that is not fitted reveals."""
    random = np.random.default_rng(0)
    common = random.dirichlet(np.full(40, 0.05), (1, 40, 2))
    moves = 0.75 * common + 0.25 * random.dirichlet(np.full(40, 0.05), (2, 40, 2))
    model = verilmdp.from_arrays(
        moves.round(9), [[[0]], [[1]]], np.eye(40)[0], horizon=12, rewards_observed=False
    )
    episodes = sampled(model, 300)
    tallies = tally(episodes, Structure(True, False))
    shares = np.zeros((len(tallies.multisets.episodes), 2))
    shares[tallies.multiset, episodes.reward[::12]] = 1
    start = Starts(tallies.multisets, 2, random).smoothed(shares)
    reference = mixture.climb(tallies.multisets, start, 1e-6, cycles=500).log_likelihood
    found = fit(episodes, 2, mixing="transitions", rewards_by_next_state=False)
    assert found.log_likelihood > reference + tallies.shared_log_likelihood - 5


def test_starts_on_a_sample_reach_the_same_peak(monkeypatch):
    episodes = sampled(verilmdp.random_lmdp(3, 4, 2, 10, seed=4), 12_000)
    monkeypatch.setattr(search, "SAMPLE_WORK", 10**9)
    whole = fit(episodes, 3).best
    monkeypatch.setattr(search, "SAMPLE_WORK", 20_000)
    sample = fit(episodes, 3).best
    assert sample.screened_on < whole.screened_on / 5
    assert sample.log_likelihood == pytest.approx(whole.log_likelihood, abs=0.01)


def test_what_was_never_seen_is_not_planned_with():
    found = fit(
        log_of(
            [
                [("x", "a", -1, "y"), ("y", "b", -2, "x"), ("x", "b", -3, "far")],
                [("x", "b", -3, "goal")],
                [("x", "a", -1, "y"), ("y", "a", 9, None)],
            ]
        ),
        1,
    )
    assert found.unseen.untried == {"far": ["a", "b"], "goal": ["a", "b"]}
    assert found.unseen.without_next_state == {"y": ["a"]}
    assert found.unseen.end_states == ["goal"]
    model, stays = found.model, lambda state, paid: [(found.model.states.index(state), paid, 1)]
    assert model.law(1, "y", "a", step=2) is None
    assert list(model.law(1, "y", "a", step=3).outcomes()) == stays("y", 9)
    assert list(model.law(1, "far", "a").outcomes()) == stays("far", -3)
    assert list(model.law(1, "goal", "a").outcomes()) == stays("goal", 0)


def test_what_only_another_context_tried_is_not_known():
    one = [("x", "a", 0, "x")] * 8 + [("x", "b", 5, "x")]
    other = [("x", "a", 1, "x")] * 9
    found = fit(log_of([one] * 3 + [other] * 2), 2, mixing="rewards")
    assert found.unseen.by_context == {"2": {"x": ["b"]}}
    assert found.model.law(2, "x", "b").rewards == ((0, 1),)


def test_a_reward_mixture_from_given_starts_and_weights():
    wins = np.array([[[0.9, 0.2]], [[0.3, 0.6]]])
    laws = np.stack([1 - wins, wins], axis=-1).round(1)
    model = verilmdp.from_arrays(
        np.ones((1, 2, 1)),
        laws,
        [1],
        reward_values=[0, 1],
        weights=[0.25, 0.75],
        horizon=6,
        rewards_observed=True,
    )
    episodes = sampled(model, 20_000)
    fixed = fit_reward_mixture(episodes, 2, weights=[0.25, 0.75])
    assert fixed.weights.tolist() == [0.25, 0.75]
    assert fixed.distributions == pytest.approx(laws, abs=0.02)
    free = fit_reward_mixture(episodes, 2, starts=[([0.5, 0.5], laws)], restarts=0)
    assert free.weights == pytest.approx([0.25, 0.75], abs=0.02)
    assert 0 <= free.log_likelihood - fixed.log_likelihood < 6


def test_outputs(tmp_path):
    episodes = log_of([[("x", "a", paid, "x")] * 9 for paid in (1.0, 1.0, 0.5)])
    found = fit(
        episodes,
        2,
        discount="0.9",
        horizon="inf",
        out=tmp_path / "m.json",
        posteriors=tmp_path / "p.csv",
    )
    assert read_model(tmp_path / "m.json").choices == found.model.choices
    assert solve(found.model, gap=1e-7).lower == pytest.approx(25 / 3, abs=1e-4)
    assert pl.read_csv(tmp_path / "p.csv").rows() == [(0, 1, 1, 0), (1, 1, 1, 0), (2, 2, 0, 1)]


def test_a_time_limit_gives_the_first_fit():
    found = fit(sampled(read_model(TWO_DRUGS), 500), "2..6", time_limit=0)
    assert (found.stopped_by, len(found.scores), found.best.starts) == ("time", 1, 1)


def test_refusals(saved):
    path = saved("episode,state\n1,a\n", "log.json")
    for options, message in [
        ({"contexts": "6..1"}, "a range like 1..6"),
        ({"contexts": 0}, "a number from 1"),
        ({"contexts": "1..1000"}, "too large"),
        ({"mixing": "reward"}, "did you mean 'rewards'"),
        ({"mixing": "rewards"}, "no rewards to mix"),
        ({"out": path}, "`out` and the log need different files"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(path, **{"contexts": 2, **options})
