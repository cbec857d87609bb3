"""What a policy's value is compared with: the usual Markov heuristics, and knowing the context."""

import sys
from dataclasses import replace

import numpy as np

from verilmdp.checking import full_information_bounds
from verilmdp.io.models.formats import as_model
from verilmdp.io.policies.markov_table import markov_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.errors import InputError
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.layered import markov_starts
from verilmdp.planning.layered.known_context import KnownContext
from verilmdp.planning.solve import solve


def markov_heuristics(model: LMDP | Source) -> dict[str, Policy]:
    """The policies of `mean_model`, `weight_select_update` and `coordinate_ascent`."""
    model = as_model(model)
    if model.criterion.horizon is None:
        raise InputError("the Markov heuristics need a finite horizon; give `horizon`")
    known = KnownContext(model.maximising(), sys.maxsize)
    selected, _ = markov_starts.weight_select_update(known)
    tables = {
        "mean_model": markov_starts.mean_model(known),
        "weight_select_update": selected,
        "coordinate_ascent": markov_starts.coordinate_ascent(known, selected)[0],
    }
    return {name: markov_policy(model, known.labelled(table)) for name, table in tables.items()}


def mean_model_policy(model: LMDP) -> Policy:
    """The optimal policy of the MDP that averages the contexts."""
    model = model.maximising()
    edges, tables = model.edges, ("probability", "discounted", "reward", "initial", "terminal")
    mean = {name: edges.weights[None] @ getattr(edges, name) for name in tables}
    averaged = replace(edges, weights=np.ones(1), **mean)
    # With one context the first plan is optimal, and any bounds are within this gap.
    return solve(replace(model, contexts=Labels("context", ["mean"]), edges=averaged), gap=2).policy


def context_known(model: LMDP | Source) -> dict[str, float]:
    """The per-context optimal values: what an agent that is told the context earns."""
    model = as_model(model)
    model, sign = model.maximising(), model.criterion.sign
    if model.criterion.is_undiscounted_total:
        from verilmdp.planning.totals import planner
        from verilmdp.planning.totals.told import Told

        planner.load()
        told = Told(model)
        told.require_finite(np.ones(len(model.contexts)))
        values = told.from_start()
    elif model.criterion.horizon is None:
        # Any bounds are within this gap, and the first plan already has the QMDP values.
        values = full_information_bounds(model, solve(model, gap=2).certificate)[1]
    else:
        values = (model.edges.initial * KnownContext(model, sys.maxsize).qmdp[0]).sum(axis=1)
    return dict(zip(model.contexts, (sign * values).tolist(), strict=True))
