"""Read a POMDPX file. Hidden variables that never change are the context.

The other state variables make up the state. An observation variable that can take more than one
value joins the state too, as the agent sees it in the same way. If hidden variables change, the
file is read as a POMDP with flat states, in which `factoring` looks for a fixed hidden part.
"""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod
from typing import NamedTuple

from verilmdp.io.files import FilePath, read_bytes
from verilmdp.io.models.factoring import as_latent_mdp
from verilmdp.io.models.pomdpx_tables import (
    Element,
    Factor,
    declared_values,
    parse_xml,
    value_count,
)
from verilmdp.io.models.unfolding import require_as_it_stands
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Law
from verilmdp.model.lmdp import LMDP, assemble
from verilmdp.model.numbers import ZERO, Normalizer, Ratio, common_denominator
from verilmdp.model.options import Options, parse_options

Values = dict[str, int]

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


class _HiddenPartChanges(Exception):  # noqa: N818
    def __init__(self, line: int) -> None:
        self.line = line


def read_pomdpx(path: FilePath, options: Options, normalizer: Normalizer) -> LMDP:
    require_as_it_stands(content := read_bytes(path), options)
    root = parse_xml(content)
    root.all(*SECTIONS)
    discount = root.one("Discount")
    with discount.placed():
        own = parse_options(discount=" ".join(discount.words), rewards="hidden")
    network = _Network(root, normalizer)
    try:
        return network.model(options.over(own))
    except _HiddenPartChanges as change:
        with located(f"line {change.line}"):
            return as_latent_mdp(_Flat(network), options.over(own))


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
                limits.require_size("outcomes", prod(sizes.values()), limits.OUTCOMES)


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
        self.outcome_count = 0
        limits.require_size("outcomes", self._least_outcomes(given), limits.OUTCOMES)

    def _least_outcomes(self, given: Sequence[str]) -> int:
        """Without spelling out a wildcard."""
        widths = [factor.widths() for factor in self.dynamics]
        size = prod(len(self.domains[name]) for name in given) * prod(each for each, _ in widths)
        # Only where the parents are all given does each row count alike.
        means = (
            size // each * mean
            for factor, (each, mean) in zip(self.dynamics, widths, strict=True)
            if set(factor.parents) <= set(given)
        )
        return max(means, default=size)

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

    def _joint(self, factors: Sequence[Factor], given: Values) -> list[tuple[Values, Ratio]]:
        """Each possible way to extend `given` to the factors' variables, with its probability."""
        branches = [(dict(given), (1, 1))]
        for factor in factors:
            extended = []
            for branch in branches:
                values, (above, below) = branch
                law = factor.law(values, self.normalizer)
                if len(law) == 1:
                    values[factor.name] = law[0][0]
                    extended.append(branch)
                    continue
                total = below * sum([weight for _, weight in law])
                extended += [({**values, factor.name: v}, (above * w, total)) for v, w in law]
                size = self.outcome_count + len(extended)
                limits.require_size("outcomes", size, limits.OUTCOMES)
            branches = extended
        self.outcome_count += len(branches)
        return branches

    def labels(self, kind: str, names: Sequence[str]) -> tuple[Labels, dict[tuple[int, ...], int]]:
        domains = [self.domains[name] for name in names]
        joint = list(product(*(range(len(domain)) for domain in domains)))
        labels = (
            " ".join(domain[at] for domain, at in zip(domains, values, strict=True)) or kind
            for values in joint
        )
        return Labels(kind, labels), {values: number for number, values in enumerate(joint)}

    def model(self, settings: Options) -> LMDP:
        seen = [variable.before for variable in self.seen]
        hidden = [variable.before for variable in self.hidden]
        states, state_of = self.labels("state", seen + self.signals)
        actions, action_of = self.labels("action", self.names["ActionVar"])
        contexts, context_of = self.labels("context", hidden)

        choices = {}
        rules = {}
        for state_values, state in state_of.items():
            for action_values, action in action_of.items():
                # The last signal has no effect on what happens next.
                key = state_values[: len(seen)] + action_values
                if key not in choices:
                    names = seen + self.names["ActionVar"] + hidden
                    choices[key] = tuple(
                        self._law(dict(zip(names, key + context, strict=True)), state_of)
                        for context in context_of
                    )
                rules[state, action] = choices[key]

        starts: list[dict[int, Fraction]] = [{} for _ in contexts]
        if hidden or settings.initial is None:
            for values, chance in self.starts():
                state = state_of[_values_of(seen, values) + (0,) * len(self.signals)]
                starts[context_of[_values_of(hidden, values)]][state] = Fraction(*chance)
        else:
            starts = [{0: Fraction(1)}]
        weights = [sum(start.values(), Fraction(0)) for start in starts]
        # A context of weight 0 has no start of its own, and any will do.
        usual = next(start for start in starts if start)
        initial = [_normalized(start or usual) for start in starts]
        return assemble(
            states,
            actions,
            contexts,
            weights=weights,
            initial=initial,
            rules=rules,
            settings=settings,
        )

    def starts(self) -> list[tuple[Values, Ratio]]:
        return self._joint(self._factors("InitialStateBelief", self.before, ()), {})

    def steps(self, given: Values) -> Iterator[tuple[Values, int]]:
        """All the variables' values after each possible step, with a whole weight."""
        branches = self._joint(self.dynamics, given)
        weights, _ = common_denominator([chance for _, chance in branches])
        return zip((values for values, _ in branches), weights, strict=True)

    def _law(self, given: Values, state_of: Mapping[tuple[int, ...], int]) -> Law:
        visible = [variable.after for variable in self.seen] + self.signals
        outcomes = []
        for values, weight in self.steps(given):
            for variable in self.hidden:
                if values[variable.after] != values[variable.before]:
                    lines = (own.line for own in self.dynamics if own.name == variable.after)
                    raise _HiddenPartChanges(next(lines))
            state = state_of[_values_of(visible, values)]
            outcomes.append((state, self.reward(values), weight))
        return Law.of(outcomes)

    def reward(self, values: Values) -> Ratio:
        parts = [part for factor in self.rewards if (part := factor.value(values)) != ZERO]
        if len(parts) == 1:
            return parts[0]
        amounts, denominator = common_denominator(parts)
        return Fraction(sum(amounts), denominator).as_integer_ratio()


