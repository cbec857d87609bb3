import json
import math
import signal
from itertools import product

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import verilmdp
from benchmarks.omle import by_uniform_play, river
from tests.files import CASES, OPTIMA, TWO_DRUGS, two_drugs
from tests.own_environments import Clinic
from verilmdp import InputError, evaluate, from_arrays, learn_omle, read_model, solve
from verilmdp.cli.app import app
from verilmdp.learning import session
from verilmdp.learning.omle import finite, rounds, tabular
from verilmdp.learning.omle.constraint import Constraint, best_plan
from verilmdp.learning.omle.estimates import Estimator
from verilmdp.learning.omle.exploring import Explorer
from verilmdp.learning.omle.likelihoods import Likelihoods
from verilmdp.learning.omle.optimism import optimistic, tilted
from verilmdp.model.episodes import Episodes
from verilmdp.simulation.actors import uniform
from verilmdp.simulation.playing import Player

QUICK = {"judge": False, "test_episodes": 1}


def bandit(*wins, horizon=2):
    """One row of chances for each context."""
    wins = np.array(wins)[:, None]
    laws = np.stack([1 - wins, wins], axis=-1).round(6)
    moves = np.ones((1, wins.shape[-1], 1))
    return from_arrays(
        moves, laws, [1], reward_values=[0, 1], rewards_observed=True, horizon=horizon
    )


def probing(pays, accuracy=1.0):
    """Action 0 pays and shows nothing. Action 1 pays nothing, and names the context."""
    moves = np.zeros((2, 3, 2, 3))
    moves[:, :, 0, 0] = 1
    moves[:, :, 1, 1:] = np.array([[accuracy, 1 - accuracy], [1 - accuracy, accuracy]])[:, None]
    laws = np.array([[[1 - pays, pays], [1, 0]]] * 3)
    return from_arrays(moves.round(6), laws.round(6), [1, 0, 0], reward_values=[0, 1], horizon=3)


@pytest.fixture
def played(monkeypatch):
    """Collects the episodes that OMLE plays."""
    parts, play = [], rounds.Rounds.play

    def recording(*arguments, **keywords):
        parts.append(play(*arguments, **keywords))
        return parts[-1]

    monkeypatch.setattr(rounds.Rounds, "play", recording)
    return parts


@pytest.mark.parametrize("seed", range(4))
def test_the_choices_are_those_of_the_printed_algorithm(played, seed):
    chances = [(0.5, 0.3), (0.45, 0.7), (0.65, 0.3), (0.55, 0.35), (0.3, 0.3)]
    candidates = [bandit(own) for own in chances]
    details = learn_omle(
        candidates[0], episodes=1500, candidates=candidates, beta=3, seed=seed, **QUICK
    ).details
    assert max(map(len, played)) > 1
    episodes, totals, expected = Episodes.joined(played), np.zeros(5), []
    for actions, rewards in zip(
        *(own.reshape(-1, 2) for own in (episodes.action, episodes.reward)), strict=True
    ):
        expected.append(
            max(np.flatnonzero(totals >= totals.max() - 3), key=lambda at: max(chances[at]))
        )
        wins = np.array(chances)[:, actions]
        totals += np.log(np.where(rewards, wins, 1 - wins)).sum(axis=1)
    assert [int(own.candidate) for own in details.rounds for _ in range(own.episodes)] == expected
    assert details.log_likelihood == pytest.approx(totals.max())


def test_the_true_model_stays_in_the_set_at_the_stated_rate():
    candidates = [bandit((p, 0.2), (0.2, p), horizon=1) for p in (0.6, 0.3, 0.9)]

    def losses(**options):
        runs = (
            learn_omle(
                candidates[0], episodes=30, candidates=candidates, seed=seed, **options, **QUICK
            )
            for seed in range(60)
        )
        return sum("0" in run.details.excluded for run in runs)

    assert losses(failure=0.1) <= 6
    # Ville's inequality, on which the rate rests, allows 2 exp(-beta); a small beta does lose it.
    assert 2 <= losses(beta=1.5) <= 60 * 2 * math.exp(-1.5)


