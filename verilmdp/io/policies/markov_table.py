"""A Markov policy as a CSV table, with a row for each step and a column for each state."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from verilmdp.io.files import FilePath, write_bytes
from verilmdp.io.models.formats import as_model
from verilmdp.io.models.table_writer import csv_text
from verilmdp.io.tables.cells import as_text, label_in
from verilmdp.io.tables.grids import Grid, Source
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.policy import Policy

Table = Sequence[Mapping[str, str]]
"""For each step: state -> action."""


def write_markov_table(table: Table, path: FilePath) -> None:
    """A cell is empty where no policy reaches its state at its step."""
    # The fullest step comes first, so that the columns mostly keep the model's order.
    states = list(
        dict.fromkeys(state for row in sorted(table, key=len, reverse=True) for state in row)
    )
    rows = [
        [str(step), *(as_text(row.get(state, "")) for state in states)]
        for step, row in enumerate(table, 1)
    ]
    write_bytes(path, csv_text([["step", *map(as_text, states)], *rows]).encode())


def markov_table_from(grid: Grid) -> Table:
    headings = [label_in(heading.strip()) for heading in grid.header[1]]
    step_at = [heading.casefold() for heading in headings].index("step")
    named = [heading for heading in headings if heading]
    if len(set(named)) < len(named):
        repeated = Counter(named).most_common(1)[0][0]
        raise InputError(f"the state {shown(repeated)} has two columns")
    table: list[dict[str, str]] = []
    columns = [column.respelled(lambda cell: label_in(cell.strip())) for column in grid.columns]
    for line, *cells in zip(grid.lines.tolist(), *(each.cells() for each in columns), strict=True):
        if not any(cells):
            continue
        with located(grid.place(line)):
            if cells[step_at] != str(len(table) + 1):
                raise InputError(f"expected step {len(table) + 1}, found {shown(cells[step_at])}")
            cells[step_at] = ""
            row = {state: cell for state, cell in zip([*headings, ""], cells, strict=True) if cell}
            if "" in row:
                raise InputError(f"{shown(row[''])} has no state above it")
        table.append(row)
    if not any(table):
        raise InputError("the table has no actions")
    return table


def markov_policy(model: LMDP | Source, table: Table) -> Policy:
    """The table as a policy graph. With an infinite horizon its last row holds from then on."""
    model = as_model(model)
    edges, cells = model.edges, []
    for at, row in enumerate(table):
        with located(f"step {at + 1}"):
            cells += [(at, model.states.typed(s), model.actions.typed(row[s])) for s in row]
    if len({cell[:2] for cell in cells}) < len(cells):
        raise InputError("a state has two columns")
    layer, state, action = np.array(sorted(cells), np.int64).reshape(-1, 3).T.copy()
    node_at = np.full((len(table) + 1, len(model.states)), -1)
    node_at[layer, state] = np.arange(len(layer))
    if model.criterion.horizon is None:
        node_at[-1] = node_at[-2]
    choice = model.menu[model.schedule[np.minimum(layer, len(model.schedule) - 1)], state, action]
    acting = np.flatnonzero(choice != UNAVAILABLE)
    owner, edge = model.edges.of(choice[acting])
    after = node_at[layer[acting[owner]] + 1, edges.target[edge]]
    sizes = np.bincount(acting[owner[after >= 0]], minlength=len(layer))
    entry = np.flatnonzero(layer == 0)
    return Policy(
        states=model.states,
        actions=model.actions,
        observations=edges.observations,
        entry=entry,
        entry_share=np.ones_like(entry),
        layer=layer,
        state=state,
        action=action,
        first_link=np.append(0, np.cumsum(sizes)),
        link_observation=edges.observation[edge[after >= 0]],
        link_node=after[after >= 0],
    )
