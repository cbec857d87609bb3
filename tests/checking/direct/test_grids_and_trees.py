"""Bounds that are given by rule, against plain sums.

The certificates are cached, so a run of mutants builds them once, with the real checker.
"""

import json
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import chain, product
from math import floor

import numpy as np
import pytest

from tests.checking.direct.forging import forged, ints, one_step_plan, put, refused, setting, stored
from tests.files import CASES, OPTIMA
from tests.oracle import Oracle
from verilmdp import check, from_arrays
from verilmdp.checking import grid, lookahead, lower
from verilmdp.checking.qmdp import ProvedQmdp
from verilmdp.conventions import belief_grid
from verilmdp.conventions.belief_grid import BeliefGrid, point_count
from verilmdp.model import limits
from verilmdp.model.certificate import Expansion, Grid, Lookahead, Opening
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.grouping import Grouping

NAMES = ["two-drugs.json", *(f"mixed-{number}.json" for number in range(1, 7))]
ROOM = 1e-9


def freudenthal(belief, resolution):
    """Point, as counts -> weight, by the textbook's steps."""
    total = sum(belief)
    if not total:
        return {}
    sums = [resolution * sum(belief[: at + 1]) / total for at in range(len(belief) - 1)]
    below, found, last = list(map(floor, sums)), {}, 1
    for at in [*sorted(range(len(sums)), key=lambda at: (below[at] - sums[at], -at)), None]:
        fraction = 0 if at is None else sums[at] - below[at]
        if last > fraction:
            found[tuple(np.diff([0, *below, resolution]).tolist())] = total * (last - fraction)
        if at is not None:
            below[at], last = below[at] + 1, fraction
    return found


def counts_of(own):
    return [tuple(row) for row in (own.points.T * own.resolution).round().astype(int).tolist()]


@pytest.mark.parametrize(("contexts", "resolution"), [(2, 1), (2, 7), (3, 3), (4, 4)])
def test_the_weights_are_freudenthals_and_fit_under_the_belief(contexts, resolution):
    own, random = BeliefGrid(contexts, resolution), np.random.default_rng(contexts)
    counts = counts_of(own)
    every = product(range(resolution + 1), repeat=contexts)
    assert counts == sorted((c for c in every if sum(c) == resolution), key=lambda c: c[::-1])[::-1]
    sizes = 10.0 ** random.choice([0, 0, 0, -13, -40], (contexts, 12))
    beliefs = random.random((contexts, 12)) * sizes * (random.random((contexts, 12)) < 0.8)
    beliefs = np.hstack([beliefs, own.points, own.points / 3, np.zeros((contexts, 1))])
    terms = list(own.interpolate(beliefs))
    for at, column in enumerate(beliefs.T.tolist()):
        belief, found = list(map(Fraction, column)), dict.fromkeys(counts, Fraction(0))
        for point, weight in terms:
            assert weight[at] >= 0
            found[counts[point[at]]] += Fraction(weight[at])
        expected = freudenthal(belief, resolution)
        for point, weight in found.items():
            assert abs(weight - expected.get(point, 0)) <= sum(belief) * Fraction(1, 2**32)
        for m, room in enumerate(belief):
            used = sum(weight * point[m] for point, weight in found.items()) / resolution
            assert used <= room * (1 - Fraction(1, 2**41))


def test_a_belief_too_small_to_scale_gets_no_weight():
    terms = BeliefGrid(2, 2).interpolate(np.array([[0.9e-90, 1e-90, 1e-310], [0, 0, 0]]))
    assert (sum(weight for _, weight in terms) > 0).tolist() == [False, True, False]


def grouped(model, rows, groups):
    """The same groups of observations for every step-state and action."""
    first = np.cumsum([0, *map(len, groups)])
    pairs = np.zeros(rows * len(model.actions), np.int64)
    return Grouping(
        pairs, ints(0, len(groups)), np.arange(len(groups)), first, ints(*chain(*groups))
    )


@cache
def bare(name):
    """A stored plan without its own proof of regret, and what the checker knows of its model."""
    model, plan = stored(name)
    plan = replace(plan, exact=None, opening=Opening(ints(), np.zeros(0)))
    return model, plan, ProvedQmdp(model, plan.ceilings)


def successors(model, qmdp, row, action):
    """Each edge's observation, discounted probabilities and next step-state, before the end."""
    edges, choice = model.edges, qmdp.choice_at[row, action]
    for outcome, edge in enumerate(range(*edges.first[choice : choice + 2])):
        after = int(qmdp.step_state_at[qmdp.following[row], edges.target[edge]])
        if after < len(qmdp.state):
            yield outcome, int(edges.observation[edge]), edges.discounted[:, edge], after


