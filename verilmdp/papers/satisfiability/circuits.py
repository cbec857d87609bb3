"""Gates as clauses, with constants folded and equal gates shared, and weighted sums on top."""

from collections import deque
from collections.abc import Iterable, Mapping

from pysat.card import CardEnc, EncType

from verilmdp.model.formula import Clause, Formula

TRUE, FALSE = 1, -1


class Circuit:
    """Variable 1 is always true."""

    def __init__(self) -> None:
        self.variables = 1
        self.clauses: list[Clause] = [(TRUE,)]
        self._gates: dict[frozenset[int], int] = {}

    def copy(self) -> Circuit:
        other = Circuit()
        other.variables, other.clauses, other._gates = (
            self.variables,
            [*self.clauses],
            {**self._gates},
        )
        return other

    def formula(self) -> Formula:
        return Formula(self.variables, tuple(self.clauses))

    def fresh(self) -> int:
        self.variables += 1
        return self.variables

    def require(self, *literals: int) -> None:
        """At least one of them."""
        if TRUE not in literals:
            self.clauses.append(literals)

    def all_of(self, literals: Iterable[int]) -> int:
        inputs = frozenset(literals) - {TRUE}
        if FALSE in inputs or any(-literal in inputs for literal in inputs):
            return FALSE
        if len(inputs) < 2:
            return next(iter(inputs), TRUE)
        if inputs not in self._gates:
            gate = self._gates[inputs] = self.fresh()
            self.clauses += [(-gate, literal) for literal in sorted(inputs)]
            self.clauses.append((gate, *(-literal for literal in sorted(inputs))))
        return self._gates[inputs]

    def any_of(self, literals: Iterable[int]) -> int:
        return -self.all_of(-literal for literal in literals)

    def one_of(self, count: int) -> list[int]:
        """So many literals, of which exactly one is true: the leaves of a tree of free bits."""
        if count == 1:
            return [TRUE]
        bit, half = self.fresh(), count // 2
        return [
            self.all_of((side, leaf))
            for side, size in ((-bit, half), (bit, count - half))
            for leaf in self.one_of(size)
        ]

    def require_at_most(self, weights: Mapping[int, int], bound: int) -> None:
        """The positive weights of the true literals sum to no more than `bound`."""
        if bound < 0:
            self.require(FALSE)
            return
        for literal in [literal for literal, weight in weights.items() if weight > bound]:
            self.require(-literal)
        light = {literal: weight for literal, weight in weights.items() if weight <= bound}
        total = sum(light.values())
        if total <= bound:
            return
        if total <= 4 * len(light):
            # Counting propagates far better than adding.
            inputs = [literal for literal, weight in light.items() for _ in range(weight)]
            counter = CardEnc.atmost(inputs, bound, self.variables, encoding=EncType.kmtotalizer)
            self.variables = max(self.variables, counter.nv)
            self.clauses += map(tuple, counter.clauses)
            return
        exceeds = FALSE
        for place, digit in enumerate(self._sum(light)):
            exceeds = (self.all_of if bound >> place & 1 else self.any_of)((digit, exceeds))
        self.require(-exceeds)

    def _sum(self, weights: Mapping[int, int]) -> list[int]:
        """The binary digits of the weighted sum, the lowest first."""
        digits, carries = [], deque[int]()
        for place in range(sum(weights.values()).bit_length()):
            column, carries = carries, deque()
            column.extend(literal for literal, weight in weights.items() if weight >> place & 1)
            while len(column) > 1:
                a, b, c = (column.popleft() if column else FALSE for _ in range(3))
                odd = self._differ(a, b)
                carries.append(self.any_of((self.all_of((a, b)), self.all_of((odd, c)))))
                column.append(self._differ(odd, c))
            digits.append(column[0] if column else FALSE)
        return digits

    def _differ(self, a: int, b: int) -> int:
        return self.all_of((self.any_of((a, b)), -self.all_of((a, b))))
