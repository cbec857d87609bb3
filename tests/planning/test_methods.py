"""Known answers, limits and refusals of the planners other than the default search."""

from fractions import Fraction

import numpy as np
import pytest

from benchmarks.inputs.model_kinds import clauses
from tests.files import BENCH, CASES, DATA, MARKOV_OPTIMA, OPTIMA, TWO_DRUGS, needs_public_data
from tests.random_formulas import best_share
from verilmdp import InputError, formula_model, from_arrays, read_model, solve
from verilmdp.papers.claims.planning import guessing
from verilmdp.planning.layered.overlaps import decoding_error_bounds


@pytest.mark.parametrize("name", OPTIMA)
def test_exact_answers_to_the_digit(name):
    solution = solve(read_model(CASES / name), method="exact")
    assert (solution.exact, solution.status) == (OPTIMA[name], "optimal")


@pytest.mark.parametrize("name", MARKOV_OPTIMA)
def test_best_markov_policies(name):
    solution = solve(read_model(CASES / name), policies="markov", gap=0)
    assert solution.lower <= MARKOV_OPTIMA[name] <= solution.upper < solution.lower + 1e-9
    assert solution.assurance == ("checked" if MARKOV_OPTIMA[name] == OPTIMA[name] else "solver")


def test_exact_on_a_tree_too_large_for_brute_force():
    solution = solve(read_model(BENCH / "dense-L4.json"), method="exact")
    assert 5.820282 <= solution.exact <= 5.820288


@pytest.mark.parametrize("literals", [1, 2, 3])
def test_exact_on_a_deterministic_model_against_all_plans(literals):
    formula = clauses(0, contexts=90, steps=10, literals=literals)
    assert solve(formula_model(formula), method="exact").exact == best_share(formula) < 1


def test_contexts_with_nothing_left_at_stake_do_not_multiply_the_points():
    solution = solve(formula_model(clauses(0, literals=1)), method="exact", memory_limit=50)
    assert solution.exact is not None
    assert len(solution.certificate.points.cell) < 100


@pytest.mark.parametrize("better", [0, 1])
def test_exact_tells_apart_what_floats_cannot(better):
    rewards = np.full((2, 1, 2), Fraction(1))
    rewards[:, 0, better] += Fraction(1, 10**40), Fraction(-1, 10**41)
    model = from_arrays([[[1]]], rewards, [1], horizon=3, rewards_observed=False)
    solution = solve(model, method="exact")
    assert solution.exact == 3 * rewards[:, 0, better].sum() / 2
    assert solution.policy.start(0).action == str(better)


@pytest.mark.parametrize(
    ("model", "window", "optimum", "earned", "error"),
    [
        (guessing(1, 0, 1), 1, 1, 1 / 2, 1 / 2),
        (guessing(1, 0, 2), 1, 2, 1, 1 / 2),
        (guessing(-1 / 2, -1, 1), 2, -1 / 2, -3 / 4, 1 / 2),
        (guessing(1, 0, 1), 2, 1, 1, 0),
    ],
)
def test_short_memory_bounds_hold_where_the_lemmas_do_not(model, window, optimum, earned, error):
    solution = solve(model, method="short-memory", window=window)
    assert (solution.lower, solution.upper) == pytest.approx((earned, optimum))
    assert solution.details.decoding_error == pytest.approx(error)
    assert solution.stopped_by == (None if earned == optimum else "window")


def drifting(initial, horizon=3):
    """Each of two contexts moves to its own state with chance 16/25."""
    moves = np.array([[0.64, 0.36], [0.36, 0.64]])[:, None, None, :]
    return from_arrays(moves, [[0]], initial, horizon=horizon, terminal=[1, 0])


@pytest.mark.parametrize(
    ("initial", "errors"),
    [([1, 0], [1 / 2, 9 / 25, 9 / 25]), ([[0.75, 0.25], [0.25, 0.75]], [1 / 4, 1 / 4, 153 / 625])],
)
def test_decoding_errors(initial, errors):
    solutions = [solve(drifting(initial), method="short-memory", window=w) for w in (1, 2, 3)]
    assert [each.details.decoding_error for each in solutions] == pytest.approx(errors)


