"""A best-first search of the graph of beliefs, as in LAO* (Hansen and Zilberstein, 2001).

An action that was not tried counts only its own Bellman gap. Each round solves the graph so far for
the least regret, takes among the best actions those that end soonest, and tries more actions where
that policy needs them. Beliefs that are sets of contexts are exact. Others are rounded, which still
gives policies, but a weaker upper bound.
"""

import numpy as np

from verilmdp.model.certificate import Interpolations, Points
from verilmdp.model.indexing import Flags, Floats, Indices, entries_of, offsets, owners
from verilmdp.model.policy import Policy
from verilmdp.planning.totals import belief_loops as loops
from verilmdp.planning.totals import plain_mdps
from verilmdp.planning.totals.belief_loops import ACTIONS, LINKS, MEMBERS, NODES, WORK
from verilmdp.planning.totals.graph_loops import NONE, Mdp, mark_reached
from verilmdp.planning.totals.told import TIE, Told

LEAST_PRIOR, FIRST_BITS = 1e-40, 6
UNTRIED_STEPS = 1e4
"""A policy that is complete is preferred to one that is this much quicker."""
# Measured, in nanoseconds: a round, an entry of the graph in it, and a unit of the loops' work.
ROUND_WORK, ENTRY_WORK, UNIT_WORK = 1e6, 300, 3


