"""Turn the search's tables into a certificate, keeping only what the start depends on."""

import numpy as np

from verilmdp.model.certificate import Certificate, Interpolations, Opening, Points, QmdpValues
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.policy import Policy
from verilmdp.planning.search.policies import link_count
from verilmdp.planning.search.tables import (
    INTERPOLATIONS,
    LINKS,
    NODES,
    NONE,
    POINTS,
    TERMS,
    Plans,
    Proof,
    Unrolled,
)
from verilmdp.planning.search.workspace import Roots, Workspace
from verilmdp.runtime.compilation import entry, inlined


@inlined
def _keep(old: int, number: Indices, kept: Indices, count: int) -> int:
    """Give `old` a number in the certificate if it has none, and return the new count."""
    if number[old] != NONE:
        return count
    number[old], kept[count] = count, old
    return count + 1


@entry
def _collect_nodes(
    model: Unrolled,
    plans: Plans,
    number: Indices,
    kept: Indices,
    count: int,
    first_link: Indices,
    observation: Indices,
    links: Indices,
) -> int:
    done = first_link[0] = 0
    while done < count:
        node, at = plans.nodes[kept[done]], first_link[done]
        first_edge = model.first_edge[model.choice[node["step_state"], node["action"]]]
        size = link_count(model, node["step_state"], node["action"])
        for link in range(size):
            after = plans.links[node["first_link"] + link]
            count = _keep(after, number, kept, count)
            links[0, at + link], links[1, at + link] = observation[first_edge + link], number[after]
        done += 1
        first_link[done] = at + size
    return count


@entry
def _collect_points(
    model: Unrolled,
    proof: Proof,
    number: Indices,
    kept: Indices,
    count: int,
    in_full: int,
    interpolations: Indices,
    term_point: Indices,
    term_weight: Floats,
    margin: float,
) -> tuple[int, int]:
    done = interpolation_count = term_count = interpolations[3, 0] = 0
    while done < count:
        point = proof.points[kept[done]]
        # The checker wants the regret with a little to spare; once it is there, the rest can go.
        needed = np.inf if done < in_full else point["regret"] * (1 + 2 * margin)
        for action in range(proof.claims.shape[1]):
            claim = proof.claims[kept[done], action]
            proved = claim["bellman_gap"]
            if claim["first_interpolation"] == NONE:
                continue
            for link in range(link_count(model, point["step_state"], action)):
                interpolation = proof.interpolations[claim["first_interpolation"] + link]
                if interpolation["size"] == 0 or proved >= needed:
                    continue
                for index in range(
                    interpolation["first_term"], interpolation["first_term"] + interpolation["size"]
                ):
                    after, weight = proof.terms[index]["point"], proof.terms[index]["weight"]
                    count = _keep(after, number, kept, count)
                    term_point[term_count], term_weight[term_count] = number[after], weight
                    term_count += 1
                    proved += weight * proof.points[after]["regret"]
                interpolations[0, interpolation_count], interpolations[1, interpolation_count] = (
                    done,
                    action,
                )
                (
                    interpolations[2, interpolation_count],
                    interpolations[3, interpolation_count + 1],
                ) = link, term_count
                interpolation_count += 1
        done += 1
    return count, interpolation_count


def extract_certificate(
    work: Workspace, roots: Roots, entry: Indices, entry_share: Indices, in_full: Indices
) -> Certificate:
    """The points `in_full` come first, with all that is proved about each of their actions."""
    lmdp, step_states = work.lmdp, len(work.layer)
    policy, values = extract_policy(work, entry, entry_share)
    points, interpolations = _points(work, np.concatenate([in_full, roots.points]), len(in_full))
    weight = roots.masses * (1 - work.control[0]["regret_margin"])
    useful = np.flatnonzero(weight > 1e-90)
    return Certificate.about(
        lmdp,
        policy=policy,
        values=values,
        ceilings=QmdpValues(work.layer, work.state, work.model.qmdp[:step_states].T.copy()),
        points=points,
        covers=interpolations,
        opening=Opening(len(in_full) + useful, weight[useful]),
    )


def _numbering(size: int, first: Indices) -> tuple[Indices, Indices]:
    number, kept = np.full(size, NONE), np.empty(size, np.int64)
    number[first], kept[: len(first)] = np.arange(len(first)), first
    return number, kept


def extract_policy(work: Workspace, entry: Indices, entry_share: Indices) -> tuple[Policy, Floats]:
    """The policy that starts from these distinct nodes, and its values by context and node."""
    lmdp, plans, used = work.lmdp, work.plans, work.pools["used"]
    number, kept = _numbering(used[NODES], entry)
    first_link, links = np.empty(used[NODES] + 1, np.int64), np.empty((2, used[LINKS]), np.int64)
    count = _collect_nodes(
        work.model, plans, number, kept, len(entry), first_link, lmdp.edges.observation, links
    )
    kept, (observation, node) = kept[:count], links[:, : first_link[count]]
    step_state = plans.nodes["step_state"][kept]
    policy = Policy(
        states=lmdp.states,
        actions=lmdp.actions,
        observations=lmdp.edges.observations,
        entry=np.arange(len(entry)),
        entry_share=entry_share,
        layer=work.layer[step_state],
        state=work.state[step_state],
        action=plans.nodes["action"][kept].astype(np.int64),
        first_link=first_link[: count + 1],
        link_observation=observation,
        link_node=node,
    )
    return policy, plans.values.take(kept, axis=0).T.copy()


def _points(work: Workspace, first: Indices, in_full: int) -> tuple[Points, Interpolations]:
    proof, used, margin = work.proof, work.pools["used"], work.control[0]["regret_margin"]
    number, kept = _numbering(used[POINTS], first)
    interpolations = np.empty((4, used[INTERPOLATIONS] + 1), np.int64)
    point, weight = np.empty(used[TERMS], np.int64), np.empty(used[TERMS])
    count, size = _collect_points(
        work.model, proof, number, kept, len(first), in_full, interpolations, point, weight, margin
    )
    kept, terms = kept[:count], interpolations[3, size]
    source, action, outcome = interpolations[:3, :size]
    return (
        Points(
            proof.points["step_state"][kept].astype(np.int64),
            proof.belief.take(kept, axis=0).T.copy(),
            proof.points["regret"][kept],
        ),
        Interpolations(
            source, action, outcome, interpolations[3, : size + 1], point[:terms], weight[:terms]
        ),
    )
