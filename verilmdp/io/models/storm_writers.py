"""Write a model as a POMDP for model checkers: in the PRISM language, or in Storm's DRN.

Both have one first state, from which the context and the start are drawn. Neither has a discount,
so each step ends the episode with probability 1 - discount. The optimum is that of PROPERTY,
less what was added to make the rewards of a PRISM file non-negative.
"""

import json
from decimal import Context, Decimal
from itertools import pairwise
from math import fsum
from typing import NamedTuple

import numpy as np

from verilmdp.io.models.storm_models import MINIMIZE, OFFSET, UNTIL
from verilmdp.io.models.unfolding import CREDIT, Acts, Export, Unfolding, names
from verilmdp.io.text import Texts, by_row, decimal, decimals, joined, texts
from verilmdp.model import limits
from verilmdp.model.indexing import (
    Flags,
    Floats,
    Indices,
    distinct,
    looked_up,
    numbering,
    offsets,
    run_starts,
)
from verilmdp.model.lmdp import LMDP

PROPERTY = 'Rmax=? [F "done"]'
_WIDE = Context(400)


def _exactly_one(first: Indices, probabilities: Floats) -> Texts:
    """Decimals that sum to exactly 1, as Storm's exact mode needs. The largest takes the slack."""
    values, position = distinct(probabilities)
    rounded = [Decimal(f"{probability:.14e}") for probability in values.tolist()]
    places = 15 - rounded[0].adjusted()
    units = np.array([int(each.scaleb(places, _WIDE)) for each in rounded], object)
    slack = 10**places - np.add.reduceat(units[position], first[:-1])
    rows, sizes = np.flatnonzero(slack), np.diff(first)
    is_largest = probabilities == np.maximum.reduceat(probabilities, first[:-1]).repeat(sizes)
    largest = np.maximum.reduceat(is_largest * np.arange(len(probabilities)), first[:-1])[rows]
    number = numbering()
    changed = looked_up(units[position[largest]] + slack[rows], number)
    position[largest] = len(units) + changed
    spelled = (Decimal(each).scaleb(-places, _WIDE).normalize(_WIDE) for each in (*units, *number))
    return texts(format(each, "f") for each in spelled)[position]


class _Arrows(NamedTuple):
    """Row i has what can follow act i. The end is the sight -1."""

    first: Indices
    act: Indices
    layer: Indices
    sight: Indices
    probability: Texts


def _arrows(flat: Unfolding, acts: Acts) -> _Arrows:
    act, layer, sight, probability = flat.moves(acts)
    discount, is_end = flat.model.criterion.discount, layer == flat.layers
    stops = np.flatnonzero(flat.after(acts.layer) < flat.layers)
    probability = np.append(
        np.where(is_end, 1, probability * float(discount)), np.full(len(stops), float(1 - discount))
    )
    act, layer = np.append(act, stops), np.append(layer, np.full(len(stops), flat.layers))
    sight = np.append(np.where(is_end, -1, sight), np.full(len(stops), -1))
    kept = np.flatnonzero(probability)
    kept = kept[act[kept].argsort(kind="stable")]
    first = offsets(np.bincount(act[kept]))
    return _Arrows(
        first, act[kept], layer[kept], sight[kept], _exactly_one(first, probability[kept])
    )


def _starts(flat: Unfolding) -> tuple[Indices, Indices, Texts]:
    """Each sight and context that can come first, with its probability."""
    edges = flat.model.edges
    probabilities = (edges.weights[:, None] * edges.initial[:, edges.opening]).T[
        order := flat.opening.argsort()
    ]
    start, context = np.nonzero(probabilities)
    return (
        flat.opening[order][start],
        context,
        _exactly_one(offsets([len(start)]), probabilities[start, context]),
    )


def _notes(flat: Unfolding, offset: float = 0) -> list[str]:
    less = f" - {decimal(offset)}" * bool(offset)
    criterion, asked = flat.model.criterion, PROPERTY
    if criterion.is_undiscounted_total:
        asked = f'Rmax=? [F "{UNTIL}"]' if criterion.must_end else "Rmax=? [C]"
    asked = asked.replace("Rmax", "Rmin") if criterion.minimize else asked
    notes = [f"the optimum is {asked}{less}", *flat.notes()]
    if flat.model.criterion.discount < 1:
        notes.append("each step ends the episode with probability 1 - discount")
    if bonus := _bonus(flat)[0]:
        back = "the property" if offset else "the first action"
        notes.append(f"each step pays {bonus:.7g} more, and {back} takes that back")
    return notes


def _bonus(flat: Unfolding) -> tuple[float, float]:
    """What each step gets added, and what that adds to the value of every policy.

    PRISM refuses negative rewards, and Storm's default method errs where a cycle has one.
    """
    bonus, discount = max(-flat.least_reward, 0.0), flat.model.criterion.discount
    if flat.model.criterion.is_undiscounted_total:
        return 0, 0
    if flat.is_infinite:
        return bonus, bonus / float(1 - discount)
    return bonus, bonus * fsum(float(discount) ** layer for layer in range(flat.layers))


def _is_end(flat: Unfolding) -> Flags:
    """[sight] for a model with a goal."""
    is_end: Flags = flat.state == len(flat.model.states) - 1
    return is_end


def _actions(model: LMDP) -> list[str]:
    """The prefix keeps them apart from keywords."""
    return names((f"do_{action}" for action in model.actions), r"[^A-Za-z0-9_]")


