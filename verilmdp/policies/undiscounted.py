"""What a policy collects with neither a horizon nor a discount."""

import numpy as np

from verilmdp.checking import policy_value_bounds
from verilmdp.conventions.rounding import LARGEST
from verilmdp.model.errors import InfiniteTotalError
from verilmdp.model.indexing import Flags, Floats, owners, sums
from verilmdp.planning.totals import plain_mdps, planner
from verilmdp.planning.totals.products import (
    Product,
    chain_of,
    claims_of,
    endless_cycle,
    from_start,
)
from verilmdp.policies.completion import Completed


def by_context(run: Completed) -> Floats:
    """[4, context] the value, its checked bounds, and the probability of the unplanned."""
    planner.load()
    model, policy = run.model, run.policy
    chain = chain_of(model, policy)
    least, most = claims_of(chain), claims_of(chain, 1)
    is_finite = least[chain.is_reached] > -LARGEST
    for context in chain.context[~is_finite][:1].tolist():
        cause = "does not reach its goal with probability 1"
        cause = cause if model.criterion.must_end else "has an infinite or undefined total"
        raise InfiniteTotalError(f"the policy {cause}: {endless_cycle(chain, is_finite, context)}")
    value = from_start(model, policy, (least + most) / 2)
    return np.array(
        [value, *policy_value_bounds(model, policy, least, most), _unplanned(run, chain)]
    )


def _unplanned(run: Completed, chain: Product) -> Floats:
    mdp, owner = chain.mdp, owners(chain.mdp.first_edge)
    goes_on = run.planned_link[chain.arc] & run.planned_action[chain.node][owner]
    at_once = sums(owner, mdp.weight * ~goes_on, len(chain.node))
    mdp = mdp._replace(weight=mdp.weight * goes_on, reward=at_once, exits=at_once > 0)
    later = chain.spread(plain_mdps.best_totals(mdp, 0).value, 0)
    later[:, run.policy.entry[~run.planned_entry]] = 1
    return from_start(run.model, run.policy, later)


def values_at(run: Completed, node: int, among: Flags) -> Floats | None:
    """[context] in these contexts, and 0 in the others. None if one is not finite."""
    is_start = np.zeros((len(among), len(run.policy)), bool)
    is_start[:, node] = among
    claims = claims_of(chain_of(run.model, run.policy, is_start))[:, node]
    return None if (claims[among] == -LARGEST).any() else claims * among
