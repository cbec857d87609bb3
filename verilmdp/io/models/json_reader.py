"""Read a model in our JSON format, where the last matching rule wins."""

import logging
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from heapq import merge
from itertools import groupby, product
from typing import Any

from verilmdp.io.files import FilePath
from verilmdp.io.json_values import (
    as_flag,
    as_label,
    as_list,
    as_object,
    read_document,
    require_format,
    with_keys,
)
from verilmdp.io.models.json_rules import RuleBook, Selection
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Choice, Law
from verilmdp.model.lmdp import LMDP, assemble
from verilmdp.model.numbers import ZERO, Normalizer, Ratio, probability, ratio
from verilmdp.model.options import Options, parse_options

FORMAT = "verilmdp-model/2"
FIRST_FORMAT = "verilmdp-model/1"
"""The same, but a rule that never applies is allowed."""

type Weights[Key] = list[tuple[Key, int]]
Place = Callable[[], str]

log = logging.getLogger(__name__)


def read_json(path: FilePath, options: Options, normalizer: Normalizer) -> LMDP:
    document = read_document(path)
    require_format(document, FORMAT, FIRST_FORMAT)
    required = ("format", "states", "actions", "contexts", "transitions")
    optional = ("horizon", "discount", "rewards_observed", "initial", "rewards", "terminal")
    return _Reader(with_keys(document, required, optional), options, normalizer).model()


def _shares[Key](weights: Weights[Key]) -> dict[Key, Fraction]:
    total = sum(weight for _, weight in weights)
    return {key: Fraction(weight, total) for key, weight in weights}


