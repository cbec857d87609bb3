"""Depth-first search on the grid: each step fixes one item-outcome's probability in every context.

Probabilities and weights are integers held in floats. A test is a moment, due at the step that
completes it. The search can be paused after any model, or when its work runs out.
"""

import math
from typing import NamedTuple

from verilmdp.model.indexing import Floats, Indices
from verilmdp.runtime.compilation import entry, inlined, pasted

EXHAUSTED, FOUND, PAUSED, FULL = range(4)
# Entries of `state`.
WEIGHTS, STEP, DEEPEST, POOLED, WORK = range(5)
# Columns of `steps`. A step's tests are those of its item-outcome alone, then the others.
FIRST_TEST, FIRST_JOINT, ITEM, IS_LAST, DOMAIN, DOMAIN_END, NEXT, NEXT_END = range(8)
UNBUILT = -1


class Space(NamedTuple):
    grid: float
    steps: Indices
    tests: Indices
    """[test, place] the steps of its item-outcomes, in falling order and filled up with -1."""
    ends: Floats
    state: Indices
    probabilities: Floats
    """[step, context]; then a row each for the weights, a test's factors and the room left."""
    pool: Floats
    """[context, vector] the domains of the steps; the last row is for sums."""
    stack: Indices
    """The vectors that each step has yet to try, at the same places as its domain."""


@entry
def advance(
    grid: float,
    steps: Indices,
    tests: Indices,
    ends: Floats,
    state: Indices,
    probabilities: Floats,
    pool: Floats,
    stack: Indices,
    weights: Floats,
) -> int:
    space = Space(grid, steps, tests, ends, state, probabilities, pool, stack)
    length, contexts = len(steps) - 1, weights.shape[1]
    while state[WORK] > 0:
        step = state[STEP]
        if step < 0:
            state[WEIGHTS] += 1
            if state[WEIGHTS] == len(weights):
                return EXHAUSTED
            for context in range(contexts):
                probabilities[length, context] = weights[state[WEIGHTS], context]
            for at in range(length):
                steps[at, DOMAIN] = UNBUILT
            state[POOLED] = 0
        elif steps[step, NEXT] == steps[step, NEXT_END]:
            state[STEP] -= 1
            continue
        else:
            steps[step, NEXT] += 1
            if not steps[step, IS_LAST]:
                for context in range(contexts):
                    probabilities[step, context] = pool[context, stack[steps[step, NEXT] - 1]]
            if not _is_in_order(space, step):
                continue
            if step == length - 1:
                return FOUND
        state[STEP], state[DEEPEST] = step + 1, max(state[DEEPEST], step + 1)
        if not _enter(space, step + 1):
            return FULL
    return PAUSED


@pasted
def _is_in_order(space: Space, step: int) -> bool:
    probabilities, weights = space.probabilities, len(space.steps) - 1
    for m in range(probabilities.shape[1] - 1):
        if (
            probabilities[weights, m] == probabilities[weights, m + 1]
            and probabilities[step, m] < probabilities[step, m + 1]
        ):
            earlier = 0
            while earlier < step and probabilities[earlier, m] == probabilities[earlier, m + 1]:
                earlier += 1
            if earlier == step:
                return False
    return True


@inlined
def _holds(space: Space, test: int) -> bool:
    total = 0.0
    for context in range(space.probabilities.shape[1]):
        term = space.probabilities[len(space.steps) - 1, context]
        for place in range(space.tests.shape[1]):
            if space.tests[test, place] >= 0:
                term *= space.probabilities[space.tests[test, place], context]
        total += term
    return bool(space.ends[test, 0] <= total <= space.ends[test, 1])


@pasted
def _enter(space: Space, step: int) -> bool:
    """List the vectors that pass the step's tests. False if the pool is too small."""
    steps, probabilities, contexts = space.steps, space.probabilities, space.probabilities.shape[1]
    room, shares_item = len(steps) + 1, False
    for context in range(contexts):
        probabilities[room, context] = space.grid
    for earlier in range(step):
        if steps[earlier, ITEM] == steps[step, ITEM]:
            shares_item = True
            for context in range(contexts):
                probabilities[room, context] -= probabilities[earlier, context]
    space.state[WORK] -= 40
    if steps[step, IS_LAST]:
        for context in range(contexts):
            probabilities[step, context] = probabilities[room, context]
        test = steps[step, FIRST_TEST]
        while test < steps[step + 1, FIRST_TEST] and _holds(space, test):
            test += 1
        steps[step, NEXT], steps[step, NEXT_END] = 0, test == steps[step + 1, FIRST_TEST]
        return True
    if steps[step, DOMAIN] == UNBUILT and not _build_domain(space, step):
        return False
    first, end = steps[step, DOMAIN], _filter(space, step)
    if shares_item:
        kept = first
        for at in range(first, end):
            fits = True
            for context in range(contexts):
                fits &= space.pool[context, space.stack[at]] <= probabilities[room, context]
            space.stack[kept] = space.stack[at]
            kept += fits
        end = kept
    steps[step, NEXT], steps[step, NEXT_END] = first, end
    return True


