"""Why a refutation holds, in words and the user's labels."""

from collections.abc import Iterable
from fractions import Fraction

from verilmdp.conventions.facts import Facts
from verilmdp.model.matching import Combination, Enumeration, Minor, Question, Refutation, Sum
from verilmdp.model.moments import Moments, Monomial

SHOWN = 8
UNKNOWN = Fraction(0), Fraction(1)


def reason_for(moments: Moments, question: Question, refutation: Refutation) -> str:
    argument, contradict = refutation.argument, "the moments contradict each other: "
    if isinstance(argument, Combination):
        if not argument.squares:
            facts = Facts(moments.widened(question.tolerance), refutation.derivations)
            return contradict + _broken_sum(facts, argument.sums[0][0], refutation)
        items = _items(moments, (x for root, _ in argument.squares[0].terms for x in root))
        return f"{contradict}a combination of {items} would have a negative variance"
    if isinstance(argument, Minor):
        size, items = len(argument.rows), _items(moments, sum(argument.rows + argument.columns, ()))
        return (
            f"a {size} by {size} matrix of the moments of {items} is invertible throughout their"
            f" tolerances, and that takes {size} contexts"
        )
    items = _items(moments, argument.letters.tolist())
    if isinstance(argument, Enumeration):
        return f"no probabilities on the grid meet the moments of {items}"
    if question.contexts is None:
        return f"{contradict}no joint distribution of {items} has them"
    boxes = len(argument.first_term) - 1
    return f"each of {boxes:,} boxes that hold all such models misses the moments of {items}"


def _items(moments: Moments, item_outcomes: Iterable[int]) -> str:
    items = sorted({item_outcome // len(moments.outcomes) for item_outcome in item_outcomes})
    return _listed([repr(moments.items[item]) for item in items])


def _listed(names: list[str]) -> str:
    return ", ".join(names[:SHOWN]) + f" and {len(names) - SHOWN} more" * (len(names) > SHOWN)


def _broken_sum(facts: Facts, identity: Sum, refutation: Refutation) -> str:
    def with_value(key: Monomial) -> str:
        low, high = (repr(float(end)) for end in facts.ends(key))
        return f"{facts.moments.named(key)} is " + (low if low == high else f"from {low} to {high}")

    parent, *children = facts.members(identity)
    total = " + ".join(map(facts.moments.named, children[:SHOWN])) + " + ..." * (
        len(children) > SHOWN
    )
    known = [key for key in (*children, parent) if key and facts.ends(key) != UNKNOWN]
    text = (
        f"{total} must equal {facts.moments.named(parent) if parent else 1},"
        f" but {_listed(list(map(with_value, known)))}"
    )
    sources = [key for step, _ in refutation.derivations for key in facts.members(step)]
    given = [key for key in dict.fromkeys(sources) if key in facts.moments.rows]
    return text + f", given that {_listed(list(map(with_value, given)))}" * bool(given)
