"""Read a POMDPX file. Hidden variables that never change are the context.

The other state variables make up the state. An observation variable that can take more than one
value joins the state too, as the agent sees it in the same way. If hidden variables change, the
file is read as a POMDP with flat states, in which `factoring` looks for a fixed hidden part.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from verilmdp.io.files import FilePath, read_bytes
from verilmdp.io.models.entries import Step, combined_exactly, step_of
from verilmdp.io.models.factoring import as_latent_mdp
from verilmdp.io.models.pomdpx_tables import (
    Element,
    Factor,
    declared_values,
    parse_xml,
    value_count,
)
from verilmdp.io.models.unfolding import require_as_it_stands
from verilmdp.io.models.views import FlatPomdp
from verilmdp.model import limits
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.indexing import Indices
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Normalizer
from verilmdp.model.options import Options, parse_options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows

SECTIONS = (
    "Description",
    "Discount",
    "Variable",
    "InitialStateBelief",
    "StateTransitionFunction",
    "ObsFunction",
    "RewardFunction",
)


class _StateVariable(NamedTuple):
    before: str
    after: str


def read_pomdpx(path: FilePath, options: Options, normalizer: Normalizer) -> LMDP:
    require_as_it_stands(content := read_bytes(path), options)
    root = parse_xml(content)
    root.all(*SECTIONS)
    discount = root.one("Discount")
    with discount.placed():
        in_file = parse_options(discount=" ".join(discount.words), rewards="hidden")
    return _Network(root, normalizer).model(options.over(in_file))


def _is_seen(variable: Element) -> bool:
    flag = variable.attributes.get("fullyObs", "false")
    if flag.strip().casefold() not in ("false", "0") and flag != "true":
        raise InputError(
            f'line {variable.line}: fullyObs is {shown(flag)}; write "true" or "false",'
            " as SARSOP reads all else as false"
        )
    return flag == "true"


def _require_room(variables: list[Element]) -> None:
    """From the declared sizes alone, before any value gets a name."""
    sizes = dict.fromkeys(("states", "actions", "contexts"), 1)
    for variable in variables:
        if variable.tag != "RewardVar":
            kind = "actions" if variable.tag == "ActionVar" else "states"
            kind = "contexts" if variable.tag == "StateVar" and not _is_seen(variable) else kind
            sizes[kind] *= value_count(variable) or 1
            with variable.placed():
                limits.require_size(kind, sizes[kind], limits.DECLARED_VALUES)
                limits.require_size("outcomes", prod(sizes.values()), limits.SPELLED_OUT)


class _Network:
    def __init__(self, root: Element, normalizer: Normalizer) -> None:
        self.root, self.normalizer = root, normalizer
        self.domains: dict[str, Labels] = {}
        self.seen: list[_StateVariable] = []
        self.hidden: list[_StateVariable] = []
        self.names: dict[str, list[str]] = {"ObsVar": [], "ActionVar": [], "RewardVar": []}
        declarations = root.one("Variable")
        _require_room(declarations.all("StateVar", *self.names))
        for variable in declarations.children:
            self._declare(variable)
        if not self.names["ActionVar"]:
            raise InputError(f"line {declarations.line}: <Variable> needs an <ActionVar>")
        self.signals = [name for name in self.names["ObsVar"] if len(self.domains[name]) > 1]
        variables = self.seen + self.hidden
        self.before = [variable.before for variable in variables]
        given = self.before + self.names["ActionVar"]
        after = [variable.after for variable in variables]
        self.dynamics = self._factors("StateTransitionFunction", after, given)
        self.dynamics += self._factors("ObsFunction", self.names["ObsVar"], given + after)
        self.rewards = [Factor(f, self.domains) for f in root.one("RewardFunction").all("Func")]
        for factor in self.rewards:
            if factor.name not in self.names["RewardVar"]:
                error = unknown("reward variable", factor.name, self.names["RewardVar"])
                raise error.at(f"line {factor.line}")

    def _declare(self, variable: Element) -> None:
        if variable.tag == "StateVar":
            names = [variable.attribute("vnamePrev"), variable.attribute("vnameCurr")]
            (self.seen if _is_seen(variable) else self.hidden).append(_StateVariable(*names))
        else:
            names = [variable.attribute("vname")]
            self.names[variable.tag] += names
        for name in names if variable.tag != "RewardVar" else ():
            if name in self.domains:
                raise InputError(f"line {variable.line}: the variable {name!r} is declared twice")
            self.domains[name] = declared_values(variable, name, variable.tag[0].lower())

    def _factors(self, tag: str, defined: Sequence[str], given: Sequence[str]) -> list[Factor]:
        """The section's one factor for each of `defined`, parents first."""
        if not defined and self.root.optional(tag) is None:
            return []
        section = self.root.one(tag)
        factors: dict[str, Factor] = {}
        for element in section.all("CondProb"):
            factor = Factor(element, self.domains)
            with element.placed():
                if factor.name not in defined or factor.name in factors:
                    raise InputError(f"<{tag}> cannot define {factor.name!r} here")
                for parent in factor.parents:
                    if parent not in given and parent not in defined:
                        raise InputError(f"{parent!r} cannot be a parent of {factor.name!r}")
            factors[factor.name] = factor
        with section.placed():
            for name in defined:
                if name not in factors:
                    raise InputError(f"<{tag}> has no <CondProb> for {name!r}")
            order = TopologicalSorter({name: factor.parents for name, factor in factors.items()})
            try:
                return [factors[name] for name in order.static_order() if name in factors]
            except CycleError as error:
                raise InputError(f"these depend on each other: {error.args[1]}") from None

    def _labels(self, kind: str, names: Sequence[str]) -> Labels:
        joint = product(*(self.domains[name] for name in names))
        return Labels(kind, (" ".join(values) or kind for values in joint))

    def _size(self, names: Sequence[str]) -> int:
        return prod(len(self.domains[name]) for name in names)

    def _number(self, names: Sequence[str], step: Step) -> Indices:
        """[outcome] its position among the labels for these variables."""
        number = np.zeros(step.size, np.int64)
        for name in names:
            number = number * len(self.domains[name]) + step.values[name]
        return number

    def _step(self, factors: Sequence[Factor], names: Sequence[str]) -> Step:
        """From every combination of these variables' values, the last one changing fastest."""
        rest, given = np.arange(size := self._size(names)), {}
        for name in reversed(names):
            rest, given[name] = np.divmod(rest, len(self.domains[name]))
        return step_of([factor.table for factor in factors], given, size, self.normalizer)

    def _starts(self, names: Sequence[str]) -> dict[int, Fraction]:
        step = self._step(self._factors("InitialStateBelief", self.before, ()), [])
        return Rows(step.first, self._number(names, step), step.weights()).shares(0)

    def model(self, settings: Options) -> LMDP:
        seen, hidden = ([each.before for each in part] for part in (self.seen, self.hidden))
        acting, visible = self.names["ActionVar"], [each.after for each in self.seen] + self.signals
        step = self._step(self.dynamics, seen + hidden + acting)
        parts = [factor.table.numbers(step.values, step.size) for factor in self.rewards]
        parts = parts or [Rationals.shortest(np.zeros(step.size))]
        reward = parts[0] if len(parts) == 1 else combined_exactly(parts, sum)
        actions, contexts = self._labels("action", acting), self._size(hidden)
        for before, after in self.hidden:
            if (step.values[before] != step.values[after]).any():
                line = next(dynamic.line for dynamic in self.dynamics if dynamic.name == after)
                with located(f"line {line}"):
                    return as_latent_mdp(self._flat(step, reward, visible), settings)

        # The last signal has no effect on what happens next.
        signals, moves = (
            self._size(self.signals),
            Rows(step.first, self._number(visible, step), step.weights()),
        )
        row = np.arange(len(moves)).reshape(-1, contexts, len(actions)).swapaxes(1, 2)
        dynamics = Dynamics.paying(moves, reward, row.repeat(signals, axis=0).reshape(-1, contexts))
        starts: list[dict[int, Fraction]] = [{} for _ in range(contexts)]
        has_own = bool(hidden) or settings.initial is None
        for first, probability in (
            self._starts(seen + hidden).items() if has_own else [(0, Fraction(1))]
        ):
            starts[first % contexts][first // contexts * signals] = probability
        # A context of weight 0 has no start of its own, and any will do.
        usual = next(start for start in starts if start)
        return assemble(
            self._labels("state", seen + self.signals),
            actions,
            self._labels("context", hidden),
            weights=[sum(start.values(), Fraction(0)) for start in starts],
            initial=[_normalized(start or usual) for start in starts],
            rules=Rules.at_all_steps(dynamics, *np.divmod(np.arange(len(dynamics)), len(actions))),
            settings=settings,
        )

    def _flat(self, step: Step, reward: Rationals, visible: Sequence[str]) -> FlatPomdp:
        """The network with a state for each value of all its state variables."""
        limits.require_size("states", size := self._size(self.before), limits.DECLARED_VALUES)
        hidden = self._size([each.before for each in self.hidden])
        after = self._number([each.after for each in self.seen + self.hidden], step)
        return FlatPomdp(
            self._labels("state", self.before),
            self._labels("action", self.names["ActionVar"]),
            self._labels("observation", visible),
            {state: (state // hidden, p) for state, p in self._starts(self.before).items()},
            np.arange(size),
            step,
            after,
            self._number(visible, step),
            reward,
        )


def _normalized(probabilities: Mapping[int, Fraction]) -> dict[int, Fraction]:
    total = sum(probabilities.values())
    return {state: probability / total for state, probability in probabilities.items()}
