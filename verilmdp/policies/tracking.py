"""Make a posterior-tracking policy from a plan, and write it as a table."""

import math
from itertools import chain, combinations_with_replacement, starmap

import numpy as np

from verilmdp.checking import check_values
from verilmdp.io.certificates.plans import as_certificate
from verilmdp.io.files import FilePath, write_together
from verilmdp.io.models.formats import read_model_as_solved
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.io.tables.cells import as_text, quoted
from verilmdp.model import limits
from verilmdp.model.certificate import Certificate
from verilmdp.model.errors import CertificateError, InputError
from verilmdp.model.indexing import offsets
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.results import Solution
from verilmdp.planning.search import iterations
from verilmdp.planning.search.tables import CONTROL, NODES
from verilmdp.planning.search.workspace import Workspace
from verilmdp.simulation.tracking import TrackingPolicy

RESOLUTIONS = (10, 5, 4, 2)
SHEET_ROWS = 1_000_000
"""What a spreadsheet can open."""


def tracking_policy(
    model: LMDP | FilePath, solution: Solution | Certificate | FilePath
) -> TrackingPolicy:
    """A policy that keeps the exact posterior, and acts on the solution's alpha vectors.

    It has a plan for every history that the model allows. If the solution is for the mean, the
    policy earns at least its checked lower bound. `simulate` and `advise` take it.
    """
    plan = solution.certificate if isinstance(solution, Solution) else as_certificate(solution)
    if not isinstance(model, LMDP):
        model = read_model_as_solved(model, plan.options, plan.beside)
    model.criterion.require_horizon_or_discount("a tracking policy")
    try:
        if (plan.criterion, plan.contexts) != (model.criterion, model.contexts):
            raise CertificateError("it has another criterion or other contexts")
        check_values(model.maximising(), plan.policy, plan.values)
    except CertificateError as error:
        raise InputError(f"the solution is not one for this model: {error}") from None
    # The Markov policies that start a search have vectors wherever the plan has none.
    iterations.load()
    work = Workspace(model.maximising(), model.edges.weights, np.zeros(1, CONTROL), 2**62)
    count = work.pools["used"][NODES]
    nodes, graph = work.plans.nodes[:count], plan.policy
    layer = np.append(graph.layer, work.layer[nodes["step_state"]])
    row = layer * len(model.states) + np.append(graph.state, work.state[nodes["step_state"]])
    order = row.argsort(kind="stable")
    return TrackingPolicy(
        model,
        offsets(np.bincount(row, minlength=len(model.schedule) * len(model.states))),
        np.ascontiguousarray(np.vstack([plan.values.T, work.plans.values[:count]])[order]),
        np.append(graph.action, nodes["action"])[order],
    )


def table_resolution(model: LMDP) -> int:
    """The finest that a spreadsheet can hold. At 1, each row gives one context all the weight."""
    model.criterion.require_horizon_or_discount("a table of weights")
    contexts, rows = len(model.contexts), len(model.reachable[0])
    sizes = {k: rows * math.comb(k + contexts - 1, k) for k in (*RESOLUTIONS, 1)}
    limits.require_size("cells in a table of weights", sizes[1] * contexts, limits.TABLE_ENTRIES)
    most = min(SHEET_ROWS, 10 * SHEET_ROWS // contexts)
    return next((k for k in RESOLUTIONS if sizes[k] <= most), 1)


def write_weights_table(policy: TrackingPolicy, path: FilePath) -> None:
    """Write a CSV file with the action for each state and each setting of the contexts' weights.

    The weights are multiples of 0.1 or, if the table would pass a million rows, of 0.2, 0.25, 0.5
    or 1. A model whose steps differ, or that has a horizon, also gets a column `step`.
    """
    model = policy.model
    require_writable(path, Kind.WEIGHTS_TABLE, model.sources)
    contexts, resolution = len(model.contexts), table_resolution(model)
    draws = combinations_with_replacement(range(contexts), resolution)
    weights = np.array([np.bincount(drawn, minlength=contexts) for drawn in draws]) / resolution
    shown = [",".join(f"{weight:g}" for weight in row) for row in weights.tolist()]
    states, actions = (
        [quoted(as_text(label)) for label in kind] for kind in (model.states, model.actions)
    )
    has_steps = bool(model.criterion.horizon) or len(model.schedule) > 1
    headings = (quoted(f"weight of {label}") for label in model.contexts)

    def lines(layer: int, state: int) -> bytes:
        action, _ = policy.decide(layer, np.full(len(weights), state), weights)
        place = f"{layer + 1}," * has_steps + states[state]
        rows = zip(shown, action.tolist(), strict=True)
        return "".join(f"{place},{row},{actions[taken]}\n" for row, taken in rows).encode()

    head = "step," * has_steps + f"state,{','.join(headings)},action\n"
    places = sorted(zip(*(column.tolist() for column in model.reachable), strict=True))
    write_together({path: chain([head.encode()], starmap(lines, places))})
