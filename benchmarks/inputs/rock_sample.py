"""RockSample (Smith and Simmons, 2004) as a POMDPX file.

A rover earns 10 for sampling a good rock and for leaving to the east, and -10 for a bad rock. Its
sensor is the noisier the further the rock. Sampling makes a rock bad, so the hidden part changes.
"""

from itertools import product
from math import dist

Place = tuple[int, int]
SEVEN_BY_EIGHT = ((2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6))
MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
HALF_EFFICIENCY = 20


def _table(name: str, parents: str, entries: dict[str, object], tag: str = "CondProb") -> str:
    kind = "ProbTable" if tag == "CondProb" else "ValueTable"
    listed = "".join(
        f"<Entry><Instance>{place}</Instance><{kind}>{numbers}</{kind}></Entry>\n"
        for place, numbers in entries.items()
    )
    return (
        f"<{tag}><Var>{name}</Var><Parent>{parents}</Parent><Parameter>{listed}</Parameter></{tag}>"
    )


def rock_sample(size: int = 7, rocks: tuple[Place, ...] = SEVEN_BY_EIGHT) -> str:
    names = {(x, y): f"s{x}_{y}" for x, y in product(range(size), repeat=2)}
    moves: dict[str, object] = {"* - -": "identity"}
    paid: dict[str, object] = {}
    for (x, y), name in names.items():
        for action, (east, north) in MOVES.items():
            after = names.get((x + east, y + north), "exit")
            moves |= {f"{action} {name} *": 0, f"{action} {name} {after}": 1}
            paid[f"{action} {name}"] = 0 if after != "exit" else 10 if action == "east" else -100
        if (x, y) not in rocks:
            moves |= {f"sample {name} *": 0, f"sample {name} exit": 1}
            paid[f"sample {name}"] = -100
    variables, starts, changes, rewards = [], [], [], [_table("reward", "act at0", paid, "Func")]
    sensor: dict[str, object] = {"* * " + "* " * len(rocks) + "-": "1 0"}
    for rock, place in enumerate(rocks):
        old, new, here = f"rock{rock}_0", f"rock{rock}_1", f"sample {names[place]}"
        variables.append(
            f'<StateVar vnamePrev="{old}" vnameCurr="{new}">'
            f'<ValueEnum>bad good</ValueEnum></StateVar><RewardVar vname="find{rock}"/>'
        )
        starts.append(_table(old, "null", {"-": "uniform"}))
        changes.append(_table(new, f"act at0 {old}", {"* * - -": "identity", f"{here} * -": "1 0"}))
        rewards.append(_table(f"find{rock}", f"act at0 {old}", {f"{here} -": "-10 10"}, "Func"))
        pattern = " ".join("-" if each == rock else "*" for each in range(len(rocks)))
        for at, name in names.items():
            right = round((1 + 2 ** (-dist(at, place) / HALF_EFFICIENCY)) / 2, 6)
            sensor[f"check{rock} {name} {pattern} -"] = (
                f"{1 - right:.6f} {right} {right} {1 - right:.6f}"
            )
    checks = " ".join(f"check{rock}" for rock in range(len(rocks)))
    sensed = "act at1 " + " ".join(f"rock{rock}_1" for rock in range(len(rocks)))
    return f"""<?xml version="1.0"?>
<pomdpx version="1.0"><Discount>0.95</Discount><Variable>
<StateVar vnamePrev="at0" vnameCurr="at1" fullyObs="true">
<ValueEnum>{" ".join(names.values())} exit</ValueEnum></StateVar>{"".join(variables)}
<ObsVar vname="sensor"><ValueEnum>good bad</ValueEnum></ObsVar>
<ActionVar vname="act"><ValueEnum>{" ".join(MOVES)} {checks} sample</ValueEnum></ActionVar>
<RewardVar vname="reward"/></Variable>
<InitialStateBelief>{_table("at0", "null", {names[0, size // 2]: 1})}{"".join(starts)}
</InitialStateBelief>
<StateTransitionFunction>{_table("at1", "act at0", moves)}{"".join(changes)}
</StateTransitionFunction>
<ObsFunction>{_table("sensor", sensed, sensor)}</ObsFunction>
<RewardFunction>{"".join(rewards)}</RewardFunction></pomdpx>
"""