@pasted
def _build_domain(space: Space, step: int) -> bool:
    """Count through all contexts' probabilities but the first, which the mean confines."""
    steps, probabilities, pool = space.steps, space.probabilities, space.pool
    contexts, weights, count = probabilities.shape[1], len(steps) - 1, space.state[POOLED]
    first, joint = steps[step, FIRST_TEST], steps[step, FIRST_JOINT]
    has_mean = first < joint and (space.tests.shape[1] == 1 or space.tests[first, 1] < 0)
    has_mean = has_mean and probabilities[weights, 0] > 0
    for context in range(contexts):
        probabilities[step, context] = 0
    others, context = 0.0, 0
    while context < contexts:
        low, high = 0.0, space.grid
        if has_mean:
            low = max(
                low, math.ceil((space.ends[first, 0] - others) / probabilities[weights, 0] - 1e-9)
            )
            high = min(high, (space.ends[first, 1] - others) / probabilities[weights, 0] + 1e-9)
        while low <= high:
            probabilities[step, 0], test = low, first
            while test < joint and _holds(space, test):
                test += 1
            if test == joint:
                if count == pool.shape[1]:
                    return False
                for m in range(contexts):
                    pool[m, count] = probabilities[step, m]
                count += 1
            low += 1
        space.state[WORK] -= 10
        context = 1
        while context < contexts and probabilities[step, context] == space.grid:
            others -= space.grid * probabilities[weights, context]
            probabilities[step, context] = 0
            context += 1
        if context < contexts:
            probabilities[step, context] += 1
            others += probabilities[weights, context]
    steps[step, DOMAIN], steps[step, DOMAIN_END] = space.state[POOLED], count
    space.state[POOLED] = count
    return True


@pasted
def _filter(space: Space, step: int) -> int:
    """Put the domain's vectors that pass the joint tests on the stack. Returns where they end."""
    steps, probabilities, pool, stack = space.steps, space.probabilities, space.pool, space.stack
    contexts, factors = probabilities.shape[1], len(steps)
    first, end = steps[step, DOMAIN], steps[step, DOMAIN_END]
    is_listed = False
    for test in range(steps[step, FIRST_JOINT], steps[step + 1, FIRST_TEST]):
        power = 1
        while space.tests[test, power] == step:
            power += 1
        for context in range(contexts):
            factor = probabilities[factors - 1, context]
            for place in range(power, space.tests.shape[1]):
                if space.tests[test, place] >= 0:
                    factor *= probabilities[space.tests[test, place], context]
            probabilities[factors, context] = factor
        low, high, kept = space.ends[test, 0], space.ends[test, 1], first
        if power == 1 and not is_listed:
            # Slices from 0 let the compiler drop its test for negative indices, and vectorise.
            sums = pool[contexts, first:end]
            for context in range(contexts):
                values, factor = pool[context, first:end], probabilities[factors, context]
                for at in range(len(sums)):
                    sums[at] = factor * values[at] + (sums[at] if context else 0.0)
            for at in range(len(sums)):
                stack[kept] = first + at
                kept += (low <= sums[at]) & (sums[at] <= high)
            space.state[WORK] -= end - first
        else:
            for at in range(first, end):
                vector, total = stack[at] if is_listed else at, 0.0
                for context in range(contexts):
                    term = probabilities[factors, context]
                    for _ in range(power):
                        term *= pool[context, vector]
                    total += term
                stack[kept] = vector
                kept += (low <= total) & (total <= high)
            space.state[WORK] -= 4 * (end - first)
        end, is_listed = kept, True
        if end == first:
            break
    if not is_listed:
        for at in range(first, end):
            stack[at] = at
    return int(end)
