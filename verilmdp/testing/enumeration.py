"""Brute force in fractions, straight from the definitions. It shares no code with any solver.

Each function raises UndecidedError where the work would be too much.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, pairwise, product
from math import comb, prod

from verilmdp.model.errors import UndecidedError
from verilmdp.model.formula import Formula
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.matching import Question
from verilmdp.model.moments import Moments

MOST_OUTCOMES = 300_000
MOST_CLAUSE_TESTS = 500_000
MOST_MIXTURES = 100_000

Belief = dict[int, Fraction]
"""Context -> its joint probability with the history, times the discount so far."""
Seen = tuple[int, Fraction | None]
"""The next state, and the reward if that is observed."""
_Node = tuple[int, frozenset[tuple[int, Fraction]]]


class Histories:
    """The steps of a model with a finite horizon, in exact numbers."""

    def __init__(self, model: LMDP, most_outcomes: int = MOST_OUTCOMES) -> None:
        if model.criterion.horizon is None:
            raise UndecidedError("the horizon is infinite")
        self.model, self.horizon, self._left = model, model.criterion.horizon, most_outcomes

    def openings(self) -> dict[int, Belief]:
        beliefs: dict[int, Belief] = defaultdict(dict)
        for context, weight in enumerate(self.model.weights):
            for state, probability in self.model.initial[context].items() if weight else ():
                beliefs[state][context] = weight * probability
        return beliefs

    def offered(self, layer: int, state: int) -> dict[int, int]:
        """Action -> choice."""
        choice_at = self.model.menu[self.model.schedule[layer], state].tolist()
        return {action: choice for action, choice in enumerate(choice_at) if choice != UNAVAILABLE}

    def act(self, layer: int, choice: int, belief: Belief) -> tuple[Fraction, dict[Seen, Belief]]:
        """What is earned, and the beliefs that follow; none follow the last step."""
        criterion, earned = self.model.criterion, Fraction(0)
        beliefs: dict[Seen, Belief] = defaultdict(lambda: defaultdict(Fraction))
        for context, mass in belief.items():
            for state, reward, probability in self.model.choices[choice][context].outcomes():
                self._left -= 1
                if layer + 1 == self.horizon:
                    reward += criterion.discount * self.model.terminal[context].get(state, 0)
                elif criterion.discount:
                    seen = state, reward if criterion.rewards_observed else None
                    beliefs[seen][context] += mass * probability * criterion.discount
                earned += mass * probability * reward if reward else 0
        if self._left < 0:
            raise UndecidedError("there are too many histories")
        return earned, beliefs


def best_value(model: LMDP, has_stopped: Callable[[], bool]) -> Fraction:
    """Backward induction over every history; those with the same posterior are merged."""
    histories = Histories(model)
    starts = [_scaled(state, belief) for state, belief in histories.openings().items()]
    layers, nodes = [], {node for _, node in starts}
    for layer in range(histories.horizon):
        level: dict[_Node, list[tuple[Fraction, list[tuple[Fraction, _Node]]]]] = {}
        for node in nodes:
            _require_running(has_stopped)
            choices = set(histories.offered(layer, node[0]).values())
            level[node] = [
                (earned, [_scaled(state, belief) for (state, _), belief in beliefs.items()])
                for earned, beliefs in (histories.act(layer, c, dict(node[1])) for c in choices)
            ]
        layers.append(level)
        nodes = {node for results in level.values() for _, links in results for _, node in links}
    values: dict[_Node, Fraction] = {}
    for level in reversed(layers):
        _require_running(has_stopped)
        values = {
            node: max(earned + sum(m * values[to] for m, to in links) for earned, links in results)
            for node, results in level.items()
        }
    return Fraction(sum(mass * values[node] for mass, node in starts))


def _scaled(state: int, belief: Belief) -> tuple[Fraction, _Node]:
    mass = Fraction(sum(belief.values()))
    return mass, (state, frozenset((context, each / mass) for context, each in belief.items()))


def best_share(formula: Formula) -> Fraction:
    """The largest share of the clauses that any assignment satisfies."""
    used = sorted({abs(literal) for clause in formula.clauses for literal in clause})
    if len(formula.clauses) << len(used) > MOST_CLAUSE_TESTS:
        raise UndecidedError("there are too many assignments")
    subsets = (true for size in range(len(used) + 1) for true in combinations(used, size))
    return max(map(formula.share_satisfied, subsets))


def has_grid_model(moments: Moments, question: Question, has_stopped: Callable[[], bool]) -> bool:
    """Whether any mixture on the question's grids fits."""
    contexts, grid, unit = question.contexts, question.grid, question.weight_unit
    if not (contexts and grid and unit):
        raise UndecidedError("the probabilities or the weights are on no grid")
    width = len(moments.outcomes)
    count = comb(grid + width - 1, width - 1) ** len(moments.items)
    weightings = 1 if question.weights else comb(unit + contexts - 1, contexts - 1)
    if (
        count * len(moments) > MOST_OUTCOMES
        or weightings
        * (count**contexts if question.weights else comb(count + contexts - 1, contexts))
        > MOST_MIXTURES
    ):
        raise UndecidedError("there are too many mixtures")
    rows = product(list(_splits(grid, width)), repeat=len(moments.items))
    distributions = (
        [probability for row in distribution for probability in row] for distribution in rows
    )
    products = [
        [prod(distribution[item_outcome] for item_outcome in key) for key in moments.rows]
        for distribution in distributions
    ]
    ends = []
    for pairs, value, tolerance in moments.widened(question.tolerance):
        scale = unit * grid ** len(pairs)
        ends.append((-((tolerance - value) * scale // 1), (value + tolerance) * scale // 1))
    fixed = [[int(weight * unit) for weight in question.weights]] if question.weights else None
    for weights in fixed or _splits(unit, contexts):
        _require_running(has_stopped)
        # Free weights come in every order, so the distributions need come in only one.
        choices = (
            product(products, repeat=contexts)
            if fixed
            else combinations_with_replacement(products, contexts)
        )
        for chosen in choices:
            if all(
                low
                <= sum(
                    w * distribution[at] for w, distribution in zip(weights, chosen, strict=True)
                )
                <= high
                for at, (low, high) in enumerate(ends)
            ):
                return True
    return False


def _splits(total: int, parts: int) -> Iterator[list[int]]:
    for cuts in combinations_with_replacement(range(total + 1), parts - 1):
        yield [high - low for low, high in pairwise((0, *cuts, total))]


def _require_running(has_stopped: Callable[[], bool]) -> None:
    if has_stopped():
        raise UndecidedError("it ran out of time")
