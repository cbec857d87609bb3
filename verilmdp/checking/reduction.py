"""Bound the optimum of a formula's separated model, from its own numbers and a refutation.

Fix a policy and the symbols that it will see. Along the states where the clause is not yet
satisfied, it then takes fixed actions, which set the variables. If the formula is unsatisfiable,
they falsify some clause. In that clause's contexts, this history pays 0, and its probability is at
least c times the uniform probability of its symbols. No episode pays over 1, so summing over the
symbols shows that every policy loses at least c. Nothing of Proposition F.2 is assumed.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from itertools import combinations_with_replacement
from math import comb, prod
from typing import NamedTuple

import numpy as np

from verilmdp.checking.drup import check_formula
from verilmdp.model.distributions import Distribution
from verilmdp.model.errors import CertificateError, InputError, UndecidedError
from verilmdp.model.formula import Clause, Formula, FormulaCertificate
from verilmdp.model.indexing import Indices, require_indices
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ZERO

MOST_COUNTS = 100_000

Shares = tuple[Fraction, ...]


class Reduction(NamedTuple):
    """How a model is said to stand for a formula. It is tested, not trusted."""

    clause: Indices
    """[context]"""
    open_states: Indices
    """[step, symbol] the states in which the clause is not yet satisfied."""
    width: int
    """The binary digits of an action's position set the next so many variables."""


def check_reduction(
    model: LMDP,
    formula: Formula,
    certificate: FormulaCertificate,
    reduction: Reduction,
    has_stopped: Callable[[], bool] = lambda: False,
) -> Fraction:
    """An upper bound on the model's optimum. Raises CertificateError if it is no such model."""
    clause_of, states, width = reduction
    try:
        require_indices("reduction", "clause", clause_of, len(model.contexts), len(formula.clauses))
        require_indices("reduction", "states", states.ravel(), None, len(model.states))
    except InputError as error:
        raise CertificateError(str(error)) from None
    if len(states) != model.criterion.horizon or not np.diff(np.sort(states)).all():
        raise CertificateError("each step needs a state of its own for each symbol")
    _require_at_most_one(model)
    if check_formula(formula, certificate, has_stopped).satisfiable:
        return Fraction(1)
    groups: dict[int, list[tuple[Fraction, Shares]]] = defaultdict(list)
    for context, clause in enumerate(clause_of.tolist()):
        if has_stopped():
            raise UndecidedError("the check of the separated model was stopped")
        symbols = tuple(
            model.initial[context].get(state, Fraction(0)) for state in states[0].tolist()
        )
        _require_unpaid_paths(model, context, formula.clauses[clause], symbols, states, width)
        groups[clause].append((model.weights[context], symbols))
    if len(groups) < len(formula.clauses):
        raise CertificateError("each clause needs a context")
    least = cache(_least_ratio)
    return 1 - min(
        least(weights, frozenset(zip(*symbols, strict=True)), states.shape)
        for weights, symbols in (zip(*group, strict=True) for group in groups.values())
    )


def _require_at_most_one(model: LMDP) -> None:
    last = len(model.schedule) - 1
    for layers, most in ((slice(last), 0), (slice(last, None), 1)):
        choices = set(model.menu[np.unique(model.schedule[layers])].ravel().tolist()) - {-1}
        distributions = {id(d): d for c in choices for d in model.choices[c]}
        paid = {reward for each in distributions.values() for reward in each.rewards}
        if any(above > most * below for above, below in paid) or any(model.terminal):
            raise CertificateError("only the last step may pay, and at most 1")


def _require_unpaid_paths(
    model: LMDP, context: int, clause: Clause, symbols: Shares, states: Indices, width: int
) -> None:
    """Unless an action satisfies the clause, it pays 0, and leads to each open state as likely."""
    if sum(symbols) != 1:
        raise CertificateError("the episode must start in an open state")
    for layer, here in enumerate(states):
        is_last = layer == len(states) - 1
        for action, choices in enumerate(model.menu[model.schedule[layer], here].T):
            digits = (action >> width - 1 - place & 1 for place in range(width))
            true = {
                (layer * width + place + 1) * (2 * digit - 1) for place, digit in enumerate(digits)
            }
            for choice in (
                set(choices.tolist()) - {-1} if is_last or true.isdisjoint(clause) else ()
            ):
                distribution = model.choices.distribution(choice, context)
                after = () if is_last else states[layer + 1].tolist()
                if set(distribution.rewards) != {ZERO} or not _covers(distribution, after, symbols):
                    raise CertificateError(
                        f"step {layer + 1} does not fit {model.contexts.named(context)}"
                    )


def _covers(distribution: Distribution, states: Sequence[int], symbols: Shares) -> bool:
    weight, total = (
        dict(zip(distribution.next_states, distribution.weights, strict=True)),
        sum(distribution.weights),
    )
    return all(
        weight.get(state, 0) * share.denominator >= share.numerator * total
        for state, share in zip(states, symbols, strict=False)
    )


def _least_ratio(weights: Shares, kinds: frozenset[Shares], shape: tuple[int, ...]) -> Fraction:
    """Of the contexts' joint probability of the symbols seen before the last step, to the uniform.

    Each of the `kinds` is a symbol's probability by context, and only their counts matter.
    """
    draws, symbols = shape[0] - 1, shape[1]
    if comb(len(kinds) + draws - 1, draws) > MOST_COUNTS:
        raise UndecidedError("the symbols are of too many kinds")
    return min(
        sum(
            (
                weight * prod(kind[m] * symbols for kind in drawn)
                for m, weight in enumerate(weights)
            ),
            Fraction(0),
        )
        for drawn in combinations_with_replacement(kinds, draws)
    )