def grid_regrets(name, resolution, groups):
    """The most that each point may claim, with a little to spare."""
    model, _, qmdp = bare(name)
    counts = counts_of(BeliefGrid(len(model.contexts), resolution))

    def at(row, belief):
        return sum(w * regret(row, point) for point, w in freudenthal(belief, resolution).items())

    @cache
    def regret(row, point):
        belief, found = np.array(point) / resolution, []
        for action in np.flatnonzero(qmdp.choice_at[row] >= 0):
            found.append(belief @ qmdp.bellman_gaps[:, row, action])
            for group in groups:
                edges = [each for each in successors(model, qmdp, row, action) if each[1] in group]
                total = sum(each[2] for each in edges)
                for _, _, own, after in edges if np.any(total) else ():
                    found[-1] += min(own[total > 0] / total[total > 0]) * at(after, belief * total)
        return max(min(found) - ROOM, 0)

    starts = model.edges.weights * model.edges.initial.T[model.edges.opening]
    table = np.array([[regret(row, point) for point in counts] for row in range(len(qmdp.state))])
    return table, sum(at(row, belief) for row, belief in zip(qmdp.opening, starts, strict=True))


@cache
def with_grid(name, resolution=3, size=1):
    model, plan, _ = bare(name)
    seen = list(range(len(model.edges.observations)))
    groups = [seen[at : at + size] for at in range(size > 1, len(seen), size)]
    table, at_start = grid_regrets(name, resolution, groups)
    claimed = Grid(resolution, table.astype(float), grouped(model, len(table), groups))
    return model, replace(plan, grid=claimed), check(model, plan).upper - at_start


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_a_grid_proves_what_its_points_claim_and_no_more(name, size):
    model, plan, upper = with_grid(name, size=size)
    assert OPTIMA[name] < upper < check(model, plan).upper + 1e-13 < upper + ROOM
    with setting(grid, "BELIEFS_AT_ONCE", 1):
        assert check(model, plan).upper < upper + ROOM
    table = plan.grid.regret
    for place in list(np.ndindex(table.shape))[:: table.size // 5 | 1]:
        with refused(f"more regret in step-state {place[0]} "):
            check(model, forged(plan, "grid.regret", put(place, table[place] + 20 * ROOM)))


def one_step(rewards, **options):
    model = from_arrays([[[1], [1]]], rewards, [1], rewards_observed=False, **options)
    return model, grouped(model, 1, [[0]])


def test_a_grid_needs_room_for_rounding():
    model, groups = one_step([[[1, 0]], [[0, 1]]], horizon=1)
    plan = one_step_plan(model, -1, 2)
    gap = ProvedQmdp(model, plan.ceilings).bellman_gaps[0, 0, 0]
    share = 12 * 2.0**-52

    def upper(claim):
        return check(model, replace(plan, grid=Grid(1, np.array([[claim, 0]]), groups))).upper

    assert upper(gap * (1 - share)) == pytest.approx(1.5)
    with refused("more regret"):
        upper(np.nextafter(gap * (1 - share), 2))


def test_regret_goes_round_a_cycle_only_as_far_as_the_discount_allows():
    model, groups = one_step([[[1, 0]], [[0, 1]]], discount=0.5)
    plan = one_step_plan(model, -1, 2 + 1e-12)

    def upper(claim):
        return check(model, replace(plan, grid=Grid(2, np.array([[0, claim, 0]]), groups))).upper

    assert 1 < upper(1 - ROOM) < 1 + 2 * ROOM
    with refused("more regret"):
        upper(1 + ROOM)


@pytest.mark.parametrize(
    ("path", "change", "reason"),
    [
        ("regret", put((0, 0), -1e-3), "must be 0, or from"),
        ("regret", put((0, 0), np.nan), "not a number"),
        ("regret", lambda table: table[:, 1:], "must be floats of shape"),
        ("regret", lambda table: table[1:], "must be floats of shape"),
        ("grouping.partition", lambda numbers: numbers[1:], "partition has"),
        ("grouping.partition", put(0, 1), "out of range"),
        ("grouping.first_group", put(0, 1), "must rise"),
        ("grouping.group", put(0, -1), "out of range"),
        ("grouping.first_observation", put(-1, 1), "must rise"),
        ("grouping.observation", put(0, 2), "out of range"),
    ],
)
def test_a_malformed_grid(path, change, reason):
    model, plan, _ = with_grid("two-drugs.json")
    with refused(reason):
        check(model, replace(plan, grid=forged(plan.grid, path, change)))


def test_the_sizes_of_a_grid_are_limited():
    model, plan, _ = with_grid("two-drugs.json")
    for name, least in (("MOST_CONTEXTS", 2), ("MOST_RESOLUTION", 3), ("MOST_POINTS", 4)):
        with setting(belief_grid, name, least):
            check(model, plan)
        with setting(belief_grid, name, least - 1), refused("no grid of resolution 3"):
            check(model, plan)
    with refused("no grid of resolution 0"):
        check(model, replace(plan, grid=replace(plan.grid, resolution=0)))
    single, groups = one_step([[1, 0]], horizon=1)
    with refused("no grid"):
        check(single, one_step_plan(single, -1, 2, grid=Grid(1, np.zeros((1, 1)), groups)))
    assert point_count(2, belief_grid.MOST_RESOLUTION) < belief_grid.MOST_POINTS
    assert belief_grid.MOST_POINTS <= 2**belief_grid.NUMBER_BITS
    assert belief_grid.MOST_RESOLUTION * 2**belief_grid.FRACTION_BITS <= 2**53
    assert belief_grid.NUMBER_BITS + belief_grid.FRACTION_BITS < 63


def test_an_observation_in_two_groups_counts_once():
    model, plan, upper = with_grid("two-drugs.json")
    twice = replace(plan.grid, grouping=grouped(model, len(plan.grid.regret), [[0], [1], [0]]))
    assert check(model, replace(plan, grid=twice)).upper == pytest.approx(upper, abs=ROOM)
    with refused("more regret"):
        check(model, replace(plan, grid=replace(twice, regret=1.01 * twice.regret)))


@cache
def with_tree(name, depth, merges, roots=None):
    """Expand all actions to this depth. If it `merges`, a step-state's beliefs share a node."""
    model, plan, qmdp = bare(name)
    starts = model.edges.weights * model.edges.initial.T[model.edges.opening]
    nodes = [(0, row, belief) for row, belief in zip(qmdp.opening, starts, strict=True)][:roots]
    roots, expanded, links, number, following = len(nodes), [], [], {}, {}
    for node, (level, row, belief) in enumerate(nodes):
        for action in np.flatnonzero(qmdp.choice_at[row] >= 0) if level <= depth else ():
            following[node, action] = []
            for outcome, _, own, after in successors(model, qmdp, row, action):
                child = None
                if level < depth:
                    child = number.setdefault((level, after) if merges else len(nodes), len(nodes))
                    nodes += [(level + 1, after, belief * own)] * (child == len(nodes))
                    links.append((len(expanded), outcome, child))
                following[node, action].append((after, belief * own, child))
            expanded.append(node * len(model.actions) + action)

    def regret(row, belief, node):
        return min(
            belief @ qmdp.bellman_gaps[:, row, action]
            + sum(later(*each) for each in following.get((node, action), ()))
            for action in np.flatnonzero(qmdp.choice_at[row] >= 0)
        )

    def later(row, belief, child):
        if child is None:
            return regret(row, belief, None)
        own = nodes[child][2]
        return min(belief[own > 0] / own[own > 0], default=0) * regret(row, own, child)

    tree = Lookahead(roots, ints(*expanded), *np.array(links, np.int64).reshape(-1, 3).T.copy())
    at_start = sum(regret(*nodes[root][1:], root) for root in range(roots))
    return model, replace(plan, lookahead=tree), check(model, plan).upper - at_start


@pytest.mark.parametrize(("depth", "merges"), [(0, False), (1, False), (1, True), (2, True)])
@pytest.mark.parametrize("name", NAMES)
def test_a_tree_proves_its_backward_induction(name, depth, merges):
    model, plan, upper = with_tree(name, depth, merges)
    assert OPTIMA[name] < check(model, plan).upper == pytest.approx(upper, abs=1e-12)
    with setting(lookahead, "EDGES_AT_ONCE", 12):
        assert check(model, plan).upper == pytest.approx(upper, abs=1e-12)


@pytest.mark.parametrize("roots", [0, 1])
def test_a_start_may_have_no_root(roots):
    for name in NAMES:
        model, plan, upper = with_tree(name, 0, False, roots)
        assert check(model, plan).upper == pytest.approx(upper, abs=1e-12)


def test_the_full_tree_gives_the_optimum():
    model, plan, _ = with_tree("two-drugs.json", 3, False)
    assert 0 < check(model, plan).upper - OPTIMA["two-drugs.json"] < 1e-12


def test_a_tree_leaves_room_for_rounding_and_drops_what_may_underflow():
    keep = (1 - 12 * 2.0**-52) ** 2
    second = 0.5 * keep**2 * 1.5
    for weight, total in (
        ("1/2", 1 + second),
        ("3e-100", 1 + second),
        ("1.5e-100", 1),
        ("5e-101", 0),
    ):
        weights = [Fraction(weight), 1 - Fraction(weight)]
        model, _ = one_step([[[0, 0]], [[1, 1]]], discount=0.5, weights=weights)
        qmdp = ProvedQmdp(model, one_step_plan(model, -1, [[2], [2 + 2e-14]]).ceilings)
        qmdp.bellman_gaps[:] = [[[1]], [[0]]]
        tree = Lookahead(1, ints(0, 1, 2, 3), ints(0, 1), ints(0, 0), ints(1, 1))
        found = lookahead.prove_lookahead(qmdp, tree, model.edges.weights)
        assert found == pytest.approx(keep**3 * float(weights[0]) * total, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"roots": 2}, "cannot have 2 roots"),
        ({"roots": -1}, "cannot have -1 roots"),
        ({"expanded": ints(0, 0)}, "expanded actions repeat"),
        ({"expanded": ints(-1, 1)}, "out of range"),
        ({"expanded": ints(0, 6)}, "out of range"),
        ({"source": ints(0, 2)}, "out of range"),
        ({"source": ints(-1, 0)}, "out of range"),
        ({"source": ints(0)}, "source has 1 entries"),
        ({"outcome": ints(0)}, "outcome has 1 entries"),
        ({"outcome": ints(0, 0)}, "links repeat"),
        ({"outcome": ints(1, 0)}, "links repeat"),
        ({"outcome": ints(-1, 0)}, "out of range"),
        ({"outcome": ints(0, 2)}, "out of range"),
        ({"node": ints(2, 1)}, "link 0 skips"),
        ({"node": ints(1, -1)}, "out of range"),
        ({"node": ints(1, 0)}, "link 1 does not lead to the next depth"),
        ({"node": ints(1, 1)}, "link 1 leads to another state"),
        ({"source": ints(0, 1), "outcome": ints(1, 0), "node": ints(1, 1)}, "another state"),
        (
            {"expanded": ints(0, 2), "source": ints(0, 1), "node": ints(1, 1)},
            "link 1 does not lead",
        ),
        ({"expanded": ints(0, 4), "source": ints(0, 1)}, "no root leads to"),
    ],
)
def test_a_forged_tree(changes, reason):
    model, plan, _ = bare("two-drugs.json")
    tree = Lookahead(1, ints(0, 1), ints(0, 0), ints(0, 1), ints(1, 2))
    check(model, replace(plan, lookahead=tree))
    with refused(reason):
        check(model, replace(plan, lookahead=replace(tree, **changes)))