def _comments(notes: list[str]) -> list[str]:
    return [f"// {line}" for line in (CREDIT, *notes)]


def model_as_drn(model: LMDP) -> Export:
    flat, contexts = Unfolding(model), len(model.contexts)
    labels, acts, (bonus, offset) = flat.describe(*flat.cells), flat.acts(*flat.cells), _bonus(flat)
    done, arrows = 1 + len(labels) * contexts, _arrows(flat, acts)
    targets = texts(f"\n\t\t{state} : " for state in range(done + 1))
    sight, context, probabilities = _starts(flat)
    begin = joined(targets[1 + flat.cell(0, sight) * contexts + context], probabilities)

    states = texts(f"\nstate {1 + at} {{{1 + at // contexts}}}" for at in range(done - 1))
    if model.criterion.must_end:
        states[_is_end(flat)[flat.cells[1]].repeat(contexts)] += f" {UNTIL}"
    comments = texts(f"\n// {json.dumps(label)}, in each context in turn" for label in labels)
    states[::contexts] = comments + states[::contexts]
    actions = texts(f"\n\taction {name} " for name in _actions(model))
    heads = actions[acts.action] + decimals(flat.rewards(acts) + bonus, "[{}]")
    first_acts = run_starts(acts.cell * contexts + acts.context)[:-1]
    heads[first_acts] = states + heads[first_acts]
    before = np.full(len(arrows.act), "", object)
    before[arrows.first[:-1]] = heads
    to = 1 + flat.cell(arrows.layer, arrows.sight) * contexts + acts.context[arrows.act]
    body = joined(before, targets[np.where(arrows.sight < 0, done, to)], arrows.probability)
    lines = [
        f"state 0 {{0}} init{f' {MINIMIZE}' * model.criterion.minimize}"
        f"\n\taction begin [{decimal(0 - offset)}]{begin}{body}",
        f"state {done} {{{1 + len(labels)}}} done\n\taction stay [0]{targets[done]}1",
    ]
    notes = _notes(flat)
    head = ["@type: POMDP", "@parameters", "", "@reward_models", "total"]
    head += ["@nr_states", str(done + 1), "@nr_choices", str(len(heads) + 2), "@model"]
    return Export("\n".join([*_comments(notes), *head, *lines, ""]), notes)


def model_as_prism(model: LMDP) -> Export:
    flat, actions = Unfolding(model), texts(f"  [{name}] " for name in _actions(model))
    done, (bonus, offset), sights = flat.layers + 1, _bonus(flat), len(flat.state)
    notes, draws = _notes(flat, offset), zip(*_starts(flat), strict=True)
    begin = " + ".join(f"{p}:(step'=1)&(seen'={x})&(context'={m})" for x, m, p in draws)
    # Steps in a row that share their rules share their commands; the last is on its own.
    runs = run_starts(np.append(model.schedule[:-1], -1))
    limits.require_size("outcomes to write", (len(runs) - 1) * sights, limits.SPELLED_OUT)
    run, sight = np.indices((len(runs) - 1, sights)).reshape(2, -1)
    steps = texts(f"step>={first + 1} & step<={last} & seen=" for first, last in pairwise(runs))
    places = steps[run] + texts(map(str, range(sights)))[sight]
    acts, contexts = (
        flat.acts(runs[run], sight),
        texts(f" & context={m}" for m in range(len(model.contexts))),
    )
    guards, arrows = (
        actions[acts.action] + places[acts.cell] + contexts[acts.context],
        _arrows(flat, acts),
    )
    end = f":(step'={done})&(seen'=0)&(context'=0)"
    updates = np.array(
        [
            [*(f":{tick}(seen'={x})" for x in range(sights)), end]
            for tick in ("(step'=step+1)&", "")
        ],
        object,
    )
    update = updates[(acts.layer + 1 == flat.layers).astype(int)[arrows.act], arrows.sight]
    commands = joined(
        guards, " -> ", by_row(arrows.first, " + ", arrows.probability, update), ";\n"
    )
    paid = flat.rewards(acts) + bonus
    rewards = joined(guards[paid != 0], decimals(paid[paid != 0], " : {};\n"))
    lines = [
        *_comments(notes),
        *(f"// seen={at}: {json.dumps(name)}" for at, name in enumerate(flat.describe())),
        *(f"// context={at}: {json.dumps(label)}" for at, label in enumerate(model.contexts)),
        "pomdp",
        "observables step, seen endobservables",
        *[f"const double {OFFSET} = {decimal(offset)};"] * bool(offset),
        "module latent",
        f"  step : [0..{done}] init 0;",
        f"  seen : [0..{max(sights - 1, 1)}] init 0;",
        f"  context : [0..{max(len(model.contexts) - 1, 1)}] init 0;",
        f"  [begin] step=0 -> {begin};",
        f"{commands}  [stay] step={done} -> true;",
        "endmodule",
        'rewards "total"',
        f"  [begin] true : 0;\n{rewards}endrewards",
        f'label "done" = step={done};',
        *[f'label "{MINIMIZE}" = true;'] * model.criterion.minimize,
    ]
    if model.criterion.must_end:
        lines.append(f'label "{UNTIL}" = step>0 & seen={_is_end(flat).argmax()};')
    return Export("\n".join([*lines, ""]), notes)