class _Flat:
    """The network with a state for each value of all its state variables."""

    def __init__(self, network: _Network) -> None:
        self._network, variables = network, network.seen + network.hidden
        self._after = [variable.after for variable in variables]
        self._visible = self._after[: len(network.seen)] + network.signals
        size = prod(len(network.domains[name]) for name in network.before)
        limits.require_size("states", size, limits.DECLARED_VALUES)
        self.states, self._state_of = network.labels("state", network.before)
        self.actions, action_of = network.labels("action", network.names["ActionVar"])
        self.observations, self._observation_of = network.labels("observation", self._visible)
        self._values, self._action_values = list(self._state_of), list(action_of)
        network.outcome_count, starts = 0, network.starts()
        weights, _ = common_denominator([chance for _, chance in starts])
        states = (self._state_of[_values_of(network.before, values)] for values, _ in starts)
        self.start = list(zip(states, weights, strict=True))

    def seen_at_start(self, state: int) -> int:
        seen = self._values[state][: len(self._network.seen)]
        return self._observation_of[seen + (0,) * len(self._network.signals)]

    def outcomes(self, state: int, action: int) -> Iterator[tuple[int, int, Ratio, int]]:
        network = self._network
        names = network.before + network.names["ActionVar"]
        given = dict(zip(names, self._values[state] + self._action_values[action], strict=True))
        for values, weight in network.steps(given):
            seen = self._observation_of[_values_of(self._visible, values)]
            yield (
                self._state_of[_values_of(self._after, values)],
                seen,
                network.reward(values),
                weight,
            )


def _values_of(names: Sequence[str], values: Values) -> tuple[int, ...]:
    return tuple([values[name] for name in names])


def _normalized(chances: Mapping[int, Fraction]) -> dict[int, Fraction]:
    total = sum(chances.values())
    return {state: chance / total for state, chance in chances.items()}
