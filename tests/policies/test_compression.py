from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.files import DATA, ROOT, TWO_DRUGS, needs_public_data
from tests.oracle import Oracle
from tests.other_worlds import plain_value
from tests.random_models import random_document
from verilmdp import (
    InputError,
    check_files,
    compress,
    evaluate,
    from_arrays,
    read_model,
    read_model_and_policy,
    solve,
    write_policy_table,
)
from verilmdp.policies.compression import search

SEEDS = st.integers(0, 10**9)


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(search, "PATIENCE", 2)
    monkeypatch.setattr(search, "SEED_NODES", 30)


@pytest.mark.usefixtures("hasty")
@settings(max_examples=25)
@given(SEEDS, st.integers(0, 3), st.booleans())
def test_the_table_handed_over_earns_what_is_certified(saved, tmp_path, seed, spare, extreme):
    document = random_document(seed, extreme=extreme)
    file, oracle, nodes = saved(document), Oracle(document), len(document["states"]) + spare
    small = compress(read_model(file), nodes, out=tmp_path / "plan.json")
    write_policy_table(small.policy, tmp_path / "p.csv")
    _, handed = read_model_and_policy(file, tmp_path / "p.csv")
    earned = sum(w * plain_value(document, handed, m) for m, w in oracle.weights().items())
    assert len(handed) <= nodes
    assert small.lower <= earned <= oracle.optimum() <= small.upper
    assert earned == oracle.value_of(small.certificate.policy)
    proved = check_files(file, tmp_path / "plan.json")
    assert (proved.lower, proved.upper) == (small.lower, small.upper)
    if not extreme:
        assert [small.lower, small.curve[len(handed)]] == pytest.approx([earned] * 2, abs=1e-9)


@pytest.mark.usefixtures("hasty")
@settings(max_examples=20)
@given(SEEDS)
def test_with_an_infinite_horizon(load, seed):
    document = random_document(seed, endless=True)
    small = compress(load(document), 5, gap=0.01)
    long = evaluate(load(document, horizon=130), small.policy)
    assert len(small.policy) <= 5
    assert [small.lower, small.curve[len(small.policy)]] == pytest.approx(
        [long.value] * 2, abs=1e-9
    )
    assert len(set(small.memoryless.state)) == len(small.memoryless)


@pytest.mark.usefixtures("hasty")
@settings(max_examples=15)
@given(SEEDS)
def test_enough_nodes_cost_nothing(load, seed):
    model = load(random_document(seed))
    solution = solve(model, gap=0)
    assume(len(solution.policy) > 3)
    small = compress(model, len(solution.policy), solution=solution)
    assert max(small.loss, small.cost) < 1e-9


def test_three_nodes_for_a_bandit_are_the_best_of_all():
    wins = np.array([[0.8, 0.4], [0.3, 0.5]])  # context, arm
    pays = np.stack([1 - wins, wins], axis=-1)[:, None]
    model = from_arrays(
        np.ones((1, 2, 1)), pays, [1], reward_values=[0, 1], rewards_observed=True, discount=0.9
    )

    def value(arms, lost, won):
        chance = wins[:, arms, None]
        moves = (1 - chance) * np.eye(3)[list(lost)] + chance * np.eye(3)[list(won)]
        return np.linalg.solve(np.eye(3) - 0.9 * moves, chance)[:, 0].mean()

    links = list(product(range(3), repeat=3))
    best = max(value(*parts) for parts in product(product(range(2), repeat=3), links, links))
    assert compress(model, 3).lower == pytest.approx(best)


def test_too_few_nodes_are_refused_and_a_limit_still_answers():
    model = read_model(TWO_DRUGS, horizon=30)
    with pytest.raises(InputError, match="at most 1 node; the smallest has 2"):
        compress(model, 1, time_limit=0)
    small = compress(model, 4, time_limit=0)
    assert (small.stopped_by, len(small.policy) <= 4) == ("time", True)
    assert small.lower == pytest.approx(evaluate(model, small.policy).value)


def test_a_search_that_is_cut_short_still_uses_its_nodes():
    model = read_model(ROOT / "instances" / "frogs" / "experts.json")
    small = compress(model, 30, solution=solve(model), time_limit=0)
    assert len(small.policy) <= 30
    assert small.loss < 0.1 * small.upper < small.lower - evaluate(model, small.memoryless).value


@needs_public_data
def test_the_finch_within_a_percent_in_thirty_nodes(monkeypatch):
    monkeypatch.setattr(search, "PATIENCE", 2)
    model = read_model(DATA / "ecology" / "gouldian4Exp_alt.pomdpx")
    small = compress(model, 30)
    assert len(small.certificate.policy) <= 30
    assert small.loss < 0.01 * small.upper
    assert evaluate(model, small.memoryless).value == pytest.approx(72.435, abs=1e-3)
