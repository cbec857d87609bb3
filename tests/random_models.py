"""Seeded model documents that use every feature of the JSON format."""

import random
from fractions import Fraction


def random_document(seed, endless=False, extreme=False):
    """`extreme` mixes in huge and tiny rewards and nearly impossible events."""
    rng = random.Random(seed)
    states = [f"s{i}" for i in range(rng.randint(1, 3))]
    actions = [f"a{i}" for i in range(rng.randint(1, 3) if rng.random() < 0.2 else 2)]
    contexts = [f"m{i}" for i in range(rng.randint(1, 4) if rng.random() < 0.3 else 3)]
    horizon = rng.randint(1, 4) if rng.random() < 0.3 else 3
    amounts = ["-3", "-0.1", "0", "1/3", "1", "2.5"]
    if extreme:
        amounts += rng.sample(["-1e18", "1e15", "-1e99", "1e-30", "1e-200", "-1e9", "1e99"], 2)

    def law(keys):
        weights = [Fraction(rng.choice([0, 1, 1, 2, 5, 11])) for _ in keys]
        weights[rng.randrange(len(keys))] += 1
        if extreme and rng.random() < 0.4:
            weights[rng.randrange(len(keys))] = Fraction(1, 10 ** rng.choice([9, 20, 70, 330]))
        return {key: str(w / sum(weights)) for key, w in zip(keys, weights, strict=True)}

    def reward():
        return law(rng.sample(amounts, 2)) if rng.random() < 0.4 else rng.choice(amounts)

    def selectors(**choices):
        return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.5}

    def distinct(rules, field):
        by_selectors = {str([i for i in rule.items() if i[0] != field]): rule for rule in rules}
        return list(by_selectors.values())

    steps = list(range(1, horizon + 1))
    offered = [(s, a) for s in states for a in actions if a == "a0" or rng.random() < 0.85]
    shares_transitions = rng.random() < 0.25
    transitions = [
        {**({"context": m} if m else {}), "state": s, "action": a, "next": law(states)}
        for s, a in offered
        for m in ([None] if shares_transitions else contexts)
    ]
    for _ in range(rng.randint(0, 3)):
        s, a = rng.choice(states), rng.choice(actions)
        context = selectors(context=contexts) if (s, a) in offered else {}
        transitions.append(
            {**context, "step": rng.choice(steps), "state": s, "action": a, "next": law(states)}
        )
    rewards = [
        {"context": m, "state": s, "action": a, "value": reward()}
        for s, a in offered
        for m in contexts
        if rng.random() < 0.8
    ]
    for _ in range(rng.randint(0, 2)):
        rule = selectors(context=contexts, step=steps, state=states, action=actions, to=states)
        rewards.insert(rng.randint(0, len(rewards)), {**rule, "value": reward()})
    terminal = [
        {**selectors(context=contexts, state=states), "value": rng.choice(amounts)}
        for _ in range(0 if endless else rng.randint(0, 3))
    ]
    return {
        "format": "verilmdp-model/1",
        "horizon": "inf" if endless else horizon,
        "discount": rng.choice(["0.5", "0.8"] if endless else ["1", "1", "0.9", "1/3"]),
        "states": states,
        "actions": actions,
        "contexts": law(contexts),
        "rewards_observed": rng.random() < 0.5,
        "initial": [{"states": law(states)}]
        + [{"context": m, "states": law(states)} for m in contexts if rng.random() < 0.4],
        "transitions": distinct(transitions, "next"),
        "rewards": distinct(rewards, "value"),
        "terminal": distinct(terminal, "value"),
    }
