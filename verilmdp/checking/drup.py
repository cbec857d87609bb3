"""Check a verdict on a formula: an assignment by evaluating it, a refutation by unit propagation.

A lemma follows from the clauses so far if assuming its opposite propagates to a conflict. The
formula is unsatisfiable if, after all lemmas, propagation reaches a conflict with no assumption.
Many lemmas propagate at once, each in one bit of a Python integer: its lane. The proof format
is DRUP (Heule, Hunt and Wetzler, 2013). A proof with `hints` needs no search.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from verilmdp.checking.hints import require_refutation
from verilmdp.model.errors import CertificateError, UndecidedError
from verilmdp.model.formula import Clause, Formula, FormulaCertificate

LEMMAS_AT_ONCE = 1 << 12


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
    share, proof = formula.share_satisfied(certificate.true_variables), certificate.refutation
    if proof is None:
        if share < 1:
            raise CertificateError(f"its assignment satisfies only {share} of the clauses")
        return Verdict(True, share, share)
    refuted = Verdict(False, share, 1 - Fraction(1, len(formula.clauses) or 1))
    if certificate.hints is not None:
        given, claimed = formula.clauses, [clause for clause, _ in proof]
        require_refutation(
            [*map(_distinct, given)], [*map(_distinct, claimed)], certificate.hints, has_stopped
        )
        return refuted
    known, forced = Counter(map(_distinct, formula.clauses)), list[int]()
    lines, done = [line for line, (_, gone) in enumerate(proof, 1) if not gone], 0
    for begin in range(0, len(lines) or 1, LEMMAS_AT_ONCE):
        batch = lines[begin : begin + LEMMAS_AT_ONCE]
        # The empty lemma comes last: its lane assumes nothing.
        lemmas = [*(_distinct(proof[line - 1].clause) for line in batch), ()]
        unproved, forced = _propagate(known, forced, lemmas, has_stopped)
        if not unproved:
            return refuted
        for lane, line in enumerate(batch):
            if unproved >> lane & 1:
                raise CertificateError(
                    f"line {line} of the proof does not follow by unit propagation"
                )
            # A deletion only saves time, so it can wait until here.
            known.subtract(_distinct(clause) for clause, _ in proof[done : line - 1])
            known[lemmas[lane]], done = max(known[lemmas[lane]], 0) + 1, line
        known = +known
    raise CertificateError("the proof ends without a contradiction")


def _distinct(clause: Clause) -> Clause:
    if 0 in clause:
        raise CertificateError("0 is not a literal")
    return tuple(sorted(set(clause)))


def _propagate(
    known: Iterable[Clause],
    forced: list[int],
    lemmas: list[Clause],
    has_stopped: Callable[[], bool],
) -> tuple[int, list[int]]:
    """The lanes that reach no conflict, and the literals that are false in the last lane."""
    unproved = (1 << len(lemmas)) - 1
    false = defaultdict(int, dict.fromkeys(forced, unproved))
    usable = [(clause, unproved) for clause in known]
    for lane, lemma in enumerate(lemmas):
        # A lemma is a clause in the lanes after its own.
        usable.append((lemma, -(2 << lane)))
        for literal in lemma:
            false[literal] |= 1 << lane
    for literal, lanes in list(false.items()):
        unproved &= ~(lanes & false[-literal])
    holders = defaultdict(list)
    for number, (clause, _) in enumerate(usable):
        for literal in clause:
            holders[literal].append(number)
    waiting = set(range(len(usable)))
    while waiting and unproved:
        if has_stopped():
            raise UndecidedError("the check of the proof was stopped")
        changed = set()
        for number in sorted(waiting):
            clause, lanes = usable[number]
            # The lanes in which none of the literals so far, and at most one, is not false.
            none = one = lanes & unproved
            for literal in clause:
                if not (one := one & (lanes := false[literal]) | none):
                    break
                none &= lanes
            else:
                unproved ^= none
                for literal in clause:
                    units = one & false[literal] ^ one
                    if units and (grown := units | false[-literal]) != false[-literal]:
                        false[-literal] = grown
                        changed.add(-literal)
        waiting = set().union(*(holders[literal] for literal in changed))
    return unproved, [literal for literal, lanes in false.items() if lanes >> (len(lemmas) - 1)]
