"""Ways to make a model separated while keeping it hard: augmentation, and the prefix."""

from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from itertools import combinations_with_replacement
from math import comb, prod

import numpy as np

from verilmdp.io.models.formats import as_model
from verilmdp.io.tables.grids import Source
from verilmdp.model.assembly import ChoiceMap, Rules, assemble
from verilmdp.model.distributions import Choice, Distribution
from verilmdp.model.errors import InputError
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import ZERO, Number, common_denominator
from verilmdp.model.options import Criterion, Options
from verilmdp.papers.constructions.building import (
    distribution,
    exact,
    require_between,
    require_room,
)
from verilmdp.papers.constructions.codes import sign_codes
from verilmdp.papers.constructions.families import Family
from verilmdp.runtime.seeds import Seed, as_seed


def augment(model: LMDP | Source, family: Family) -> LMDP:
    """Split context m by mixture m, and let each state show a symbol drawn by the member.

    This is Definition D.10. State s with symbol o is labelled "s/o".
    """
    model = as_model(model)
    if len(family.mixtures) < len(model.contexts):
        raise InputError(
            f"{len(model.contexts)} contexts need as many mixtures, found {len(family.mixtures)}"
        )
    symbols = family.symbols
    parts = [
        (context, member, weight)
        for context, mixture in enumerate(family.mixtures[: len(model.contexts)])
        for member, weight in mixture.items()
    ]
    require_room(
        sum(len(choice[m].weights) for m, _, _ in parts for choice in model.choices) * symbols
    )
    emissions = [
        common_denominator([p.as_integer_ratio() for p in family.members[i]])[0]
        for _, i, _ in parts
    ]

    @cache
    def emitting(inner: Distribution, part: int) -> Distribution:
        return Distribution.of(
            (to * symbols + symbol, reward, weight * share)
            for to, reward, weight in zip(*inner, strict=True)
            for symbol, share in enumerate(emissions[part])
        )

    def transformed(choice: Choice) -> Choice:
        return tuple(emitting(choice[m], part) for part, (m, _, _) in enumerate(parts))

    rules, by_step = _mapped_rules(
        model, transformed, lambda s: range(s * symbols, (s + 1) * symbols)
    )
    criterion = model.criterion
    return assemble(
        Labels(
            "state", (f"{state}/{symbol}" for state in model.states for symbol in range(symbols))
        ),
        model.actions,
        Labels("context", (f"{model.contexts[m]}/{member}" for m, member, _ in parts)),
        weights=[model.weights[m] * weight for m, _, weight in parts],
        initial=[
            {
                s * symbols + o: p * q
                for s, p in model.initial[m].items()
                for o, q in enumerate(family.members[i])
            }
            for m, i, _ in parts
        ],
        terminal=[
            {
                s * symbols + o: value
                for s, value in model.terminal[m].items()
                for o in range(symbols)
            }
            for m, _, _ in parts
        ],
        rules=Rules.of(rules, by_step),
        settings=_settings(criterion, criterion.horizon),
    )


def with_prefix(model: LMDP | Source, steps: int, delta: Number, seed: Seed = 0) -> LMDP:
    """Put so many steps of noisy counting before a model, as in Appendix D.5.

    The counts separate the contexts by `delta`. Then the model is entered with a probability that
    makes entering say nothing about the context; otherwise the context is shown and nothing is
    paid.
    """
    model = as_model(model)
    seed = as_seed(seed)
    require_between("the number of steps", steps, 1, 1000)
    tilt = 4 * exact("delta", delta)
    if not 0 < tilt < 1:
        raise InputError(f"delta must be above 0 and below 1/4, found {delta}")
    criterion, contexts = model.criterion, range(len(model.contexts))
    if criterion.horizon is None:
        raise InputError("a prefix needs a model with a finite horizon")
    codes = sign_codes(len(contexts), seed, zero_sum=True)
    length, inner = len(codes[0]), len(model.states)
    require_room(comb(length + steps - 1, length) * (length + inner) * len(contexts))
    counts = [
        c for size in range(steps) for c in combinations_with_replacement(range(length), size)
    ]
    position = {count: inner + len(contexts) + number for number, count in enumerate(counts)}

    def counting(count: tuple[int, ...]) -> Choice:
        if len(count) < steps - 1:
            after = [position[tuple(sorted((*count, place)))] for place in range(length)]
            return tuple(
                distribution({(to, ZERO): 1 + tilt * x for to, x in zip(after, code, strict=True)})
                for code in codes
            )
        odds = [
            prod((1 + tilt * code[place] for place in count), start=Fraction(1)) for code in codes
        ]
        entering = [min(odds) / (2 * odd) for odd in odds]
        return tuple(
            distribution(
                {(s, ZERO): enters * p for s, p in model.initial[m].items()}
                | {(inner + m, ZERO): 1 - enters}
            )
            for m, enters in enumerate(entering)
        )

    added = {position[count]: counting(count) for count in counts}
    added |= dict.fromkeys(
        (inner + m for m in contexts), tuple(distribution({(inner + m, ZERO): 1}) for m in contexts)
    )
    rules, by_step = _mapped_rules(model, lambda choice: choice, lambda state: [state])
    names = (" ".join(str(Counter(count)[place]) for place in range(length)) for count in counts)
    return assemble(
        Labels(
            "state",
            [
                *model.states,
                *(f"shown {m}" for m in model.contexts),
                *(f"counts {n}" for n in names),
            ],
        ),
        model.actions,
        model.contexts,
        weights=model.weights,
        initial=[{position[()]: Fraction(1)}] * len(contexts),
        terminal=model.terminal,
        rules=Rules.of(
            {
                **rules,
                **{
                    (s, a): choice for s, choice in added.items() for a in range(len(model.actions))
                },
            },
            {step + steps: each for step, each in by_step.items()},
        ),
        settings=_settings(criterion, criterion.horizon + steps),
    )


def _mapped_rules(
    model: LMDP, transform: Callable[[Choice], Choice], copies: Callable[[int], Sequence[int]]
) -> tuple[ChoiceMap, dict[int, ChoiceMap]]:
    """The model's general rules and those of single steps, transformed, for each state's copies."""
    choices = [transform(choice) for choice in model.choices]
    usual = model.menu[model.schedule[-1 if model.criterion.horizon is None else 0]]
    usual = np.where((model.menu == UNAVAILABLE).any(axis=0), UNAVAILABLE, usual)

    def rules(choice_at: np.ndarray) -> ChoiceMap:
        pairs = np.argwhere(choice_at != UNAVAILABLE).tolist()
        return {(copy, a): choices[choice_at[s, a]] for s, a in pairs for copy in copies(s)}

    by_stage = [
        rules(np.where(choice_at == usual, UNAVAILABLE, choice_at)) for choice_at in model.menu
    ]
    steps = enumerate(model.schedule.tolist(), 1)
    return rules(usual), {step: by_stage[stage] for step, stage in steps if by_stage[stage]}


def _settings(criterion: Criterion, horizon: int | None) -> Options:
    criterion.require_horizon_or_discount("this construction")
    return Options(horizon, criterion.discount, criterion.rewards, minimize=criterion.minimize)
