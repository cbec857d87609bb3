import json
import signal
from collections import Counter
from fractions import Fraction
from functools import cache
from itertools import combinations

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import verilmdp
from benchmarks.inputs.reward_mixing_kinds import corridor, parity_lock
from tests.files import TWO_DRUGS
from tests.own_environments import Clinic
from verilmdp import InputError, TooFewContextsError, exact_moments, learn_em2, random_reward_mixing
from verilmdp.cli.app import app
from verilmdp.learning import session
from verilmdp.learning.em2 import choosing
from verilmdp.model import limits

COINS = {"reward_values": [0, 1], "rewards_observed": True}
CHAIN = verilmdp.from_arrays(
    [[[0, 1]], [[0, 1]]], np.full((2, 1, 2), 0.5), [1, 0], horizon=2, **COINS
)
SMALL = random_reward_mixing(2, 2, 2, 4, seed=5)


def misses(learned, model):
    exact = exact_moments(model, learned.details.degree)
    moments = learned.details.match.moments
    return [pairs for pairs, value, width in moments if abs(exact[pairs].value - value) > width]


@pytest.mark.parametrize(("epsilon", "episodes"), [(0.5, 92), (0.1, 2240)])
def test_the_papers_schedule_stops_when_its_check_values_say(epsilon, episodes):
    learned = learn_em2(CHAIN, 2, 5000, schedule="paper", epsilon=epsilon, iotas=(1, 1, 1))
    assert learned.episodes == episodes
    assert 0.9 * epsilon < learned.details.exploration_bound <= epsilon


def test_the_theorems_budget():
    degree, levels, epsilon, episodes = verilmdp.em2_theorem_budget(2, 2, 2, 4, 0.1)
    assert (degree, levels) == (3, 32)
    assert (epsilon * levels, episodes) == pytest.approx((1.19e-8, 2.5e22), rel=0.01)


@settings(max_examples=8)
@given(st.integers(0, 99), st.integers(1, 3), st.sampled_from([20, 400]))
def test_the_exploration_bound_is_that_of_the_whole_higher_order_mdp(tmp_path, seed, degree, count):
    """By plain recursion over ordered buffers, with the counts taken from the log."""
    model, log = random_reward_mixing(1, 3, 2, 4, successors=2, seed=seed), tmp_path / "log.csv"
    learned = learn_em2(
        model, 1, count, degree=degree, iotas=(0.3, 0.02, 0.1), log=log, judge=False
    )
    played = verilmdp.read_log(log)
    state, action, after = (
        np.array(labels, int)[column].reshape(count, 4)
        for labels, column in (
            (played.states, played.state),
            (played.actions, played.action),
            (played.states, played.next_state),
        )
    )
    moves = Counter(zip(state.flat, action.flat, after.flat, strict=True))
    samples = Counter(
        own
        for pair in zip(state, action, strict=True)
        for size in range(1, degree + 1)
        for own in set(combinations(sorted(zip(*pair, strict=True)), size))
    )

    def bonus(iota, n):
        return min(1, (iota / n) ** 0.5) if n else 1

    @cache
    def value(step, buffer, s):
        options = [0]
        for a in range(2 * (step < 4)):
            n = sum(moves[s, a, to] for to in range(3))
            follow = [(buffer, 0)]
            if buffer is not None:
                longer = (*buffer, (s, a))
                follow += [(None, bonus(0.3, samples[tuple(sorted(longer))]))]
                follow += [(longer, 0)] * (len(longer) < degree)
            for own, pay in follow:
                later = sum(
                    moves[s, a, to] / max(n, 1) * value(step + 1, own, to) for to in range(3)
                )
                options.append(min(1, pay + later + bonus(0.02, n)))
        return max(options)

    assert learned.details.exploration_bound == pytest.approx(
        (0.1 / count) ** 0.5 + value(0, (), 0)
    )
    for names, episodes in learned.details.least_covered:
        assert episodes == samples[tuple(tuple(map(int, name.split("/"))) for name in names)]
    assert learned.details.least_covered[0][1] <= min(samples.values())


