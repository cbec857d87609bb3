"""Read a POMDP in Cassandra's .pomdp format, if it has a hidden part that never changes."""

import logging

import numpy as np

from verilmdp.io.files import FilePath, read_bytes
from verilmdp.io.models.cassandra_tables import CassandraFile
from verilmdp.io.models.entries import step_of
from verilmdp.io.models.factoring import as_latent_mdp
from verilmdp.io.models.unfolding import require_as_it_stands
from verilmdp.io.models.views import FlatPomdp
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Indices
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Normalizer
from verilmdp.model.options import Options, parse_options
from verilmdp.model.rows import Rows

log = logging.getLogger(__name__)


def read_cassandra(path: FilePath, options: Options, normalizer: Normalizer) -> LMDP:
    require_as_it_stands(content := read_bytes(path), options)
    # The format is ASCII, but comments come in any encoding.
    file = CassandraFile(content.decode("utf-8-sig", "replace"), normalizer)
    try:
        settings = options.over(parse_options(discount=file.discount, rewards="hidden"))
    except InputError as error:
        raise file.refusal("discount", error) from None
    states = np.arange(len(file.states)) if file.is_mdp else _reachable(file)
    given = _pairs(file, states)
    step = step_of([file.moves, file.signals], given, len(given["state"]), normalizer)
    reward = file.rewards.numbers(step.values, step.size)
    reward = reward.scaled(-1) if file.has_costs else reward
    if file.is_mdp:
        moves = Rows(step.first, step.values["next"], step.weights())
        dynamics = Dynamics.paying(moves, reward, np.arange(len(moves))[:, None])
        model = assemble(
            file.states,
            file.actions,
            Labels("context", ["0"]),
            # Only a POMDP's start is uniform by the format's own rule.
            initial=[file.start] if file.has_start else None,
            rules=Rules.at_all_steps(dynamics, given["state"], given["action"]),
            settings=settings,
        )
    else:
        labels, seen = (file.states, file.actions, file.observations), step.values["observation"]
        start = {state: (0, probability) for state, probability in file.start.items()}
        model = as_latent_mdp(
            FlatPomdp(*labels, start, states, step, step.values["next"], seen, reward), settings
        )
    if file.has_costs:
        log.warning("%s: the file's costs are read as negative rewards", path)
    return model


def _pairs(file: CassandraFile, states: Indices) -> dict[str, Indices]:
    actions = np.arange(len(file.actions))
    return {"state": states.repeat(len(actions)), "action": np.tile(actions, len(states))}


def _reachable(file: CassandraFile) -> Indices:
    """The states whose rows matter; the others' are not tested."""
    given = _pairs(file, np.arange(len(file.states)))
    (rows, _), row = file.moves.rows(given, len(given["state"]))
    # A graph in which each state leads to its rows, and each row to its next states.
    size, width = len(file.states), len(file.actions)
    first = np.append(np.arange(size) * width, size * width + rows.first).tolist()
    targets, found = np.append(size + row, rows.column).tolist(), list(file.start)
    is_found = np.isin(np.arange(len(first)), found).tolist()
    for node in found:
        for after in targets[first[node] : first[node + 1]]:
            if not is_found[after]:
                is_found[after] = True
                found.append(after)
    return np.flatnonzero(is_found[:size])
