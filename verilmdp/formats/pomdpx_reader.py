"""Read a POMDPX file whose hidden variables never change: they are the context.

The other state variables make up the state. An observation variable that can take more than one
value joins the state too, as the agent sees it in the same way.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod
from typing import NamedTuple

from verilmdp.formats.files import FilePath, read_bytes
from verilmdp.formats.pomdpx_tables import Element, Factor, declared_values, parse_xml, value_count
from verilmdp.formats.unfolding import warn_of_options
from verilmdp.model import limits
from verilmdp.model.errors import InputError, shown, unknown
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


def read_pomdpx(path: FilePath, options: Options, normalizer: Normalizer) -> LMDP:
    warn_of_options(content := read_bytes(path), options)
    root = parse_xml(content)
    root.all(*SECTIONS)
    discount = root.one("Discount")
    with discount.placed():
        own = parse_options(discount=" ".join(discount.words), rewards="hidden")
    return _Network(root, normalizer).model(options.over(own))


def _is_seen(variable: Element) -> bool:
    flag = variable.attributes.get("fullyObs", "false").strip().casefold()
    if flag not in ("true", "1", "false", "0"):
        raise InputError(f"line {variable.line}: fullyObs is {shown(flag)}, not true or false")
    return flag in ("true", "1")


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

    def _labels(self, kind: str, names: Sequence[str]) -> tuple[Labels, dict[tuple[int, ...], int]]:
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
        states, state_of = self._labels("state", seen + self.signals)
        actions, action_of = self._labels("action", self.names["ActionVar"])
        contexts, context_of = self._labels("context", hidden)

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
            for values, chance in self._joint(
                self._factors("InitialStateBelief", self.before, ()), {}
            ):
                state = state_of[tuple(values[name] for name in seen) + (0,) * len(self.signals)]
                starts[context_of[tuple(values[name] for name in hidden)]][state] = Fraction(
                    *chance
                )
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

    def _law(self, given: Values, state_of: Mapping[tuple[int, ...], int]) -> Law:
        branches = self._joint(self.dynamics, given)
        weights, _ = common_denominator([chance for _, chance in branches])
        visible = [variable.after for variable in self.seen] + self.signals
        outcomes = []
        for (values, _), weight in zip(branches, weights, strict=True):
            for variable in self.hidden:
                if values[variable.after] != values[variable.before]:
                    raise self._hidden_part_changes(variable, values)
            state = state_of[tuple([values[name] for name in visible])]
            outcomes.append((state, self._reward(values), weight))
        return Law.of(outcomes)

    def _reward(self, values: Values) -> Ratio:
        parts = [part for factor in self.rewards if (part := factor.value(values)) != ZERO]
        if len(parts) == 1:
            return parts[0]
        amounts, denominator = common_denominator(parts)
        return Fraction(sum(amounts), denominator).as_integer_ratio()

    def _hidden_part_changes(self, variable: _StateVariable, values: Values) -> InputError:
        line = next(factor.line for factor in self.dynamics if factor.name == variable.after)
        domain = self.domains[variable.before]
        action = " ".join(self.domains[name][values[name]] for name in self.names["ActionVar"])
        return InputError(
            f"line {line}: this is not a latent MDP, as its hidden part changes:"
            f" action {action!r} can take {domain.named(values[variable.before])}"
            f" to {domain[values[variable.after]]!r}"
            ' (a variable that the agent sees needs fullyObs="true")'
        )


def _normalized(chances: Mapping[int, Fraction]) -> dict[int, Fraction]:
    total = sum(chances.values())
    return {state: chance / total for state, chance in chances.items()}