@pytest.mark.parametrize("seed", [1, 2])
def test_it_wins_the_gap_and_its_box_holds_the_truth(seed):
    model = random_reward_mixing(3, 2, 3, 6, seed=seed)
    learned = learn_em2(model, 3, 30_000, seed=seed)
    assert (learned.episodes, learned.details.degree, learned.stopped_by) == (30_000, 5, None)
    assert learned.truth.share_won > 0.95
    assert learned.estimate.lower < learned.truth.value < learned.estimate.upper
    assert not misses(learned, model)
    match = learned.details.match
    verilmdp.check_claim(match.moments, match.claim)
    assert verilmdp.reward_mixture(learned.model).atoms() == match.model.atoms()


def test_the_papers_schedule_estimates_without_bias():
    learned = learn_em2(SMALL, 2, 1500, schedule="paper", iotas=(1, 0.01, 0.01), degree=2)
    assert len(learned.details.match.moments) == 8 + 36
    assert not misses(learned, SMALL)


def test_exploration_ignores_rewards(tmp_path):
    """The same moves with other rewards give the same actions."""

    class Recorder(Clinic):
        def step(self, action):
            self.actions.append(action)
            return 11, float(self.own.random() < self.chance), False, False, {}

    taken = []
    for chance in (0.2, 0.9):
        world = Recorder()
        world.actions, world.own, world.chance = [], np.random.default_rng(0), chance
        learn_em2(world, 2, 200, horizon=3, rewards=[0, 1], test_episodes=2)
        taken.append(world.actions[:600])
    assert taken[0] == taken[1]


def test_it_reaches_what_uniform_play_does_not():
    model = corridor(1, 8)
    assert learn_em2(model, 2, 8000).truth.share_won > 0.9
    assert learn_em2(model, 2, 8000, schedule="uniform").truth.share_won < 0.7


def test_it_finds_the_key_of_the_lower_bound_instance():
    assert learn_em2(parity_lock(1, 3, 2), 4, 2000).truth.value == pytest.approx(1.75)


def test_too_few_contexts_are_refuted_and_the_episodes_kept(tmp_path):
    with pytest.raises(
        TooFewContextsError, match=r"M = 1 looks too small.*2 contexts does fit"
    ) as own:
        learn_em2(SMALL, 1, 20_000, degree=2, out=tmp_path / "policy.json")
    assert (own.value.match.status, len(own.value.episodes)) == ("infeasible", 20_000)
    assert not (tmp_path / "policy.json").exists()


def test_one_context_is_tested_at_degree_two_by_default():
    with pytest.raises(TooFewContextsError):
        learn_em2(SMALL, 1, 20_000)


def test_a_poor_peak_of_the_likelihood_is_not_passed_off(monkeypatch):
    likeliest = choosing.Chooser._likeliest

    def stuck(self, problem, start):
        point = likeliest(self, problem, start)
        return point if start is not None else point.mean(axis=1, keepdims=True) + 0 * point

    monkeypatch.setattr(choosing.Chooser, "_likeliest", stuck)
    learned = learn_em2(SMALL, 2, 20_000)
    assert learned.details.is_inside
    assert learned.truth.share_won > 0.95


def test_equal_weights_and_a_grid_lower_the_degree():
    learned = learn_em2(SMALL, 2, 10_000, weights=["1/2", "1/2"])
    assert (learned.details.degree, learned.model.weights) == (2, (Fraction(1, 2),) * 2)
    assert learned.truth.share_won > 0.95
    model = random_reward_mixing(3, 2, 2, 6, grid=2, seed=2)
    learned = learn_em2(model, 3, 10_000, grid=2)
    assert learned.details.degree == 3
    laws = [
        {law for _, law in verilmdp.reward_mixture(own).atoms()} for own in (model, learned.model)
    ]
    assert laws[0] == laws[1]


