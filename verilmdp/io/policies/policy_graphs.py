"""A policy graph for people: as a table with a row for each link, and as Graphviz DOT.

Both number the nodes from 1.
"""

from fractions import Fraction

import numpy as np

from verilmdp.io.certificates.plans import as_policy
from verilmdp.io.files import FilePath, write_bytes
from verilmdp.io.models.table_writer import csv_text
from verilmdp.io.tables.cells import as_text
from verilmdp.io.tables.headings import Roles
from verilmdp.io.tables.sheets import Sheet
from verilmdp.model import limits
from verilmdp.model.edges import Observation
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ratio, spelled
from verilmdp.model.policy import Policy

COLUMNS = {
    name: (name.replace("_", ""),)
    for name in ("node", "step", "state", "action", "start", "next_state", "reward", "next_node")
}
ROLES = Roles(
    COLUMNS,
    optional=("step", "reward"),
    may_be_empty=("start", "next_state", "reward", "next_node"),
)


def write_policy_table(policy: Policy | FilePath, path: FilePath) -> None:
    """`start` is a first node's share of the starts in its state."""
    policy = as_policy(policy)
    shares = dict(zip(policy.entry.tolist(), policy.entry_share.tolist(), strict=True))
    rows: list[dict[str, object]] = []
    for node in range(len(policy)):
        head = {
            "node": node + 1,
            "step": policy.layer[node] + 1,
            "state": as_text(policy.states[policy.state[node]]),
            "action": as_text(policy.actions[policy.action[node]]),
            "start": shares.get(node, ""),
        }
        links = [
            {
                "next_state": as_text(policy.states[state]),
                "reward": "" if reward is None else spelled(reward),
                "next_node": after + 1,
            }
            for (state, reward), after in policy.links(node)
        ]
        rows += [head | link for link in links or [{}]]
    unused = {"step": not policy.layer.any(), "reward": not policy.sees_rewards}
    header = [name for name in COLUMNS if not unused.get(name)]
    cells = ([row.get(name, "") for name in header] for row in rows)
    write_bytes(path, csv_text([header, *cells]).encode())


def horizon_in(sheet: Sheet) -> int | None:
    """The last step, if the policy counts steps and leads nowhere from there."""
    if "step" not in sheet.coded:
        return None
    steps, later = sheet.labels("step"), sheet.labels("next_node")
    layers = []
    for row, step in enumerate(steps):
        with located(sheet.place(row)):
            layers.append((_integer("step", step, limits.HORIZON), bool(later[row])))
    last, goes_on = max(layers)
    return None if goes_on else last


def policy_from(sheet: Sheet, model: LMDP) -> Policy:
    """The policy in such a table, which may have been edited."""
    cells = {name: sheet.labels(name) for name in sheet.coded}
    paid = [text for text in dict.fromkeys(sheet.columns.get("reward", ())) if text]
    amounts = dict(zip(paid, sheet.distinct_numbers("reward", paid), strict=True))
    number = {node: at for at, node in enumerate(dict.fromkeys(cells["node"]))}
    nodes: dict[int, tuple[int, int, int]] = {}
    shares: dict[int, int] = {}
    links: dict[tuple[int, Observation], int] = {}
    for row, node in enumerate(map(number.__getitem__, cells["node"])):
        with located(sheet.place(row)):
            layer = (
                _integer("step", cells["step"][row], limits.HORIZON) - 1 if "step" in cells else 0
            )
            state = model.states.typed(cells["state"][row])
            described = layer, state, model.actions.typed(cells["action"][row])
            if nodes.setdefault(node, described) != described:
                raise InputError("an earlier row gives this node another step, state or action")
            if cells["start"][row] not in ("", "0"):
                shares[node] = _integer("start", cells["start"][row], 2**60)
            if not (cells["next_state"][row] or cells["next_node"][row]):
                continue
            if (after := number.get(cells["next_node"][row])) is None:
                raise InputError(f"there is no node {shown(cells['next_node'][row])}")
            if amounts and not sheet.columns["reward"][row]:
                raise InputError("the reward is empty")
            reward = Fraction(*amounts[sheet.columns["reward"][row]]) if amounts else None
            seen = Observation(model.states.typed(cells["next_state"][row]), reward)
            if links.setdefault((node, seen), after) != after:
                raise InputError("an earlier row leads elsewhere after the same observation")
    for (node, seen), after in links.items():
        if nodes[after][1] != seen.state:
            names = list(number)
            raise InputError(
                f"node {names[node]} leads to node {names[after]} on seeing"
                f" {model.states.named(seen.state)}, but that node is for another state"
            )
    if not shares:
        raise InputError("no node has a start")
    observations = {seen: at for at, seen in enumerate(sorted({seen for _, seen in links}))}
    ordered = [(node, observations[seen], links[node, seen]) for node, seen in sorted(links)]
    owner, link_observation, link_node = np.array(ordered, np.int64).reshape(-1, 3).T.copy()
    layers, states, actions = np.array(list(nodes.values())).T.copy()
    entry = sorted(shares, key=lambda node: states[node])
    return Policy(
        states=model.states,
        actions=model.actions,
        observations=tuple(observations),
        entry=np.array(entry),
        entry_share=np.array([shares[node] for node in entry]),
        layer=layers,
        state=states,
        action=actions,
        first_link=np.searchsorted(owner, np.arange(len(nodes) + 1)),
        link_observation=link_observation,
        link_node=link_node,
    )


def _integer(name: str, text: str, most: int) -> int:
    with located(name):
        number, denominator = ratio(text)
        if denominator != 1 or not 1 <= number <= most:
            raise InputError(f"expected an integer from 1 to {most:,}, found {shown(text)}")
    return number


def write_policy_dot(policy: Policy | FilePath, path: FilePath) -> None:
    """A node shows its state and its action. First nodes have a double border."""
    policy = as_policy(policy)
    first = set(policy.entry.tolist())
    lines = ["digraph policy {", "  rankdir=LR;", '  node [shape=box, style="rounded"];']
    for node in range(len(policy)):
        state, action = policy.states[policy.state[node]], policy.actions[policy.action[node]]
        step = f"step {policy.layer[node] + 1}, " if policy.layer.any() else ""
        label = _quoted(f"{node + 1}: {step}{state}\n{action}")
        lines.append(f"  {node + 1} [label={label}{', peripheries=2' * (node in first)}];")
        lines += [
            f"  {node + 1} -> {after + 1}" + f" [label={_quoted(text)}]" * bool(text) + ";"
            for after, text in policy.arrows(node)
        ]
    write_bytes(path, "\n".join([*lines, "}\n"]).encode())


def _quoted(text: str) -> str:
    """Graphviz expands both backslash escapes and HTML entities in a label."""
    escapes = {"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\r": "", "\0": ""}
    return '"' + text.translate(str.maketrans(escapes)) + '"'