def test_a_tree_keeps_to_the_models_actions_edges_and_horizon():
    moves = [[[1, 0], [0.5, 0.5], [1, 0]], [[0, 1]] * 3]
    available = [[True, True, False], [True] * 3]
    for options, tree, reason in [
        ({"discount": 0.5}, (ints(2), ints(), ints(), ints()), "action 0 is not available"),
        ({"discount": 0.5}, (ints(0), ints(0), ints(1), ints(1)), "link 0 is for no edge"),
        ({"discount": 0.5}, (ints(1, 3), ints(0, 1), ints(1, 1), ints(1, 2)), "link 1 is for no"),
        ({"horizon": 1}, (ints(0), ints(0), ints(0), ints(1)), "link 0 leads past the horizon"),
    ]:
        model = from_arrays(moves, np.zeros((2, 3)), [1, 0], available=available, **options)
        with refused(reason):
            check(model, one_step_plan(model, -1, 1, lookahead=Lookahead(1, *tree)))
    model, plan, _ = with_tree("two-drugs.json", 1, False)
    with setting(limits, "EDGE_ENTRIES", 10):
        check(model, plan)
    with setting(limits, "EDGE_ENTRIES", 9), refused("nodes times contexts"):
        check(model, plan)


@cache
def with_controller(name, memories=3):
    """A random factored policy that groups some of the observations, and its values."""
    model, plan, _ = bare(name)
    (layer, state), edges, random = model.reachable, model.edges, np.random.default_rng(1)
    offered = (model.menu[model.schedule[layer], state] >= 0).repeat(memories, axis=0)
    action = (offered * (1 + random.random(offered.shape))).argmax(axis=1)
    seen = list(range(len(edges.observations)))
    groups = [seen[at : at + 2] for at in range(1, len(seen), 2)][::-1]
    links = random.integers(memories, size=(len(action), len(groups)))
    starts = random.integers(memories, size=len(edges.opening))
    policy = FactoredPolicy.over(
        model, starts, action, grouped(model, len(layer), groups), links.ravel()
    )
    rows = {place: at for at, place in enumerate(zip(layer.tolist(), state.tolist(), strict=True))}

    @cache
    def value(step, here, memory):
        if step == model.criterion.horizon:
            return edges.terminal[:, here]
        node = rows[step, here] * memories + memory
        choice = model.menu[model.schedule[step], here, action[node]]
        total = edges.reward[:, choice] - ROOM
        for edge in range(*edges.first[choice : choice + 2]):
            slots = (at for at, group in enumerate(groups) if edges.observation[edge] in group)
            later = value(
                step + 1, edges.target[edge], next((links[node, at] for at in slots), memory)
            )
            total = total + edges.discounted[:, edge] * later
        return total

    values = np.array([value(*place, n) for place in rows for n in range(memories)]).T
    return model, replace(plan, policy=policy, values=values)


