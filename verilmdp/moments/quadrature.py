"""Decide the exact moments m_1 .. m_d of one item with two outcomes, over the reals.

Write L(x^k) = m_k, where x is a context's probability of one outcome. A mixture exists if and only
if L(f q^2) >= 0 for all polynomials q that the degree allows, where f is 1 and x (1 - x) for even
d, and x and 1 - x for odd d (Hausdorff's problem; Krein and Nudelman, 1977). The one with the
fewest contexts then has x at the roots of an orthogonal polynomial: this is Prony's method, or
Gauss quadrature. Fewer contexts are ruled out by the rank of the Hankel matrix (m_(i+j)).
"""

from collections.abc import Sequence
from fractions import Fraction

import flint
from flint import fmpq_poly as Polynomial  # noqa: N812

from verilmdp.conventions.facts import Facts
from verilmdp.model.irrational import Algebraic
from verilmdp.model.matching import Claim, Combination, Question, Square, Sum
from verilmdp.model.moments import Mixture
from verilmdp.moments.closure import Closure
from verilmdp.moments.kernels.hashing import ABSENT
from verilmdp.moments.minors import exact_minor
from verilmdp.moments.number_fields import as_fraction, as_rational, at_all_roots
from verilmdp.moments.problem import Problem

X = Polynomial([0, 1])


def by_quadrature(problem: Problem) -> Claim | None:
    """None unless the moments are of that kind, or if time runs out."""
    moments = problem.moments
    if (problem.items, problem.outcomes) != (1, 2) or moments.tolerances.above.any():
        return None
    closure = Closure(problem)
    for outcome in (1, 0):
        nodes = closure.nodes_of(closure.codes[[outcome] * moments.degree].cumsum())
        if (nodes != ABSENT).all():
            return _Quadrature(closure, outcome, nodes.tolist()).claim()
    return None


class _Quadrature:
    def __init__(self, closure: Closure, outcome: int, nodes: list[int]) -> None:
        self.closure, self.problem, self.outcome, self.nodes = (
            closure,
            closure.problem,
            outcome,
            nodes,
        )
        self.facts = Facts(self.problem.moments, closure.derivations(nodes))
        self.degree = len(nodes)
        self.values = [
            as_rational(self.facts.ends(self._power(k))[0]) for k in range(self.degree + 1)
        ]

    def _power(self, power: int) -> tuple[int, ...]:
        return (self.outcome,) * power

    def mean(self, polynomial: Polynomial) -> flint.fmpq:
        terms = zip(polynomial.coeffs(), self.values, strict=False)
        return sum((coefficient * value for coefficient, value in terms), flint.fmpq(0))

    def claim(self) -> Claim | None:
        question, is_odd = self.problem.question, self.degree % 2
        for own, other in ((is_odd, 0), (1 - is_odd, 1)):
            root = self._negative(X**own * (1 - X) ** other)
            if root is not None:
                argument = self._combination(own, other, root)
                return Claim(Question(None), self.closure.refutation(argument, self.nodes))
        if self.problem.supervisor.has_stopped():
            return None
        nodes = self._orthogonal(X**0, (self.degree + 1) // 2)
        if not is_odd and self.mean(nodes * nodes):
            # One more context is needed, and it may as well have x = 0.
            nodes = X * self._orthogonal(X, self.degree // 2)
        if nodes.degree() > (contexts := question.contexts or 1):
            rows = tuple(map(self._power, range(contexts + 1)))
            minor = exact_minor(self.facts, rows, rows)
            assert minor is not None
            return Claim(Question(contexts), self.closure.refutation(minor, self.nodes))
        return Claim(question, self._model(nodes))

    def _negative(self, factor: Polynomial) -> Polynomial | None:
        """A polynomial q with L(factor q^2) < 0, by Gram and Schmidt's method."""
        basis = [X**power for power in range((self.degree - factor.degree()) // 2 + 1)]
        while basis and not self.problem.supervisor.has_stopped():
            first = basis.pop(0)
            if (length := self.mean((weighted := factor * first) * first)) < 0:
                return first
            for at, later in enumerate(basis):
                if overlap := self.mean(weighted * later):
                    if not length:
                        return later - first * (self.mean(factor * later**2) + 1) / (2 * overlap)
                    basis[at] = later - first * (overlap / length)
        return None

    def _orthogonal(self, factor: Polynomial, degree: int) -> Polynomial:
        """Of this degree, or the first whose length is 0, by the three-term recurrence."""
        before, now, last_length = Polynomial(0), X**0, flint.fmpq(1)
        while now.degree() < degree and (length := self.mean(square := factor * now**2)):
            shift = self.mean(X * square) / length
            before, now = now, (X - shift) * now - before * (length / last_length)
            last_length = length
        return now

    def _combination(self, own: int, other: int, root: Polynomial) -> Combination:
        """The square, with the sums that turn the other outcome's probability into 1 - x."""
        factor = tuple(sorted(self._power(own) + (1 - self.outcome,) * other))
        terms = tuple((self._power(k), as_fraction(c)) for k, c in enumerate(root.coeffs()) if c)
        expanded = enumerate((X**own * root**2).coeffs() if other else ())
        sums = tuple((Sum(self._power(k), 0), as_fraction(c)) for k, c in expanded if c)
        return Combination(sums, (Square(factor, terms),))

    def _model(self, nodes: Polynomial) -> Mixture | Algebraic:
        # The weight at a root r is L((p(x) - p(r)) / (x - r)) / p'(r).
        above = Polynomial([self.mean(nodes // X ** (k + 1)) for k in range(nodes.degree())])
        weight = above * nodes.derivative().xgcd(nodes)[1] % nodes
        model = at_all_roots(nodes, [*((1 - X, X) if self.outcome else (X, 1 - X)), weight])
        if len(model.fields) < nodes.degree():
            return model
        moments = self.problem.moments
        contexts: Sequence[list[Fraction]] = [
            [entry[0] for entry in field.contexts[0]] for field in model.fields
        ]
        laws = [
            {moments.items[0]: dict(zip(moments.outcomes, each[:2], strict=True))}
            for each in contexts
        ]
        return Mixture.of([each[2] for each in contexts], laws, moments.outcomes, moments.items)  # type: ignore[arg-type]