def test_each_candidate_is_planned_once(monkeypatch):
    plans, plan = [], session.Session.plan
    monkeypatch.setattr(
        session.Session, "plan", lambda *a, **k: plans.append(a[1]) or plan(*a, **k)
    )
    locks = [verilmdp.combination_lock(3, 2, key) for key in product(range(2), repeat=2)]
    learned = learn_omle(locks[-1], episodes=300, candidates=locks)
    assert plans == locks
    assert learned.details.confidence_set == ("3",)
    assert learned.details.beta == pytest.approx(2 * math.log(4) + 2 * math.log(20) + 2)
    assert learned.truth.value == pytest.approx(1 / 3)
    on_the_truth = sum(own.episodes for own in learned.details.rounds if own.candidate == "3")
    assert evaluate(locks[-1], learned.details.mixture).value == pytest.approx(on_the_truth / 900)


def test_the_constraint_changes_the_model_and_the_policy():
    candidates = {"blind": probing(0.9, accuracy=0.5), "telling": probing(0.6)}

    def first_round(**options):
        run = learn_omle(
            candidates["telling"], episodes=1, candidates=candidates, **options, **QUICK
        )
        return run.details.rounds[0][1:3]

    assert first_round() == (pytest.approx(2.7), "blind")
    assert first_round(window=2, max_decoding_error=0) == (pytest.approx(1.2), "telling")
    # Probing with chance 0.6 leaves the error 0.4 / 2.
    assert first_round(window=2, max_decoding_error=0.2) == (pytest.approx(1.44), "telling")


@pytest.mark.parametrize("seed", range(12))
def test_a_constrained_plan_is_the_linear_programs(seed):
    model = [
        verilmdp.random_lmdp(3, 2, 2, 4, seed=seed),
        verilmdp.random_reward_mixing(2, 2, 2, 3, seed=seed),
        read_model(CASES / f"mixed-{seed // 3 + 1}.json"),
    ][seed % 3]
    window = min(3, model.criterion.horizon)
    least = verilmdp.decoding_error(model, window).least
    with session.Session(model, 1) as running:
        free = best_plan(running, model, finite.EFFORT)
        allowed = (least + verilmdp.decoding_error(model, window, free.policy).most) / 2
        plan = Constraint(running, window, allowed).plan(model, free, finite.EFFORT)
        assert Constraint(running, window, least - 1e-4).plan(model, free, finite.EFFORT) is None
    best = solve(model, method="lp", window=window, max_decoding_error=allowed)
    assert plan.value == pytest.approx(best.details.solver_value, rel=1e-5)
    assert plan.value == pytest.approx(evaluate(model, plan.policy).value, rel=1e-7)
    assert verilmdp.decoding_error(model, window, plan.policy).most <= allowed + 1e-9


def test_an_empty_feasible_set_names_the_window():
    # Three looks of accuracy 0.8 err with chance 0.104, and one or two with 0.2.
    model = from_arrays([[[[0.8, 0.2]]] * 2, [[[0.2, 0.8]]] * 2], [[0]], [1, 0], horizon=5)
    options = {"episodes": 2000, "window": 2, "max_decoding_error": 0.15, **QUICK}
    with pytest.raises(InputError, match=r"least error found is 0.2; `window=4` would work"):
        learn_omle(model, candidates=[model], **options)
    with pytest.raises(InputError, match="no window up to the horizon would work"):
        learn_omle(model, candidates=[model], **{**options, "max_decoding_error": 0.01})
    details = learn_omle(model, 2, **options).details
    assert (details.window_needed, details.rounds[-1].meets_constraint) == (4, False)

    sharp = from_arrays([[[[0.9, 0.1]]] * 2, [[[0.1, 0.9]]] * 2], [[0]], [1, 0], horizon=5)
    learned = learn_omle(model, candidates=[model, sharp], **options)
    assert learned.episodes < 2000
    assert (learned.details.window_needed, learned.details.candidate) == (4, "0")


