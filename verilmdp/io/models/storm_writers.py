"""Write a model as a POMDP for model checkers: in the PRISM language, or in Storm's DRN.

Both have one first state, from which the context and the start are drawn. Neither has a discount,
so each step ends the episode with chance 1 - discount. The optimum is that of PROPERTY,
less what was added to make the rewards of a PRISM file non-negative.
"""

import json
from collections.abc import Iterable
from decimal import Context, Decimal
from functools import cache, lru_cache, partial, reduce
from itertools import groupby
from math import fsum

from verilmdp.io.models.unfolding import CREDIT, Export, Unfolding, decimal, names
from verilmdp.model import limits
from verilmdp.model.lmdp import LMDP

PROPERTY = 'Rmax=? [F "done"]'


_WIDE = Context(400)


def _exactly_one[Outcome](moves: Iterable[tuple[Outcome, float]]) -> list[tuple[Outcome, str]]:
    """Decimals whose sum is exactly 1, as Storm's exact mode needs. The largest takes the slack."""
    chances = {outcome: _rounded(p) for outcome, p in moves if p}
    largest = max(chances, key=chances.__getitem__)
    chances[largest] = reduce(_WIDE.subtract, chances.values(), _WIDE.add(chances[largest], 1))
    return [(outcome, format(p, "f")) for outcome, p in chances.items()]


@lru_cache(maxsize=1 << 14)
def _rounded(chance: float) -> Decimal:
    return Decimal(f"{chance:.14e}").normalize(_WIDE)


def _notes(flat: Unfolding, offset: float = 0) -> list[str]:
    less = f" - {decimal(offset)}" * bool(offset)
    notes = [f"the optimum is {PROPERTY}{less}", *flat.notes()]
    if flat.model.criterion.discount < 1:
        notes.append("each step ends the episode with chance 1 - discount")
    if bonus := _bonus(flat)[0]:
        back = "the property" if offset else "the first action"
        notes.append(f"each step pays {bonus:.7g} more, and {back} takes that back")
    return notes


def _bonus(flat: Unfolding) -> tuple[float, float]:
    """What each step gets added, and what that adds to the value of every policy.

    PRISM refuses negative rewards, and Storm's default method errs where a cycle has one.
    """
    bonus, discount = max(-flat.least_reward, 0.0), flat.model.criterion.discount
    if flat.is_endless:
        return bonus, bonus / float(1 - discount)
    return bonus, bonus * fsum(float(discount) ** layer for layer in range(flat.layers))


def _actions(model: LMDP) -> list[str]:
    """The prefix keeps them apart from keywords."""
    return names((f"do_{action}" for action in model.actions), r"[^A-Za-z0-9_]")


def _starts(flat: Unfolding) -> list[tuple[tuple[int, int], str]]:
    """Each sight and context that can come first, with its probability."""
    model = flat.model
    return _exactly_one(
        ((flat.opening[state], context), float(model.weights[context] * chance))
        for context, start in enumerate(model.initial)
        for state, chance in sorted(start.items())
    )


def _moves(flat: Unfolding, ends: bool, context: int, choice: int) -> list[tuple[int | None, str]]:
    """Each sight that can follow, or None for the end, with its probability."""
    above, below = (0, 1) if ends else flat.model.criterion.discount.as_integer_ratio()
    moves = [(sight, p * (above / below)) for sight, p in flat.moves(context, choice)]
    return _exactly_one([*moves, (None, (below - above) / below)])


def _comments(notes: list[str]) -> list[str]:
    return [f"// {line}" for line in (CREDIT, *notes)]


