"""Check a verdict on a formula: an assignment by evaluating it, a refutation by unit propagation.

A lemma follows from the clauses so far if assuming its opposite propagates to a conflict. The
formula is unsatisfiable if, after all lemmas, propagation reaches a conflict with no assumption.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from verilmdp.model.errors import CertificateError, UndecidedError
from verilmdp.model.formula import Clause, Formula, FormulaCertificate


class Verdict(NamedTuple):
    """The largest share of the clauses that can hold lies from `lower` to `upper`."""

    satisfiable: bool
    lower: Fraction
    upper: Fraction


def check_formula(
    formula: Formula,
    certificate: FormulaCertificate,
    has_stopped: Callable[[], bool] = lambda: False,
) -> Verdict:
    """Raises CertificateError if it fails, and UndecidedError once `has_stopped` says so."""
    share = formula.share_satisfied(certificate.true_variables)
    if certificate.refutation is None:
        if share < 1:
            raise CertificateError(f"its assignment satisfies only {share} of the clauses")
        return Verdict(True, share, share)
    clauses = _Clauses()
    for clause in formula.clauses:
        clauses.add(clause)
    for line, (clause, is_deletion) in enumerate(certificate.refutation, 1):
        if clauses.is_refuted:
            break
        if has_stopped():
            raise UndecidedError("the check of the proof was stopped")
        if is_deletion:
            clauses.delete(clause)
        elif clauses.implies(clause):
            clauses.add(clause)
        else:
            raise CertificateError(f"line {line} of the proof does not follow by unit propagation")
    if not clauses.is_refuted:
        raise CertificateError("the proof ends without a contradiction")
    return Verdict(False, share, 1 - Fraction(1, len(formula.clauses)))


class _Clauses:
    """Clauses with two watched literals each, and the literals that they force."""

    def __init__(self) -> None:
        self.is_refuted = False
        self._true: set[int] = set()
        self._watching: defaultdict[int, list[list[int]]] = defaultdict(list)
        self._stored: defaultdict[frozenset[int], list[list[int]]] = defaultdict(list)

    def add(self, clause: Clause) -> None:
        free = [x for x in dict.fromkeys(clause) if -x not in self._true]
        if len(free) < 2:
            self.is_refuted |= not free or self._conflicts(free, [])
        elif not self._true.intersection(free):
            self._watching[free[0]].append(free)
            self._watching[free[1]].append(free)
            self._stored[frozenset(clause)].append(free)

    def delete(self, clause: Clause) -> None:
        """Only saves time: what a deleted clause forced still follows from the formula."""
        if copies := self._stored.get(frozenset(clause)):
            copies.pop().clear()

    def implies(self, clause: Clause) -> bool:
        trail: list[int] = []
        conflicts = self._conflicts((-x for x in clause), trail)
        self._true.difference_update(trail)
        return conflicts

    def _conflicts(self, assumed: Iterable[int], trail: list[int]) -> bool:
        """Make these literals true and propagate, noting in `trail` all that became true."""
        true = self._true
        for literal in assumed:
            if -literal in true:
                return True
            if literal not in true:
                true.add(literal)
                trail.append(literal)
        for literal in trail:
            staying: list[list[int]] = []
            watchers = self._watching[-literal]
            self._watching[-literal] = staying
            for index, clause in enumerate(watchers):
                if not clause:
                    continue
                if clause[0] == -literal:
                    clause[0], clause[1] = clause[1], clause[0]
                other = clause[0]
                for at in range(2, 0 if other in true else len(clause)):
                    if -clause[at] not in true:
                        clause[1], clause[at] = clause[at], clause[1]
                        self._watching[clause[1]].append(clause)
                        break
                else:
                    staying.append(clause)
                    if -other in true:
                        staying += watchers[index + 1 :]
                        return True
                    if other not in true:
                        true.add(other)
                        trail.append(other)
        return False