def test_the_exploration_mixture_has_the_defined_chances():
    def always(action, horizon=4):
        return from_arrays(np.ones((1, 3, 1)), [np.eye(3)[action]], [1], horizon=horizon)

    # The separating policy takes action 1 at its own first step, and then action 2.
    pays = np.eye(3)[[1, 2, 2, 2]][None, :, None, :, None]
    separating = solve(from_arrays(np.ones((1, 3, 1)), pays, [1], horizon=4)).policy
    player = Player(always(0))
    explorer = Explorer(player.setting, 3, separating, player.random)
    taken = player.play(explorer.of(solve(always(0)).policy, 60_000), 60_000).action.reshape(-1, 4)
    expected = np.zeros((3,) * 4)
    expected[0, 0, 1, 2] += 1 / 2
    expected[1, 2, 2, 2] += 1 / 8
    expected[:, 1, 2, 2] += 1 / 24
    expected[0, :, 1, 2] += 1 / 24
    expected[0, 0, :, 1] += 1 / 24
    found = np.zeros_like(expected)
    np.add.at(found, tuple(taken.T), 1 / 60_000)
    assert np.array_equal(found > 0, expected > 0)
    assert found == pytest.approx(expected, abs=0.006)


def test_candidates_may_list_their_labels_in_another_order(load):
    truth = read_model(TWO_DRUGS)
    turned = load(two_drugs(states=["well", "ill"], actions=["new drug", "old drug"]))
    other = load(two_drugs(contexts={"responder": 0.9, "resistant": 0.1}))
    learned = learn_omle(truth, episodes=300, candidates=[other, turned])
    assert learned.details.candidate == "1"
    assert learned.truth.value == pytest.approx(OPTIMA["two-drugs.json"])
    with pytest.raises(InputError, match="the candidate '0': it has no state 'ill'"):
        learn_omle(truth, episodes=9, candidates=[bandit((0.5, 0.5), horizon=4)])
    with pytest.raises(InputError, match="no candidate allows"):
        learn_omle(
            truth, episodes=99, candidates=[load(two_drugs(transitions=[{"next": {"ill": 1}}]))]
        )


def test_a_tie_goes_to_the_first_candidate():
    assert finite._ranked(np.array([1, 2 - 1e-13, 2, 3, -np.inf])) == [3, 1, 2, 0, 4]


def test_a_tilted_law_in_closed_form():
    laws = tilted(np.array([[10.0, 0], [0, 0], [0, 10], [30, 10]]), np.array([0.0, 1]), 2)
    assert laws[:3, 1] == pytest.approx([1 - math.exp(-0.2), 1, 1], abs=2e-3)
    assert np.log(np.array([0.75, 0.25]) / laws[3]) @ [30, 10] == pytest.approx(2, abs=0.02)
    assert laws[3, 1] > 0.25


@pytest.mark.parametrize("count", [30, 3000])
def test_the_optimistic_model_is_in_the_set_and_worth_more(count):
    player = Player(verilmdp.random_lmdp(2, 3, 2, 6, seed=1))
    episodes, estimator = (
        player.play(uniform(player.setting, player.random), count),
        Estimator(player, 2),
    )
    estimator.add(episodes)
    estimate = estimator.estimate(is_last=True)
    models = [estimate.counts.as_model(player), optimistic(estimate, 20, player).as_model(player)]
    likeliest, hopeful = (Likelihoods([each]).by_episode(episodes).sum() for each in models)
    assert likeliest == pytest.approx(estimate.log_likelihood, abs=0.01)
    assert likeliest - 20.01 <= hopeful < likeliest - 5
    assert solve(models[1]).lower > solve(models[0]).upper


@pytest.mark.parametrize("name", ["two-drugs", "mixed-1", "mixed-3", "mixed-5"])
def test_all_models_with_terminal_rewards_masks_and_steps(name):
    model = read_model(CASES / f"{name}.json")
    learned = learn_omle(model, len(model.contexts), episodes=4000)
    optimum = float(OPTIMA[f"{name}.json"])
    assert learned.episodes == 4000
    assert learned.truth.optimum_lower <= optimum <= learned.truth.optimum_upper
    assert learned.truth.value > optimum - 0.02 * abs(optimum)
    assert learned.estimate.lower < learned.truth.value < learned.estimate.upper


def test_it_explores_where_uniform_play_does_not_get():
    model = river(0)
    assert learn_omle(model, 2, episodes=300).truth.share_won > 0.95
    assert evaluate(model, by_uniform_play(model, 600, 0)).value < 0.8 * solve(model).lower


