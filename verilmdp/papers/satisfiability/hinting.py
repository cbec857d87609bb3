"""Turn a solver's DRUP proof into one with hints, which has only the lemmas that it needs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from verilmdp.model.errors import UndecidedError
from verilmdp.model.formula import Clause, Formula, FormulaCertificate, Hints, Lemma
from verilmdp.model.indexing import Indices, entries_of, offsets
from verilmdp.papers.satisfiability import propagation
from verilmdp.papers.satisfiability.propagation import GOES_ON, HINTS, LEMMAS, NONE, REFUTED, Tables
from verilmdp.runtime.compilation import watched
from verilmdp.runtime.supervisor import Supervisor

STEPS_AT_ONCE = 5000
MOST_HINTS = 1 << 27


def with_hints(
    formula: Formula, proof: Sequence[Lemma], supervisor: Supervisor
) -> FormulaCertificate:
    """The proof as it is, if it needs too many hints or does not hold."""
    clauses, steps = _steps(formula, proof)
    with watched("the search for a proof's hints", supervisor.excuse):
        # A solver may use a clause just after it has deleted it.
        for attempt in (steps, steps[steps >= 0]):
            if found := _hinted(clauses, attempt, len(formula.clauses), supervisor):
                return found
    return FormulaCertificate((), tuple(proof))


def _steps(formula: Formula, proof: Sequence[Lemma]) -> tuple[list[Clause], Indices]:
    clauses, steps, copies = list[Clause](), [], defaultdict[Clause, list[int]](list)
    for literals, is_deletion in chain(map(Lemma, formula.clauses), proof, [Lemma(())]):
        clause = tuple(sorted(set(literals)))
        if not is_deletion:
            copies[clause].append(len(clauses))
            steps.append(len(clauses))
            clauses.append(clause)
        elif copies[clause]:
            steps.append(-1 - copies[clause].pop())
    return clauses, np.array(steps)


def _hinted(
    clauses: list[Clause], steps: Indices, given: int, supervisor: Supervisor
) -> FormulaCertificate | None:
    signed = np.fromiter(chain.from_iterable(clauses), np.int64)
    names, variable = np.unique(abs(signed), return_inverse=True)
    count, variables = len(clauses), len(names)
    tables = Tables(
        offsets(list(map(len, clauses))),
        (2 * variable + (signed < 0)).astype(np.int32),
        np.arange(count),
        np.zeros(count, bool),
        np.full(2 * (count + variables), NONE, propagation.WATCH),
        np.zeros(2 * variables, bool),
        np.empty(variables, np.int64),
        np.empty(variables, np.int64),
        np.zeros(variables, bool),
        np.empty(variables, np.int64),
        np.empty(count + variables + 1, np.int64),
        np.zeros(count + variables + 2, np.int64),
        # Room that is not touched takes no memory.
        np.empty(
            min(MOST_HINTS, (count + 4) * (variables + 4)) + len(signed) + 4 * variables, np.int32
        ),
        np.zeros(5, np.int64),
    )
    status = GOES_ON
    for begin in range(0, len(steps), STEPS_AT_ONCE):
        if supervisor.has_stopped():
            raise UndecidedError("the search for the proof's hints was stopped")
        if status == GOES_ON:
            status = propagation.follow(
                tables, steps, given, min(begin + STEPS_AT_ONCE, len(steps))
            )
    if status != REFUTED:
        return None
    first, hints = (
        tables.first_hint[: tables.counts[LEMMAS] + 1],
        tables.hints[: tables.counts[HINTS]],
    )
    is_needed = np.arange(given + len(first) - 1) < given
    propagation.mark_needed(first, hints, is_needed)
    kept = np.flatnonzero(is_needed[given:])
    lemmas = (
        clauses[at] if at >= 0 else (int(names[~at >> 1]) * (-1 if ~at & 1 else 1),)
        for at in tables.lemmas[kept].tolist()
    )
    renumbered = (is_needed.cumsum() - 1)[hints[entries_of(first, kept)[1]]]
    return FormulaCertificate(
        (), tuple(map(Lemma, lemmas)), Hints(offsets(np.diff(first)[kept]), renumbered)
    )