@pytest.mark.parametrize("leaves", [0, 0.3])
def test_a_users_own_environment_whose_episodes_may_end_early(leaves):
    world = Clinic(leaves)
    learned = learn_em2(world, 2, 4000, horizon=3, test_episodes=3000)
    assert (world.resets, learned.truth) == (7000, None)
    # One trial tells the drug with chance 0.9, which then pays 0.82; so does the next choice.
    best = 0.5 + 0.82 * (1 - leaves) + 0.82 * (1 - leaves) ** 2
    assert learned.estimate.mean == pytest.approx(best, abs=4 * learned.estimate.standard_error)
    assert verilmdp.solve(learned.model).lower == pytest.approx(best, abs=0.06)


def test_unavailable_actions_are_never_planned():
    wins = np.array([[[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]])
    moves, available = np.full((2, 2, 2), 0.5), [[True, False], [True, True]]
    pays = np.stack([1 - wins, wins], axis=-1)
    model = verilmdp.from_arrays(
        moves, pays, [1, 0], horizon=4, available=available, contexts="ab", **COINS
    )
    learned = learn_em2(model, 2, 3000)
    assert learned.truth.gap < 0.01
    assert all("0/1" not in names for names, _ in learned.details.least_covered)


def test_ctrl_c_returns_what_was_learned(monkeypatch):
    monkeypatch.setattr(session, "PROGRESS_SECONDS", 0)
    sent = []

    def interrupt(progress):
        if progress.episodes > 5000 and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    learned = learn_em2(SMALL, 2, 1_000_000, progress=interrupt)
    assert learned.stopped_by == "interrupt"
    assert 5000 < learned.episodes < 7000
    assert learned.truth.value > learned.truth.mean_model_value


def test_what_cannot_work_is_refused_early():
    world = Clinic()
    with pytest.raises(InputError, match="reward"):
        learn_em2(world, 2, 10**6, horizon=3, rewards=[0, 2])
    assert world.resets < 10
    with pytest.raises(InputError, match="continuous"):
        learn_em2(gymnasium.make("CartPole-v1"), 2, 100)
    with pytest.raises(InputError, match=r"degree 7 would not fit.*`degree=4` would work"):
        learn_em2(random_reward_mixing(4, 10, 3, 10), 4, 10**6)
    with pytest.raises(InputError, match="no reward-mixing MDP"):
        learn_em2(verilmdp.read_model(TWO_DRUGS), 2, 100)


def test_states_met_late_lower_the_degree_and_lose_nothing(monkeypatch, caplog):
    monkeypatch.setattr(limits, "LEARNED_MOMENTS", 3000)
    monkeypatch.setattr("verilmdp.learning.em2.estimating.EARLY_EPISODES", 0)
    model = corridor(1, 6)
    learned = learn_em2(model, 2, 3000)
    assert (learned.episodes, learned.details.degree) == (3000, 2)
    assert "lowered the degree to 2" in caplog.text
    assert not misses(learned, model)


def test_the_command(tmp_path):
    model, policy = tmp_path / "model.json", tmp_path / "policy.json"
    verilmdp.write_model(SMALL, model)
    given = [
        "learn",
        "em2",
        str(model),
        "--contexts",
        "2",
        "--episodes",
        "3000",
        "--out",
        str(policy),
    ]
    answer = json.loads(CliRunner().invoke(app, [*given, "--json", "--quiet"]).stdout)
    assert (answer["episodes"], answer["assurance"], answer["inside_box"]) == (
        3000,
        "statistical",
        True,
    )
    assert answer["value"] == verilmdp.evaluate(SMALL, verilmdp.read_policy(policy)).value
    assert "lies inside their confidence box" in CliRunner().invoke(app, given).stdout