class _Reader:
    # The step that stands for all those that no rule names.
    ANY_STEP = 0

    def __init__(self, document: dict[str, Any], options: Options, normalizer: Normalizer) -> None:
        self.document = document
        self.normalizer = normalizer
        with located("rewards_observed"):
            observed = document.get("rewards_observed")
            rewards = None if observed is None else "observed" if as_flag(observed) else "hidden"
        self.own = parse_options(document.get("horizon"), document.get("discount"), rewards)
        self.settings = options.over(self.own)
        with located("states"):
            self.states = Labels("state", map(as_label, as_list(document["states"])))
        with located("actions"):
            self.actions = Labels("action", map(as_label, as_list(document["actions"])))
        with located("contexts"):
            self.contexts = Labels("context", as_object(document["contexts"]))
        selectors = ("context", "step", "state", "action")
        self.books: dict[str, RuleBook[Any]] = {}
        self.transitions = self._book("transitions", selectors, "next", self._over_states)
        self.rewards = self._book("rewards", (*selectors, "to"), "value", self._over_rewards)
        self.is_shared = not (self.transitions.selects(0) or self.rewards.selects(0))
        self.pays_by_target = self.rewards.selects(4)
        self.outcome_count = 0
        # By the identities of what they are made of, so that a wildcard is worked out once.
        self._laws: dict[tuple[int, ...], tuple[Law, int]] = {}
        self._choices: dict[tuple[int, ...], Choice] = {}

    def model(self) -> LMDP:
        prior = self._distribution(self.document["contexts"], str, lambda: "contexts")
        named_steps = self._selections(with_rewards=True)
        named_steps.pop(None, None)
        horizon = self.settings.horizon
        all_named = self.all_named = isinstance(horizon, int) and all(
            step in named_steps for step in range(1, horizon + 1)
        )
        # Where every step has rules of its own, the general ones need not be complete.
        general = self._selections().get(None, [])
        by_step = {} if all_named else {self.ANY_STEP: set(general)}
        for step, selections in named_steps.items():
            if step is not None:
                by_step[step] = set(selections + general * all_named)
        for own in by_step.values():
            sizes = (len(states) * len(actions) for states, actions in self._spans(own))
            self._count(sum(sizes) * len(self.contexts))
        rules_at_step = {step: self._rules_at(step, own) for step, own in by_step.items()}
        rules = rules_at_step.pop(self.ANY_STEP, {})
        model = assemble(
            self.states,
            self.actions,
            self.contexts,
            weights=list(_shares(prior).values()),
            initial=self._initial(),
            rules=rules,
            rules_at_step=rules_at_step,
            terminal=self._terminal(),
            settings=self.settings,
        )
        self._report_idle_rules()
        return model

    def _report_idle_rules(self) -> None:
        idle = [(name, number) for name, book in self.books.items() for number in book.idle()]
        if not idle:
            return
        section, number = idle[0]
        cause = "it matches no possible transition"
        if later := self.books[section].overridden_by.get(number):
            cause = f"the last rule that matches wins, and later ones such as rule {later} cover it"
        problem = f"{section}, rule {number} never applies: {cause}"
        problem += f" ({len(idle) - 1} more never apply)" * (len(idle) > 1)
        if self.document["format"] == FORMAT:
            raise InputError(f"{problem}; " + "move it down or " * bool(later) + "remove it")
        log.warning("%s", problem)

    def _book[Value](
        self,
        section: str,
        selectors: tuple[str, ...],
        field: str,
        read: Callable[[Any, Place], Value],
    ) -> RuleBook[Value]:
        book: RuleBook[Value] = RuleBook()
        self.books[section] = book
        with located(section):
            rules = as_list(self.document.get(section, []))
        labels = {"context": self.contexts, "action": self.actions}
        finders = [
            (key, self._step if key == "step" else labels.get(key, self.states).position)
            for key in selectors
        ]
        for number, rule in enumerate(rules, 1):

            def place(number: int = number, rule: Any = rule) -> str:
                given = [key for key in selectors if isinstance(rule, dict) and key in rule]
                labels = ", ".join(f"{key} {shown(rule[key])}" for key in given)
                return f"{section}, rule {number}" + (f" ({labels})" if labels else "")

            try:
                with_keys(rule, (field,), selectors)
                selection = [find(as_label(rule[k])) if k in rule else None for k, find in finders]
            except InputError as error:
                raise error.at(place()) from None
            value = read(rule[field], place)
            try:
                book.add(tuple(selection), value)
            except InputError as error:
                raise error.at(place()) from None
        return book

    def _step(self, text: str) -> int:
        step, denominator = ratio(text)
        if denominator != 1 or step < 1:
            raise InputError(f"steps are whole numbers that count from 1, found {text}")
        limits.require_size("steps", step, limits.HORIZON)
        horizons = [h for h in (self.own.horizon, self.settings.horizon) if h is not None]
        if horizons and all(h != "inf" and step > h for h in horizons):
            raise InputError(f"step {step} is past the horizon, {self.settings.horizon}")
        return step

    def _distribution[Key](
        self, value: object, read_key: Callable[[str], Key], place: Place
    ) -> Weights[Key]:
        keys, chances, entry = [], [], None
        try:
            for entry, chance in as_object(value).items():
                keys.append(read_key(entry))
                chances.append(probability(chance))
        except InputError as error:
            where = place() if entry is None else f"{place()}, entry {shown(entry)}"
            raise error.at(where) from None
        return list(zip(keys, self.normalizer.weights(chances, place), strict=True))

    def _over_states(self, value: object, place: Place) -> Weights[int]:
        return [pair for pair in self._distribution(value, self.states.position, place) if pair[1]]

    def _over_rewards(self, value: object, place: Place) -> Weights[Ratio]:
        if isinstance(value, dict):
            return self._distribution(value, ratio, place)
        return [(self._number(value, place), 1)]

    def _mean_reward(self, value: object, place: Place) -> Fraction:
        outcomes = ((0, *outcome) for outcome in self._over_rewards(value, place))
        return Fraction(*Law.of(outcomes).mean_reward())

    @staticmethod
    def _number(value: object, place: Place) -> Ratio:
        try:
            return ratio(value)
        except InputError as error:
            raise error.at(place()) from None

    def _selections(self, with_rewards: bool = False) -> dict[int | None, list[Selection]]:
        """The (state, action) selectors of the rules, by their step."""
        by_step: dict[int | None, list[Selection]] = {}
        for selection in [*self.transitions.rules, *(self.rewards.rules if with_rewards else ())]:
            by_step.setdefault(selection[1], []).append(selection[2:4])
        return by_step

    def _spans(self, selections: set[Selection]) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
        for state, action in selections:
            yield (
                range(len(self.states)) if state is None else [state],
                range(len(self.actions)) if action is None else [action],
            )

    def _pairs(self, selections: set[Selection]) -> Iterator[tuple[int, ...]]:
        single = {own for own in selections if None not in own}
        spelled_out = sorted(pair for span in self._spans(single) for pair in product(*span))
        return merge(spelled_out, *(product(*span) for span in self._spans(selections - single)))

    def _count(self, outcomes: int) -> None:
        self.outcome_count += outcomes
        limits.require_size("outcomes", self.outcome_count, limits.OUTCOMES)

    def _rules_at(self, step: int, selections: set[Selection]) -> dict[tuple[int, int], Choice]:
        contexts = range(1 if self.is_shared else len(self.contexts))
        rules = {}
        # In order but lazily, so that a model with too many outcomes is refused early.
        for (state, action), _ in groupby(self._pairs(selections)):
            laws = [self._law(context, step, state, action) for context in contexts]
            present = tuple(law for law in laws if law is not None)
            if len(present) == len(laws):
                if (key := tuple(map(id, present))) not in self._choices:
                    self._choices[key] = present * (len(self.contexts) // len(present))
                rules[state, action] = self._choices[key]
            elif present:
                when = "" if step == self.ANY_STEP else f" at step {step}"
                raise InputError(
                    f"transitions: {self.actions.named(action)} in {self.states.named(state)}{when}"
                    f" has a rule for {self.contexts.named(laws.index(present[0]))}"
                    f" but none for {self.contexts.named(laws.index(None))}"
                )
        return rules

    def _law(self, context: int, step: int, state: int, action: int) -> Law | None:
        moves = self.transitions.last_match(context, step, state, action)
        if moves is None:
            return None
        if self.all_named:
            # With a longer horizon the rules without a step would apply.
            self.transitions.last_match(context, self.ANY_STEP, state, action)
            general = self.rewards.groups(context, self.ANY_STEP, state, action)
            for to, _ in moves if self.pays_by_target else moves[:1]:
                self.rewards.winner(general, to)
        groups = self.rewards.groups(context, step, state, action)
        if (key := (id(moves), *map(id, groups))) not in self._laws:
            targets = [to for to, _ in moves] if self.pays_by_target else [0]
            pays = [self.rewards.winner(groups, to) or [(ZERO, 1)] for to in targets]
            self._count(more := len(moves) * max(map(len, pays)) - 1)
            self._laws[key] = Law.paying(moves, pays), more
        else:
            self._count(self._laws[key][1])
        return self._laws[key][0]

    def _initial(self) -> list[dict[int, Fraction]] | None:
        book = self._book(
            "initial", ("context",), "states", lambda *given: _shares(self._over_states(*given))
        )
        starts = [book.last_match(context) for context in range(len(self.contexts))]
        if self.settings.initial is not None:
            return None
        if None in starts:
            raise InputError(f"initial: no rule covers {self.contexts.named(starts.index(None))}")
        return [start for start in starts if start is not None]

    def _terminal(self) -> list[dict[int, Fraction]] | None:
        book = self._book("terminal", ("context", "state"), "value", self._mean_reward)
        if not book.rules:
            return None
        self._count(len(self.contexts) * len(self.states))
        return [
            {
                state: pay
                for state in range(len(self.states))
                if (pay := book.last_match(context, state)) is not None
            }
            for context in range(len(self.contexts))
        ]