@cache
def value_of_a_run(name):
    return Oracle(json.loads((CASES / name).read_text())).value_of(with_controller(name)[1].policy)


@pytest.mark.parametrize("name", NAMES)
def test_a_factored_policy_earns_what_a_run_of_it_does(name):
    (model, plan), earned = with_controller(name), value_of_a_run(name)
    assert earned - 10 * ROOM < check(model, plan).lower < earned
    with setting(lower, "EDGES_AT_ONCE", 9):
        assert earned - 10 * ROOM < check(model, plan).lower < earned
    for node in range(0, len(plan.policy), 13):
        with refused(f"node {node} claims too much"):
            check(model, forged(plan, "values", put((0, node), plan.values[0, node] + 2 * ROOM)))


def test_a_forged_factored_policy():
    model, plan = with_controller("two-drugs.json")
    policy = plan.policy
    fields = {
        name: getattr(policy, name)[:-3]
        for name in ("layer", "state", "action", "first_link", "next_memory")
    }
    fields["next_memory"] = np.full(18, 2)
    shorter = replace(policy, **fields, grouping=grouped(model, 6, [[0, 1]]))
    for changed, reason in [
        (replace(policy, horizon=5), "another horizon"),
        (replace(policy, horizon=None), "another horizon"),
        (replace(policy, memories=2), "the same memories"),
        (replace(policy, memories=0), "the same memories"),
        (forged(policy, "next_memory", put(0, 3)), "out of range"),
        (forged(policy, "next_memory", lambda numbers: numbers[1:]), "next_memory has"),
        (forged(policy, "state", put(4, 1 - policy.state[4])), "must follow each other"),
        (forged(policy, "state", put(slice(3, 6), policy.state[6])), "repeats a step-state"),
        (shorter, "lacks a step-state"),
    ]:
        with refused(reason):
            check(
                model,
                replace(
                    plan,
                    policy=changed,
                    values=np.full((2, len(changed)), -1.0) * (6 - changed.layer),
                ),
            )
    with refused("lists its links"):
        check(model, replace(plan, exact=Expansion(ints(-1), ints())))


def test_a_factored_policy_goes_round_a_cycle():
    model, groups = one_step([[1, 0]], discount=0.5)
    policy = FactoredPolicy.over(model, ints(0), ints(0, 1), groups, ints(1, 0))
    values = np.array([[4 / 3, 2 / 3]])
    plan = one_step_plan(model, 0, 3, policy=policy)
    assert check(model, replace(plan, values=values - ROOM)).lower == pytest.approx(4 / 3)
    for claims in (values + ROOM, np.array([[1.9, 0]])):
        with refused("claims too much"):
            check(model, replace(plan, values=claims))


def test_a_probability_that_may_underflow_counts_as_zero():
    discounted = np.array([[0.25, 0.25], [0.9e-100, 0]])
    later = grid._after_groups(
        BeliefGrid(2, 1), np.ones((1, 2)), discounted, ints(0, 0), ints(0, 2)
    )
    assert later[0].tolist() == pytest.approx([0, 0.5])
