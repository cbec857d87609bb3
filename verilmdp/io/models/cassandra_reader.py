"""Read a Cassandra .pomdp file: a POMDP with a fixed hidden part, or an MDP."""

import logging
from fractions import Fraction

from verilmdp.io.files import FilePath, read_bytes
from verilmdp.io.models.cassandra_tables import FlatPomdp
from verilmdp.io.models.factoring import as_latent_mdp
from verilmdp.io.models.unfolding import require_as_it_stands
from verilmdp.model.errors import located
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Law
from verilmdp.model.lmdp import LMDP, assemble
from verilmdp.model.numbers import Normalizer
from verilmdp.model.options import Options, parse_options

log = logging.getLogger(__name__)


def read_cassandra(path: FilePath, options: Options, normalizer: Normalizer) -> LMDP:
    require_as_it_stands(content := read_bytes(path), options)
    # The format is ASCII, but comments come in any encoding.
    flat = FlatPomdp(content.decode("utf-8-sig", "replace"), normalizer)
    with located(f"line {flat.discount_line}"):
        own = parse_options(discount=flat.discount, rewards="hidden")
    model = (_as_mdp if flat.is_mdp else as_latent_mdp)(flat, options.over(own))
    if flat.has_costs:
        log.warning("%s: the file's costs are read as negative rewards", path)
    return model


def _as_mdp(flat: FlatPomdp, settings: Options) -> LMDP:
    def law(state: int, action: int) -> Law:
        return Law.of((to, paid, weight) for to, _, paid, weight in flat.outcomes(state, action))

    total = sum(weight for _, weight in flat.start)
    start = {state: Fraction(weight, total) for state, weight in flat.start}
    return assemble(
        flat.states,
        flat.actions,
        Labels("context", ["0"]),
        weights=[Fraction(1)],
        # Only a POMDP's start is uniform by the format's own rule.
        initial=[start] if flat.has_start else None,
        rules={
            (state, action): (law(state, action),)
            for state in range(len(flat.states))
            for action in range(len(flat.actions))
        },
        settings=settings,
    )
