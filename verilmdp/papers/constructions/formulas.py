"""A formula as a latent MDP whose optimum is its largest share of satisfied clauses (Appendix F.2).

Each clause is a context. In state h the action sets the next `width` variables, and leads to the
absorbing state "sat" if that satisfies the clause. Being in "sat" at the last step pays 1.
"""

from fractions import Fraction

from verilmdp.io.dimacs import as_formula
from verilmdp.io.files import FilePath
from verilmdp.model.errors import InputError
from verilmdp.model.formula import Formula
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number
from verilmdp.model.policy import Policy
from verilmdp.papers.constructions.augmenting import augment
from verilmdp.papers.constructions.building import (
    Probability,
    exact,
    model_with_goal,
    require_between,
    require_room,
)
from verilmdp.papers.constructions.codes import sign_codes
from verilmdp.papers.constructions.families import Family, family_for, tilted
from verilmdp.runtime.seeds import Seed, as_seed

WIDEST = 20


def choosing_steps(formula: Formula, width: int) -> int:
    """Rounded up: rounding down would leave the last variables unset."""
    require_between("the width", width, 1, WIDEST)
    return max(1, -(-formula.variables // width))


def formula_model(formula: Formula | FilePath, width: int = 1, *, steps: int | None = None) -> LMDP:
    """An action's label has a digit for each variable that it sets, the lowest first."""
    formula = as_formula(formula)
    last = choosing_steps(formula, width) if steps is None else steps
    require_between("the number of clauses", len(formula.clauses), 1)
    require_room(len(formula.clauses) * (last + 1) << width)
    actions = [format(number, f"0{width}b") for number in range(1 << width)]
    by_step: list[dict[int, list[tuple[int, str]]]] = [{} for _ in formula.clauses]
    for wanted, clause in zip(by_step, formula.clauses, strict=True):
        for literal in clause:
            step, place = divmod(abs(literal) - 1, width)
            wanted.setdefault(step + 1, []).append((place, "1" if literal > 0 else "0"))

    def move(clause: int, state: int | str, action: int) -> dict[int | str, Probability]:
        if isinstance(state, str):
            return {"sat": 1}
        for at, digit in by_step[clause].get(state, ()):
            if actions[action][at] == digit:
                return {"sat": 1}
        return {min(state + 1, last): 1}

    states: list[int | str] = [*range(1, last + 1), "sat"]
    clauses = [f"clause {number}" for number in range(1, len(formula.clauses) + 1)]
    return model_with_goal(states, actions, clauses, last + 1, move, "sat")


def assignment_of(policy: Policy, formula: Formula, width: int = 1) -> tuple[int, ...]:
    """The variables that a policy for `formula_model` sets true while its clause is unsatisfied."""
    run, digits = policy.start(1), ""
    for state in range(2, choosing_steps(formula, width) + 1):
        digits += run.action
        try:
            run.observe(state)
        except InputError:
            # That action satisfies every clause, so the other variables do not matter.
            break
    else:
        digits += run.action
    return tuple(n for n, digit in enumerate(digits[: formula.variables], 1) if digit == "1")


def separated_formula_model(
    formula: Formula | FilePath, delta: Number, width: int = 1, seed: Seed = 0
) -> LMDP:
    """Each clause becomes two contexts, whose symbols lean in opposite directions by 4 delta."""
    formula = as_formula(formula)
    seed = as_seed(seed)
    tilt = 4 * exact("delta", delta)
    if not 0 < tilt <= 1:
        raise InputError(f"delta must be above 0 and at most 1/4, found {delta}")
    require_between("the number of clauses", len(formula.clauses), 1)
    codes = sign_codes(len(formula.clauses), seed)
    require_room(4 * len(codes) * len(codes[0]) * (choosing_steps(formula, width) + 2) << width)
    members = tuple(tilted([side * tilt * x for x in code]) for code in codes for side in (1, -1))
    halves = tuple(dict.fromkeys((2 * n, 2 * n + 1), Fraction(1, 2)) for n in range(len(codes)))
    return augment(formula_model(formula, width), Family(members, halves))


def unsatisfiable_bound(formula: Formula, delta: Number, width: int = 1) -> Fraction:
    """The most that the separated model of an unsatisfiable formula is worth (Proposition F.2)."""
    pairs = choosing_steps(formula, width) // 2
    return 1 - (1 - 16 * exact("delta", delta) ** 2) ** pairs / len(formula.clauses)


def formula_family(
    formula: Formula | FilePath, width: int = 1, delta: Number | None = None
) -> Family:
    """The family behind Theorem 5.5. With no `delta`, the most separated one that leaks nothing."""
    formula = as_formula(formula)
    degree = choosing_steps(formula, width) + 2
    if delta is not None:
        if not 0 < (least := exact("delta", delta)) <= 1:
            raise InputError(f"delta must be above 0 and at most 1, found {delta}")
        degree = min(degree, int(1 / least))
    require_between("the number of clauses", len(formula.clauses), 1)
    return family_for(len(formula.clauses), degree)


def formula_version(
    formula: Formula,
    width: int = 1,
    delta: Number | None = None,
    with_family: bool = False,
    seed: int = 0,
    for_file: bool = False,
) -> LMDP:
    """The plain model, the delta-separated one, or that of Theorem 5.5."""
    if with_family:
        family, states = formula_family(formula, width, delta), choosing_steps(formula, width) + 1
        # A file repeats each distribution for each symbol of a state.
        require_room(for_file * (len(family.members) * states * family.symbols**2 << width) // 2)
        return augment(formula_model(formula, width), family)
    if delta is None:
        return formula_model(formula, width)
    return separated_formula_model(formula, delta, width, seed)
