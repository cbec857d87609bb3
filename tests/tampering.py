"""Random changes to a certificate that has been parsed as JSON."""

import math

from hypothesis import strategies as st

from tests.random_models import random_document

# Models in which the context has to be learned, so that every part of the proof is in use.
SEEDS = [seed for seed in range(40) if len(random_document(seed)["contexts"]) > 1][:16]


def arrays_of(plan):
    for part in ("policy", "ceilings", "points", "covers", "opening"):
        for name, array in plan[part].items():
            if name not in ("states", "actions", "observations"):
                yield from array if name in ("value", "belief") else [array]
    yield from plan["values"]


def change(data, plan, arrays=None):
    """Change one of the plan's arrays in place."""
    array = data.draw(
        st.sampled_from([array for array in arrays or arrays_of(plan) if array] or [[0]])
    )
    at = data.draw(st.integers(0, len(array) - 1))
    match data.draw(st.sampled_from(["number", "number", "all", "drop", "repeat", "swap"])):
        case "drop":
            del array[at]
        case "repeat":
            array.insert(at, array[at])
        case "swap":
            array[at], array[0] = array[0], array[at]
        case _ if isinstance(array[at], int):
            array[at] = data.draw(st.sampled_from([array[at] + 1, array[at] - 1, 0, -1, 2**62]))
        case kind:
            factor = data.draw(
                st.sampled_from([1 + 1e-9, 1 - 1e-9, 1.5, 0.5, 0, -1, 1e200, math.nan])
            )
            shift = data.draw(st.sampled_from([0, 0, 0.1, -0.1]))
            for position in range(len(array)) if kind == "all" else [at]:
                array[position] = array[position] * factor + shift