def test_a_users_environment_whose_episodes_end_early():
    clinic = Clinic(leaves=0.2)
    learned = learn_omle(clinic, 2, episodes=600, horizon=4, test_episodes=2000)
    assert (clinic.resets, learned.truth) == (2600, None)
    # A first try wins 0.5, and later ones at least 0.82; never adapting gives 0.5 throughout.
    assert learned.estimate.mean > 0.5 + 0.8 * (0.8 + 0.64 + 0.512) - 0.1


def test_frozen_lake():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=8)
    assert learn_omle(lake, 1, episodes=500).estimate.mean == 1


def test_ctrl_c_returns_what_was_learned(monkeypatch):
    monkeypatch.setattr(session, "PROGRESS_SECONDS", 0)
    pressed = []

    def press(progress):
        if progress.episodes > 500 and not pressed:
            pressed.append(signal.raise_signal(signal.SIGINT))

    learned = learn_omle(read_model(TWO_DRUGS), 2, episodes=10**6, progress=press)
    assert learned.stopped_by == "interrupt"
    assert 500 < learned.episodes < 1000
    assert learned.truth.value > 2


def test_a_budget_beyond_the_memory_ends_with_what_was_learned(monkeypatch):
    monkeypatch.setattr(tabular, "KEPT_STEPS", 400)
    learned = learn_omle(read_model(TWO_DRUGS), 2, episodes=10**12, **QUICK)
    assert (learned.stopped_by, learned.episodes) == ("memory", 100)


def test_the_theorems_parameters():
    sizes = {"contexts": 2, "rank": 3, "actions": 2, "horizon": 10, "epsilon": 0.1, "log_models": 5}
    beta, iota = 12 + 2 * math.log(20), math.log(600)
    steps = verilmdp.strongly_separated(0.5)
    found = verilmdp.all_policy_guarantee(**sizes, steps=steps)
    assert found.beta == pytest.approx(beta)
    assert found.episodes == pytest.approx(2 * 9 * 2 * 100 * iota * beta / 0.01)
    assert found.max_decoding_error == pytest.approx(0.01 / (1800 * iota))
    assert (found.window - 2) / 8 < math.log(2 / found.max_decoding_error) <= (found.window - 1) / 8
    assert found.least_horizon == found.window + 13
    assert verilmdp.decodable_guarantee(**sizes, decodable_in=4)[3:] == (4, 8)
    found = verilmdp.two_policy_guarantee(**sizes, steps=steps, alpha=0.5, exploring_steps=7)
    iota = math.log(1200)
    assert found.episodes == pytest.approx(8 * 243 * 2 * 1e6 * iota**3 * beta / (0.25 * 1e-4))
    assert found.max_decoding_error == pytest.approx(0.005 / (1800 * iota))
    assert found.least_horizon == found.window + 7


def test_the_commands(tmp_path, saved):
    def run(*arguments):
        spoken, result = (
            CliRunner().invoke(app, [*map(str, arguments), *extra], catch_exceptions=False)
            for extra in ([], ["--json"])
        )
        assert spoken.exit_code == result.exit_code == 0
        return json.loads(result.stdout)

    log, fitted, policy = (tmp_path / name for name in ("log.csv", "fitted.json", "policy.json"))
    optimum = float(OPTIMA["two-drugs.json"])
    learned = run("learn", "omle", TWO_DRUGS, "--contexts", 2, "--episodes", 1000, "--out", policy)
    assert (learned["episodes"], learned["search"]) == (1000, "approximate")
    assert optimum - 0.02 < learned["value"] == learned["best_value"] > learned["mixture_value"]
    played = run("simulate", TWO_DRUGS, policy, "--episodes", 9000, "--out", log)
    assert abs(played["mean"] - learned["value"]) < 4 * played["standard_error"]
    found = run("fit", log, "--contexts", "1..3", "--mixing", "transitions", "--out", fitted)
    assert found["contexts"] == len(read_model(fitted).contexts) == 2
    rival = saved(two_drugs(contexts={"responder": 0.9, "resistant": 0.1}))
    arguments = "--episodes", 200, "--candidates", rival, TWO_DRUGS, "--output", "mixture"
    chosen = run("learn", "omle", TWO_DRUGS, *arguments)
    assert chosen["confidence_set"] == [str(TWO_DRUGS)]
    assert chosen["value"] == chosen["mixture_value"] < chosen["best_value"]