class BeliefGraph:
    def __init__(self, told: Told, prior: Floats, fineness: int) -> None:
        """Each step of `fineness` halves the rounding of likelihoods, and widens their range."""
        self.told, self.fineness, edges = told, fineness, told.model.edges
        self.model = loops.Unrolled(
            edges.first,
            edges.target,
            edges.probability.T.copy(),
            told.choice_at,
            told.following,
            told.step_state_at,
            told.finite.T.copy(),
            told.matters,
            np.where(told.is_ruinous, np.inf, told.gap),
            told.steps,
            prior.clip(LEAST_PRIOR),
            2.0**fineness,
            (FIRST_BITS + 2 * fineness) << fineness,
            TIE * told.size,
        )
        starts = len(edges.opening)
        self.tables = loops.Tables(
            np.empty(0, loops.NODE),
            np.empty((0, told.choice_at.shape[1]), loops.OPTION),
            np.empty(0, loops.MEMBER),
            np.empty(0, loops.ACTION),
            np.empty(0, loops.LINK),
            buckets=np.empty(0, np.int64),
            counts=np.zeros(6, np.int64),
            exact=np.empty(len(prior)),
        )
        likelihoods = edges.initial.T[edges.opening] * told.matters[:starts] * (prior > 0)
        self._grow(starts)
        self.roots = np.array(
            [loops.add_root(self.model, self.tables, *root) for root in enumerate(likelihoods)]
        )
        self.masses, self._prior = likelihoods @ prior, prior
        self._has_rare_edges = edges.probability[edges.probability > 0].min() < 1e-8
        self.spent, self._is_barred = 0.0, np.zeros(0, bool)
        self._solve()

    def bytes_held(self) -> int:
        """With what a round takes on top."""
        return 3 * sum(table.nbytes for table in self.tables)

    def _grow(self, more: int) -> None:
        tables, contexts = self.tables, len(self.model.prior)
        nodes, members, actions, links = 2 * tables.counts[:WORK] + more + 64
        for table, size in zip(
            tables, (nodes, nodes, members + more * contexts, actions, links), strict=False
        ):
            table.resize((max(size, len(table)), *table.shape[1:]), refcheck=False)
        self.tables = tables._replace(buckets=np.full(4 << int(nodes).bit_length() - 1, NONE))
        loops.rehash(self.tables)

    def advance(self, work: float, memory: float) -> bool:
        """One round, of about this many nanoseconds at most. False if memory is short."""
        counts, tips, widest = self.tables.counts, self.tips, self.told.model.edges.widest
        before, has_room = int(counts[WORK]), True
        until = before + int(work / UNIT_WORK)
        while (done := loops.unfold(self.model, self.tables, tips, widest, until)) < 0:
            if not (has_room := 2 * self.bytes_held() < memory):
                break
            tips = tips[NONE - done :]
            self._grow(2 * widest * self.tables.options.shape[1])
        self.spent += UNIT_WORK * int(counts[WORK] - before)
        self._solve()
        return has_room

    @property
    def is_exact(self) -> bool:
        links = self.tables.links[: self.tables.counts[LINKS]]
        return bool((links["fit"] >= links["weight"] * (1 - 1e-12)).all())

    def _as_mdp(self) -> tuple[Mdp, Indices]:
        """The actions that were tried, and then each node's next one; and their old numbers."""
        tables, counts = self.tables, self.tables.counts
        tried, links = tables.actions[: counts[ACTIONS]], tables.links[: counts[LINKS]]
        open_at = np.flatnonzero(tables.nodes["next"][: counts[NODES]] != NONE)
        cost = tables.options["cost"][open_at].min(axis=1)
        return plain_mdps.listed(
            int(counts[NODES]),
            np.append(tried["node"], open_at),
            np.append(tried["first_link"], np.full(len(open_at) + 1, len(links))),
            links["node"].astype(np.int64),
            links["weight"].clip(1e-300),
            -np.append(tried["cost"], cost),
            np.append(tried["exits"] > 0, open_at >= 0),
        )

    def _solve(self) -> None:
        tables, counts, tie = self.tables, self.tables.counts, self.model.tie
        nodes, (mdp, number) = tables.nodes[: counts[NODES]], self._as_mdp()
        self._is_barred = np.pad(self._is_barred, (0, len(nodes) - len(self._is_barred)))
        owner, staying = owners(mdp.first_action), -nodes["known"].clip(0)
        if self.told.model.criterion.must_end:
            staying -= np.inf
        allowed = mdp
        if self._is_barred.any():
            allowed = plain_mdps.with_exits(mdp, ~self._is_barred[owner], owner[:0])
            number, owner = number[~self._is_barred[owner]], owner[~self._is_barred[owner]]
        value, is_internal = plain_mdps.best_totals(allowed, staying)
        self.regrets, is_root = -value, self.roots != NONE
        self.regret = float(self.masses[is_root] @ self.regrets[self.roots[is_root]])

        # The ties, each at the cost of a step. Where staying for ever is best, that ends it.
        stays = is_internal & (value <= staying + tie)[owner]
        is_tied = plain_mdps.earnings(allowed, value) >= value[owner] * (1 + 1e-9) - 4 * tie
        is_staying = np.bincount(owner[stays], minlength=len(nodes)) > 0
        tied = np.flatnonzero(
            np.where(is_staying[owner], stays, is_tied & (value[owner] > -np.inf))
        )
        is_untried, at = number[tied] >= counts[ACTIONS], owner[tied]
        steps = 1 + is_untried * (UNTRIED_STEPS + tables.options["steps"][at, nodes["next"][at]])
        sizes = np.diff(allowed.first_edge)[tied]
        edge = entries_of(allowed.first_edge, tied)[1][~stays[tied].repeat(sizes)]
        quickest = Mdp(
            offsets(np.bincount(at, minlength=len(nodes))),
            offsets(sizes * ~stays[tied]),
            allowed.target[edge],
            allowed.weight[edge],
            -steps,
            allowed.exits[tied] | stays[tied],
        )
        earned = plain_mdps.earnings(quickest, plain_mdps.best_totals(quickest).value)
        taken = np.append(tied, NONE)[plain_mdps.best_actions(quickest, earned.clip(-1e300))]
        self._taken = np.append(number, counts[ACTIONS])[taken]
        """[node] its row of `actions`, if that is below their count."""
        self._reached = self._reach(allowed, taken)
        tips = self._reached[self._taken[self._reached] >= counts[ACTIONS]]
        self.tips = tips[(nodes["next"][tips] != NONE) & (value[tips] > -np.inf)]
        self.spent += ROUND_WORK + ENTRY_WORK * (len(mdp.target) + len(mdp.exits))

    def _reach(self, mdp: Mdp, taken: Indices) -> Indices:
        """The nodes that [node] these actions lead to from the roots."""
        is_reached = np.zeros((1, len(taken)), bool)
        is_reached[0, self.roots[self.roots != NONE]] = True
        after = mdp.target[entries_of(mdp.first_edge, taken[taken != NONE])[1]]
        first, sure = offsets(np.append(np.diff(mdp.first_edge), 0)[taken]), np.ones((1, 1))
        sure.flags.writeable = False
        mark_reached(first, 0 * after, after, sure, is_reached, np.empty_like(taken))
        return np.flatnonzero(is_reached)

    def _links_of(self, tried: Indices) -> tuple[Indices, Indices]:
        counts = self.tables.counts
        first = np.append(self.tables.actions["first_link"][: counts[ACTIONS]], counts[LINKS])
        return entries_of(first, tried)

    def _members_of(self, node: Indices) -> tuple[Indices, Indices]:
        counts = self.tables.counts
        first = np.append(self.tables.nodes["first_member"][: counts[NODES]], counts[MEMBERS])
        return entries_of(first, node)

    def policy(self) -> Policy:
        """Where the graph ends, a Markov policy takes over. Its nodes come first."""
        told, tables, edges = self.told, self.tables, self.told.model.edges
        node = self._reached[self._taken[self._reached] < tables.counts[ACTIONS]]
        number = np.full(tables.counts[NODES] + 1, NONE)
        number[node], tried = len(told.state) + np.arange(len(node)), self._taken[node]
        score = (told.gap @ self._prior) / told.size + 1e-9 * (told.steps @ self._prior)
        usual = np.where(told.choice_at == NONE, np.inf, score).argmin(axis=1)
        step_state = np.append(np.arange(len(usual)), tables.nodes["step_state"][node])
        action = np.append(usual, tables.actions["action"][tried])
        choice = told.choice_at[step_state, action]
        after, first = told.successors(step_state, choice), offsets(np.diff(edges.first)[choice])
        owner, link = self._links_of(tried)
        at, child = (
            first[len(usual) + owner] + tables.links["outcome"][link],
            tables.links["node"][link],
        )
        after[at] = np.where(number[child] == NONE, after[at], number[child])
        entry = np.where(number[self.roots] == NONE, np.arange(len(self.roots)), number[self.roots])
        return Policy(
            states=told.model.states,
            actions=told.model.actions,
            observations=edges.observations,
            entry=entry,
            entry_share=np.ones_like(entry),
            layer=told.layer[step_state],
            state=told.state[step_state],
            action=action,
            first_link=first,
            link_observation=edges.observation[edges.of(choice)[1]],
            link_node=after,
        )

    def beliefs(self) -> tuple[Points, Interpolations, Indices]:
        """The nodes with a regret, their links, and [start] the root's point or NONE."""
        tables, counts = self.tables, self.tables.counts
        node, number = (
            np.flatnonzero(self.regrets > self.model.tie),
            np.full(counts[NODES] + 1, NONE),
        )
        number[node], tried = np.arange(len(node)), tables.actions[: counts[ACTIONS]]
        belief, (owner, member) = np.zeros((len(self._prior), len(node))), self._members_of(node)
        belief[tables.members["context"][member], owner] = tables.members["weight"][member]
        kept = np.flatnonzero(number[tried["node"]] != NONE)
        kept = kept[np.lexsort((tried["action"][kept], tried["node"][kept]))]
        owner, link = self._links_of(kept)
        is_useful = number[tables.links["node"][link]] != NONE
        links, sources = tables.links[link[is_useful]], tried[kept[owner[is_useful]]]
        covers = Interpolations(
            number[sources["node"]],
            sources["action"].copy(),
            links["outcome"].astype(np.int64),
            np.arange(len(links) + 1),
            number[links["node"]],
            links["fit"].copy(),
        )
        points = Points(tables.nodes["step_state"][node], belief, self.regrets[node])
        return points, covers, number[self.roots]

    def bar_traps(self) -> bool:
        """Rule out the nodes from which some context cannot end at all. False if there is none.

        The graph takes a belief for one that is drawn anew at each step, so there one context's
        end can pass for another's.
        """
        told, tables, counts = self.told, self.tables, self.tables.counts
        is_allowed: Flags = self.regrets < np.inf
        tried, links = tables.actions[: counts[ACTIONS]], tables.links[: counts[LINKS]]
        is_safe = is_allowed[tried["node"]]
        is_safe[self._links_of(np.arange(len(tried)))[0][~is_allowed[links["node"]]]] = False
        safe, (node, member) = np.flatnonzero(is_safe), self._members_of(np.arange(counts[NODES]))
        context, step_state = tables.members["context"][member], tables.nodes["step_state"][node]
        owner, link = self._links_of(safe)
        source = tried[safe[owner]]
        choice = told.choice_at[tables.nodes["step_state"][source["node"]], source["action"]]
        edge = told.model.edges.first[choice] + links["outcome"][link]
        arc, later = self._members_of(links["node"][link].astype(np.int64))
        keys = node * len(self._prior) + context
        earlier = keys.searchsorted(source["node"][arc] * len(self._prior) + context[later])
        # A context ends where an action's links lose some of its probability.
        action, own = self._members_of(tried["node"][safe])
        pair = (action * len(keys) + own).searchsorted(owner[arc] * len(keys) + earlier)
        kept = np.bincount(pair, self.model.probability[edge[arc], context[later]], len(own))
        can_end = (tables.nodes["next"][node] != NONE) & is_allowed[node]
        can_end |= told.can_stay[told.product.number[context, step_state]]
        can_end[
            own[(tried["exits"][safe][action] > 0) & ((kept < 1 - 1e-9) | self._has_rare_edges)]
        ] = True
        unit = np.ones(len(later))
        steps = plain_mdps.listed(
            len(node), earlier, np.arange(len(later) + 1), later, unit, unit, unit < 0
        )
        ends = plain_mdps.with_exits(steps[0], unit > 0, np.flatnonzero(can_end))
        trapped = node[plain_mdps.distances(ends)[0] == NONE]
        if not is_allowed[trapped].any():
            return False
        self._is_barred[trapped] = True
        self._solve()
        return True

    def caught(self) -> str:
        """Where every policy can end up for ever, once the regret is infinite."""
        mdp, nodes, model = self._as_mdp()[0], self.tables.nodes, self.told.model
        node, path = (
            int(self.roots[(self.roots != NONE) & (self.regrets[self.roots] == np.inf)][0]),
            [],
        )
        while node not in path:
            path.append(node)
            after = mdp.target[slice(*mdp.first_edge[mdp.first_action[node : node + 2]])]
            node = int([*after[self.regrets[after] == np.inf], node][0])
        names = [repr(model.states[self.told.state[nodes["step_state"][at]]]) for at in path]
        cycle = names[path.index(node) :]
        return (
            f"without knowing the context, it cannot safely leave state {cycle[0]}"
            + f" and the cycle {' -> '.join([*cycle[:8], cycle[0]])}" * (len(cycle) > 1)
        )
