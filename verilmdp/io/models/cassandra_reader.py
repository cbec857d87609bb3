"""Read a POMDP in Cassandra's .pomdp format, if it has a hidden part that never changes."""

import logging

import numpy as np

from verilmdp.io.files import FilePath, read_bytes
from verilmdp.io.models.cassandra_tables import CassandraFile
from verilmdp.io.models.entries import step_of
from verilmdp.io.models.factoring import FlatPomdp, as_latent_mdp
from verilmdp.io.models.unfolding import require_as_it_stands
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
    reward = file.rewards.numbers(step.values, len(step.weight))
    reward = reward.scaled(-1) if file.has_costs else reward
    moves = Rows(step.first, step.values["next"], step.weight)
    if file.is_mdp:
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
        start = {state: (0, chance) for state, chance in file.start.items()}
        model = as_latent_mdp(FlatPomdp(*labels, start, states, moves, seen, reward), settings)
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
    rows_of, first = row.reshape(len(file.states), -1).tolist(), rows.first.tolist()
    found, is_known, is_done = list(file.start), set(file.start), set[int]()
    for state in found:
        for own in set(rows_of[state]) - is_done:
            new = set(rows.column[first[own] : first[own + 1]].tolist()) - is_known
            found += new
            is_known |= new
            is_done.add(own)
    return np.sort(found)