def test_epsilon_picks_the_least_window_that_the_separation_guarantees():
    model = drifting([1, 0], horizon=8)
    assert list(decoding_error_bounds(model, 8)) == pytest.approx(0.96 ** np.arange(8) / 2)
    # At most 0.64 is at stake, so the windows guarantee 0.32, 0.307, 0.295, ...
    assert solve(model, method="short-memory", epsilon=0.3).details.window == 3
    with pytest.raises(InputError, match=r"no window guarantees a loss below 0\.24"):
        solve(model, method="short-memory", epsilon=0.2)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [({"method": "short-memory", "window": 8}, "`window="), ({"method": "lp"}, "`horizon=")],
)
def test_a_tree_that_cannot_fit_is_refused_with_a_size_that_does(options, pattern):
    def attempt(size):
        window = {"window": size} if "window" in options else {}
        model = read_model(BENCH / "dense-L4.json", horizon=8 if window else size)
        return solve(model, memory_limit=8, **options | window)

    with pytest.raises(InputError, match=f"not fit in 8 MB.* {pattern}.` or less") as refusal:
        attempt(8)
    size = int(str(refusal.value).split(pattern)[1][0])
    assert attempt(size).assurance == "checked"
    with pytest.raises(InputError, match="not fit"):
        attempt(size + 1)


def test_the_decoding_constraint_buys_information():
    # Looking costs 1, and nothing else pays.
    moves = np.zeros((2, 3, 2, 3))
    moves[0, :, 0, 1] = moves[1, :, 0, 2] = moves[:, :, 1, 0] = 1
    model = from_arrays(moves, [[-1, 0]], [1, 0, 0], horizon=2)
    solution = solve(model, method="lp", window=2, max_decoding_error=0.125)
    assert (solution.lower, solution.upper) == pytest.approx((-0.75, -0.75))
    assert (solution.assurance, solution.certificate.upper) == ("solver", pytest.approx(0))
    chances = {part.start(0).action: chance for chance, part in solution.policy.mixture()}
    assert chances == {"0": Fraction(3, 4), "1": Fraction(1, 4)}
    with pytest.raises(InputError, match=r"at window 1; the least is 0\.5"):
        solve(model, method="lp", window=1, max_decoding_error=0.125)


@pytest.mark.parametrize(
    ("objective", "value", "prior", "first"),
    [("worst", 2 / 3, 1 / 3, 1 / 3), ("regret", 2 / 3, 1 / 3, 2 / 3)],
)
def test_a_game_that_needs_a_mixture(objective, value, prior, first):
    model = from_arrays(
        [[[1]]], [[[2, 0]], [[0, 1]]], [1], horizon=1, weights=[1, 0], rewards_observed=False
    )
    solution = solve(model, objective=objective, gap=0)
    assert (solution.lower, solution.upper) == pytest.approx((value, value))
    assert solution.details.least_favourable_prior["0"] == pytest.approx(prior)
    random = np.random.default_rng(0)
    actions = [solution.policy.start(0, random).action for _ in range(2000)]
    assert actions.count("0") / 2000 == pytest.approx(first, abs=0.04)


@pytest.mark.parametrize(
    ("options", "best"),
    [
        ({}, 2.5),
        ({"method": "exact"}, 2.5),
        ({"method": "lp"}, 2.5),
        ({"method": "short-memory", "window": 2}, 2.5),
        ({"policies": "markov"}, 1.5),
        ({"objective": "worst"}, 2.5),
        ({"objective": "regret"}, 0.5),
    ],
    ids=str,
)
def test_no_planner_is_told_the_context(options, best):
    # Told which of two doors pays, an agent would earn 3 with no regret.
    model = from_arrays([[[1]]], np.eye(2)[:, None], [1], horizon=3, rewards_observed=True)
    solution = solve(model, gap=0, **options)
    assert (solution.lower, solution.upper) == pytest.approx((best, best))


