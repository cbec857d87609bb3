"""Brute force over all histories, in fractions, straight from a JSON document.

It shares no code with the product.
"""

from collections import defaultdict
from fractions import Fraction
from itertools import product


def exact(number):
    return Fraction(str(number))


class Oracle:
    def __init__(self, document):
        self.document = document
        self.horizon = document["horizon"]
        self.discount = exact(document.get("discount", 1))
        self.contexts = list(document["contexts"])

    def rule(self, section, field, **place):
        found = None
        for rule in self.document.get(section, []):
            if all(rule.get(key, value) == value for key, value in place.items()):
                found = rule[field]
        return found

    def weights(self):
        return {m: exact(weight) for m, weight in self.document["contexts"].items()}

    def openings(self):
        """State -> context -> joint probability."""
        beliefs = defaultdict(dict)
        for m, weight in self.document["contexts"].items():
            for state, chance in self.rule("initial", "states", context=m).items():
                if exact(weight) * exact(chance):
                    beliefs[state][m] = exact(weight) * exact(chance)
        return beliefs

    def actions(self, step, state):
        place = {"context": self.contexts[0], "step": step, "state": state}
        return [
            action
            for action in self.document["actions"]
            if self.rule("transitions", "next", action=action, **place)
        ]

    def act(self, step, state, belief, action):
        """The expected reward, and the belief after each (next state, reward seen)."""
        earned, beliefs = Fraction(0), defaultdict(lambda: defaultdict(Fraction))
        for m, mass in belief.items():
            place = {"context": m, "step": step, "state": state, "action": action}
            for to, chance in self.rule("transitions", "next", **place).items():
                value = self.rule("rewards", "value", to=to, **place) or 0
                for paid, share in (value if isinstance(value, dict) else {value: 1}).items():
                    if joint := mass * exact(chance) * exact(share):
                        earned += joint * exact(paid)
                        seen = exact(paid) if self.document.get("rewards_observed") else None
                        beliefs[to, seen][m] += joint * self.discount
        return earned, beliefs

    def terminal(self, state, belief):
        return sum(
            mass * exact(self.rule("terminal", "value", context=m, state=state) or 0)
            for m, mass in belief.items()
        )

    def optimum(self):
        def value(step, state, belief):
            if step > self.horizon:
                return self.terminal(state, belief)
            results = (self.act(step, state, belief, a) for a in self.actions(step, state))
            return max(
                earned + sum(value(step + 1, to, after) for (to, _), after in beliefs.items())
                for earned, beliefs in results
            )

        return sum(value(1, state, belief) for state, belief in self.openings().items())

    def value_of(self, policy):
        """What a policy earns, found by running it through its public interface."""

        def value(part, history, state, belief):
            run = part.start(history[0])
            for observation in history[1:]:
                run.observe(*observation)
            assert run.done == (len(history) > self.horizon)
            if run.done:
                return self.terminal(state, belief)
            earned, beliefs = self.act(run.step, state, belief, run.action)
            return earned + sum(value(part, [*history, o], o[0], b) for o, b in beliefs.items())

        return sum(
            chance * value(part, [state], state, belief)
            for chance, part in policy.mixture()
            for state, belief in self.openings().items()
        )

    def told(self, context):
        """The same problem when the context is certain."""
        return Oracle({**self.document, "contexts": {context: 1}})

    def markov_optimum(self, tables=None):
        """The best over all tables, or over the one in `tables`: by step, state -> action."""

        def value(step, beliefs):
            if step > self.horizon:
                return sum(self.terminal(state, belief) for state, belief in beliefs.items())
            options = [
                [
                    self.act(step, state, belief, a)
                    for a in ([tables[step - 1][state]] if tables else self.actions(step, state))
                ]
                for state, belief in beliefs.items()
            ]
            return max(outcome(step, results) for results in product(*options))

        def outcome(step, results):
            merged = defaultdict(lambda: defaultdict(Fraction))
            for _, beliefs in results:
                for (to, _), belief in beliefs.items():
                    for m, mass in belief.items():
                        merged[to][m] += mass
            return sum(earned for earned, _ in results) + value(step + 1, merged)

        return value(1, self.openings())