def model_as_drn(model: LMDP) -> Export:
    flat, actions, contexts = Unfolding(model), _actions(model), len(model.contexts)
    number = {cell: at for at, cell in enumerate(flat.cells)}
    done, choices, moves_of = 1 + len(number) * contexts, 2, cache(partial(_moves, flat))

    def arrows(moves: list[tuple[int, str]]) -> list[str]:
        return [f"\t\t{state} : {p}" for state, p in sorted(moves)]

    bonus, offset = _bonus(flat)
    lines = ["state 0 {0} init", f"\taction begin [{decimal(0 - offset)}]"]
    lines += arrows([(1 + number[0, sight] * contexts + m, p) for (sight, m), p in _starts(flat)])
    for (layer, sight), cell in number.items():
        menu, after = flat.menu(layer, sight), flat.after(layer)
        choices += len(menu) * contexts
        lines.append(f"// {json.dumps(flat.describe(sight, layer))}, in each context in turn")
        for context in range(contexts):
            lines.append(f"state {1 + cell * contexts + context} {{{1 + cell}}}")
            for action, choice in menu.items():
                reward = decimal(flat.reward(layer, context, choice) + bonus)
                lines.append(f"\taction {actions[action]} [{reward}]")
                lines += arrows(
                    [
                        (done if to is None else 1 + number[after, to] * contexts + context, p)
                        for to, p in moves_of(after == flat.layers, context, choice)
                    ]
                )
    lines += [
        f"state {done} {{{1 + len(number)}}} done",
        "\taction stay [0]",
        *arrows([(done, "1")]),
    ]
    notes = _notes(flat)
    head = ["@type: POMDP", "@parameters", "", "@reward_models", "total"]
    head += ["@nr_states", str(done + 1), "@nr_choices", str(choices), "@model"]
    return Export("\n".join([*_comments(notes), *head, *lines, ""]), notes)


def model_as_prism(model: LMDP) -> Export:
    flat, actions = Unfolding(model), _actions(model)
    done, (bonus, offset) = flat.layers + 1, _bonus(flat)
    notes = _notes(flat, offset)
    end = f"(step'={done})&(seen'=0)&(context'=0)"
    draws = (f"{p}:(step'=1)&(seen'={x})&(context'={m})" for (x, m), p in _starts(flat))
    commands, rewards = (
        [f"  [begin] step=0 -> {' + '.join(draws)};"],
        ["  [begin] true : 0;"],
    )
    # Steps in a row that share their rules share their commands; the last is on its own.
    runs = groupby(range(flat.layers), lambda at: (model.schedule[at], at + 1 == flat.layers))
    size = 0
    for (_, is_last), run in runs:
        layers = list(run)
        steps = f"step>={layers[0] + 1} & step<={layers[-1] + 1}"
        tick = "" if is_last else "(step'=step+1)&"
        for sight in range(len(flat.sights)):
            for action, choice in flat.menu(layers[0], sight).items():
                for context in range(len(model.contexts)):
                    guard = f"  [{actions[action]}] {steps} & seen={sight} & context={context}"
                    updates = [
                        f"{p}:" + (end if to is None else f"{tick}(seen'={to})")
                        for to, p in _moves(flat, is_last and not flat.is_endless, context, choice)
                    ]
                    commands.append(f"{guard} -> {' + '.join(updates)};")
                    if reward := flat.reward(layers[0], context, choice) + bonus:
                        rewards.append(f"{guard} : {decimal(reward)};")
                    size += len(updates)
            limits.require_size("outcomes to write", size, limits.OUTCOMES)
    lines = [
        *_comments(notes),
        *(f"// seen={at}: {json.dumps(flat.describe(at))}" for at in range(len(flat.sights))),
        *(f"// context={at}: {json.dumps(label)}" for at, label in enumerate(model.contexts)),
        "pomdp",
        "observables step, seen endobservables",
        "module latent",
        f"  step : [0..{done}] init 0;",
        f"  seen : [0..{max(len(flat.sights) - 1, 1)}] init 0;",
        f"  context : [0..{max(len(model.contexts) - 1, 1)}] init 0;",
        *commands,
        f"  [stay] step={done} -> true;",
        "endmodule",
        'rewards "total"',
        *rewards,
        "endrewards",
        f'label "done" = step={done};',
    ]
    return Export("\n".join([*lines, ""]), notes)
