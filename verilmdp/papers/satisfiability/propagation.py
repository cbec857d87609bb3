"""Unit propagation with two watched literals, which records the clauses that each lemma needs.

A literal is 2 * variable, plus 1 if it is negated. What holds with no assumption becomes a lemma of
its own, so that later lemmas need one hint for it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.indexing import Flags, Indices
from verilmdp.runtime.compilation import entry, inlined, kernel

NONE = -1
# Positions in `counts`.
ASSIGNED, PROPAGATED, LEMMAS, HINTS, STEPS = range(5)
GOES_ON, REFUTED, FAILED = range(3)
WATCH = np.dtype([("next", np.int32), ("blocker", np.int32)])
"""If its blocker is true, the clause is satisfied."""


class Tables(NamedTuple):
    first: Indices  # [clause]
    literals: NDArray[np.int32]  # the first two of a clause are watched
    number: Indices  # [clause] in the new proof
    is_deleted: Flags  # [clause]
    watches: NDArray[Any]  # [2 * clause + 0 or 1] linked lists
    is_true: Flags  # [literal]
    reason: Indices  # [variable] a clause, or NONE if it is assumed
    unit: Indices  # [variable] the number of its unit clause, if it holds with no assumption
    is_needed: Flags  # [variable]
    trail: Indices
    lemmas: Indices  # [lemma] a clause, or -1 - literal for a unit
    first_hint: Indices
    hints: NDArray[np.int32]
    counts: Indices


@inlined
def _assign(tables: Tables, literal: int, reason: int) -> None:
    tables.is_true[literal], tables.reason[literal >> 1] = True, reason
    tables.trail[tables.counts[ASSIGNED]] = literal
    tables.counts[ASSIGNED] += 1


@kernel
def _propagate(tables: Tables) -> int:
    """Returns a clause in conflict, or NONE."""
    literals, is_true, counts, watches = (
        tables.literals,
        tables.is_true,
        tables.counts,
        tables.watches,
    )
    while counts[PROPAGATED] < counts[ASSIGNED]:
        false = tables.trail[counts[PROPAGATED]] ^ 1
        counts[PROPAGATED] += 1
        # Each literal's list begins at a watch of its own, after those of the clauses.
        before = np.uint64(2 * len(tables.number) + false)
        while watches[before]["next"] != NONE:
            watch = np.uint64(watches[before]["next"])
            if is_true[np.uint64(watches[watch]["blocker"])]:
                before = watch
                continue
            clause, side = np.int64(watch) >> 1, np.int64(watch) & 1
            if tables.is_deleted[clause]:
                watches[before]["next"] = watches[watch]["next"]
                continue
            begin, end = tables.first[clause], tables.first[clause + 1]
            other = watches[watch]["blocker"] = literals[begin + 1 - side]
            at = np.uint64(end if is_true[other] else begin + 2)
            while at < np.uint64(end) and is_true[np.uint64(literals[at] ^ 1)]:
                at += np.uint64(1)
            if at < np.uint64(end):
                head = watches[2 * len(tables.number) + literals[at]]
                literals[begin + side], literals[at] = literals[at], false
                watches[before]["next"] = watches[watch]["next"]
                watches[watch]["next"], head["next"] = head["next"], watch
                continue
            before = watch
            if is_true[other ^ 1]:
                return clause  # type: ignore[return-value]
            if not is_true[other]:
                _assign(tables, other, clause)  # type: ignore[arg-type]
    return NONE


@inlined
def _hint(tables: Tables, number: int) -> None:
    tables.hints[tables.counts[HINTS]] = number
    tables.counts[HINTS] += 1


@kernel
def _need(tables: Tables, clause: int, but: int) -> None:
    for at in range(tables.first[clause], tables.first[clause + 1]):
        tables.is_needed[tables.literals[at] >> 1] |= tables.literals[at] >> 1 != but


@kernel
def _add_lemma(tables: Tables, lemma: int, last: int, but: int, assumed: int, given: int) -> int:
    """Its hints end with the clause `last`. Assumptions begin at the position `assumed`."""
    counts, begin = tables.counts, tables.counts[HINTS]
    _hint(tables, tables.number[last])
    _need(tables, last, but)
    for at in range(counts[ASSIGNED] - 1, assumed - 1, -1):
        variable = tables.trail[at] >> 1
        if tables.is_needed[variable] and tables.reason[variable] != NONE:
            _hint(tables, -1 - tables.reason[variable])
            _need(tables, tables.reason[variable], variable)
        tables.is_needed[variable] = False
    # What is still needed holds with no assumption. The lemma's own literals need no hint.
    for at in range(tables.first[max(lemma, 0)], tables.first[lemma + 1] if lemma >= 0 else 0):
        tables.is_needed[tables.literals[at] >> 1] = False
    for place in range(begin, counts[HINTS]):
        clause = last if place == begin else -1 - tables.hints[place]
        tables.hints[place] = tables.number[clause]
        for at in range(tables.first[clause], tables.first[clause + 1]):
            variable = tables.literals[at] >> 1
            if tables.is_needed[variable]:
                tables.is_needed[variable] = False
                _hint(tables, tables.unit[variable])
    for place in range((counts[HINTS] - begin) // 2):
        early, late = begin + place, counts[HINTS] - 1 - place
        tables.hints[early], tables.hints[late] = tables.hints[late], tables.hints[early]
    tables.lemmas[counts[LEMMAS]] = lemma
    counts[LEMMAS] += 1
    tables.first_hint[counts[LEMMAS]] = counts[HINTS]
    return given + counts[LEMMAS] - 1  # type: ignore[no-any-return]


@kernel
def _derive(tables: Tables, clause: int, given: int) -> int:
    """Give the clause its number if it follows. One that is already true is never needed."""
    counts, conflict, level = tables.counts, NONE, tables.counts[ASSIGNED]
    for at in range(tables.first[clause], tables.first[clause + 1]):
        literal = tables.literals[at]
        if tables.is_true[literal]:
            tables.is_deleted[clause] = True
        elif not tables.is_true[literal ^ 1]:
            _assign(tables, literal ^ 1, NONE)
    if not tables.is_deleted[clause]:
        conflict = _propagate(tables)
    if conflict != NONE:
        tables.number[clause] = _add_lemma(tables, clause, conflict, NONE, level, given)
    for at in range(level, counts[ASSIGNED]):
        tables.is_true[tables.trail[at]] = False
    counts[ASSIGNED] = counts[PROPAGATED] = level
    return GOES_ON if tables.is_deleted[clause] or conflict != NONE else FAILED


@kernel
def _add_clause(tables: Tables, clause: int, given: int) -> int:
    begin, literals, free, level = tables.first[clause], tables.literals, 0, tables.counts[ASSIGNED]
    for at in range(begin, tables.first[clause + 1]):
        if free < 2 and not tables.is_true[literals[at] ^ 1]:
            literals[begin + free], literals[at], free = (
                literals[at],
                literals[begin + free],
                free + 1,
            )
    for watch in range(2 * clause, 2 * clause + 2 * (free == 2)):
        own, literal = tables.watches[watch], literals[begin + (watch & 1)]
        head = tables.watches[2 * len(tables.number) + literal]
        own["next"], own["blocker"], head["next"] = head["next"], literal, watch
    if free == 1 and not tables.is_true[literals[begin]]:
        _assign(tables, literals[begin], clause)
    conflict = _propagate(tables) if free else clause
    end = tables.counts[ASSIGNED]
    for at in range(level, end):
        variable = tables.trail[at] >> 1
        tables.unit[variable] = _add_lemma(
            tables, -1 - tables.trail[at], tables.reason[variable], variable, end, given
        )
    if conflict == NONE:
        return GOES_ON
    # The last clause is the empty one.
    _add_lemma(tables, len(tables.number) - 1, conflict, NONE, end, given)
    return REFUTED


@entry
def follow(tables: Tables, steps: Indices, given: int, until: int) -> int:
    """Each step adds a clause, or deletes the clause -1 - step. The first are the `given` ones."""
    counts = tables.counts
    while counts[STEPS] < until:
        # A step adds a lemma, and perhaps units, whose hints are fewer than all literals.
        if counts[HINTS] + len(tables.literals) + 4 * len(tables.unit) > len(tables.hints):
            return FAILED
        clause = steps[counts[STEPS]]
        counts[STEPS] += 1
        if clause < 0:
            tables.is_deleted[-1 - clause] = True
        elif clause >= given and _derive(tables, clause, given) == FAILED:
            return FAILED
        elif not tables.is_deleted[clause] and _add_clause(tables, clause, given) == REFUTED:
            return REFUTED
    return GOES_ON


@entry
def mark_needed(first_hint: Indices, hints: NDArray[np.int32], is_needed: Flags) -> None:
    """[clause of the new proof] whether the last lemma rests on it."""
    given, is_needed[-1] = len(is_needed) - len(first_hint) + 1, True
    for lemma in range(len(first_hint) - 2, -1, -1):
        for at in range(first_hint[lemma], first_hint[lemma + 1] * is_needed[given + lemma]):
            is_needed[hints[at]] = True
