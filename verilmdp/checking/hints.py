"""Check a refutation whose lemmas list the clauses that they follow from, as in LRAT.

Read a lemma, and then its hints. A variable gets its value where it first occurs: that literal is
false in the lemma, and true in a hint. A hint may have one such literal, the last hint none, and
all others must be false. That is unit propagation to a conflict, with nothing left to search for.
The format is that of Cruz-Filipe, Heule, Hunt, Kaufmann and Schneider-Kamp (2017), with no RAT.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from verilmdp.model.errors import CertificateError, InputError, UndecidedError
from verilmdp.model.formula import Clause, Hints
from verilmdp.model.indexing import (
    batches,
    distinct_rows,
    entries_of,
    offsets,
    owners,
    require_indices,
    require_offsets,
)

LITERALS_AT_ONCE = 1 << 17


def require_refutation(
    given: Sequence[Clause], lemmas: Sequence[Clause], hints: Hints, has_stopped: Callable[[], bool]
) -> None:
    """No clause may repeat a literal."""
    clauses = [*given, *lemmas]
    try:
        require_indices("hints", "clause", hints.clause, None, None)
        require_offsets("hints", "first", hints.first, len(lemmas), len(hints.clause))
        literals = np.fromiter(chain.from_iterable(clauses), np.int64)
    except (InputError, OverflowError) as error:
        raise CertificateError(str(error)) from None
    counts, own = np.diff(hints.first), np.arange(len(given), len(clauses))
    if not lemmas or lemmas[-1] or not counts.all():
        raise CertificateError("each lemma needs a hint, and the last must be the empty clause")
    if (hints.clause >= own.repeat(counts)).any():
        raise CertificateError("a hint must come before its lemma")
    first = offsets(list(map(len, clauses)))
    variable, is_positive = np.unique(abs(literals), return_inverse=True)[1], literals > 0
    # Each lemma with its hints: the clauses to read, and how many new literals each may have.
    read, begin = np.insert(hints.clause, hints.first[:-1], own), offsets(counts + 1)
    allowed, lemma_of = np.ones(len(read), np.int64), owners(begin)
    allowed[begin[1:] - 1], allowed[begin[:-1]] = 0, len(literals)
    sizes = np.add.reduceat(np.diff(first)[read], begin[:-1])
    for batch in batches(sizes, LITERALS_AT_ONCE):
        if has_stopped():
            raise UndecidedError("the check of the proof was stopped")
        span = slice(begin[batch.start], begin[batch.stop])
        clause, entry = entries_of(first, read[span])
        lemma = lemma_of[span][clause]
        example, position = distinct_rows(lemma - batch.start, variable[entry])
        is_new, is_assumed = np.zeros(len(entry), bool), (read[span] == own[lemma_of[span]])[clause]
        is_new[example] = True
        value = (is_positive[entry] ^ is_assumed)[example][position]
        is_true = (value == is_positive[entry]) & ~(is_new | is_assumed)
        has_too_many = np.bincount(clause[example], minlength=len(read[span])) > allowed[span]
        for wrong in np.append(lemma[is_true], lemma_of[span][has_too_many]):
            raise CertificateError(f"line {wrong + 1} of the proof does not follow from its hints")