@pytest.mark.parametrize(
    "options", [{"method": "exact"}, {"policies": "markov"}, {"objective": "regret"}], ids=str
)
@pytest.mark.parametrize(
    "limit", [{"time_limit": 0.2}, {"memory_limit": 4, "time_limit": 1}], ids=str
)
def test_a_limit_leaves_valid_bounds(options, limit):
    solution = solve(read_model(BENCH / "sparse-L3.json"), gap=0, **options, **limit)
    assert (solution.status, solution.exact) == ("limit", None)
    assert solution.stopped_by in ("time", "memory")
    low, high = (0.1914, 0.1933) if "objective" in options else (11.50894, 11.50924)
    assert solution.lower <= high
    assert low <= solution.certificate.upper


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exakt"}, "did you mean 'exact'"),
        (
            {"method": "lp", "policies": "markov"},
            "`method='lp'` is not supported together with `policies='markov'`",
        ),
        (
            {"policies": "markov", "objective": "worst"},
            "`policies='markov'` .* with `objective='worst'`",
        ),
        (
            {"method": "exact", "objective": "regret"},
            "`method='exact'` .* with `objective='regret'`",
        ),
        ({"window": 2}, "`window` is supported only with `method='short-memory'` or `method='lp'`"),
        ({"method": "lp", "epsilon": 1}, "`epsilon` is supported only with"),
        ({"method": "lp", "window": 2}, "go together"),
        ({"method": "short-memory"}, "either `window` or `epsilon`"),
        ({"method": "short-memory", "window": 5}, "from 1 to the horizon, 4; found 5"),
        ({"method": "short-memory", "window": 0}, "found 0"),
        ({"method": "short-memory", "epsilon": -1}, "`epsilon` must be"),
    ],
)
def test_unsupported_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        solve(read_model(TWO_DRUGS), **options)


@pytest.mark.parametrize(
    "options", [{"method": "exact"}, {"method": "lp"}, {"policies": "markov"}], ids=str
)
def test_an_infinite_horizon_is_refused_by_name(options):
    with pytest.raises(
        InputError, match=f"{next(iter(options.values()))}'` is not supported with an inf"
    ):
        solve(read_model(TWO_DRUGS, horizon="inf", discount=0.5), **options)


@needs_public_data
@pytest.mark.parametrize(
    ("domain", "horizon", "values"),
    [
        ("riverswim", 50, [198.822, 200.185, 201.419, 207.485]),
        ("hiv", 5, [35638.288, 35638.288, 35638.288, 41778.092]),
        ("hiv", 15, [44421.076, 44421.076, 44424.397, 54632.429]),
        ("hiv", 50, [44815.971, 44815.971, 44815.971, 55676.190]),
    ],
)
def test_published_markov_heuristics(domain, horizon, values):
    model = read_model(DATA / "cadp" / domain / "training.csv", horizon=horizon, rewards="hidden")
    solution = solve(model, policies="markov")
    found = [*solution.details.starts.values(), solution.details.context_known]
    assert found == pytest.approx(values, abs=5e-4)
    assert solution.status == "within-gap"


@pytest.mark.parametrize(
    ("options", "best"),
    [
        ({"method": "lp"}, 2.5),
        ({"method": "exact"}, 2.5),
        ({"objective": "worst"}, 2.5),
        ({"policies": "markov"}, 1.5),
    ],
    ids=str,
)
def test_a_huge_penalty_that_is_never_paid_costs_no_precision(options, best):
    rewards = [[[1, 0, -1e12]], [[0, 1, -1e12]]]
    model = from_arrays([[[1]]], rewards, [1], horizon=3, rewards_observed=True)
    solution = solve(model, gap=0, **options)
    assert (solution.lower, solution.upper) == pytest.approx((best, best))
