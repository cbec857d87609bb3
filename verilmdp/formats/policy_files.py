"""Read a model together with a policy for it, in any of the forms that we write."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from verilmdp.formats.files import FilePath
from verilmdp.formats.grids import Source, read_grid
from verilmdp.formats.markov_table import Table, markov_policy, markov_table_from
from verilmdp.formats.models import Reading, read_model_over
from verilmdp.formats.plans import read_policy_and_options
from verilmdp.formats.policy_graphs import horizon_in, policy_from, policy_sheet
from verilmdp.formats.table_writer import TABLES
from verilmdp.model.errors import InputError, located
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import Options, Rewards
from verilmdp.model.policy import Policy


class ModelAndPolicy(NamedTuple):
    model: LMDP
    policy: Policy


def read_model_and_policy(
    model: Source, policy: FilePath, **reading: Unpack[Reading]
) -> ModelAndPolicy:
    """A model, and a certificate, policy file, Markov table or table of a policy graph.

    The options are those of `read_model`. Those that a certificate was solved with fill in for
    them, and what the policy shows of its problem fills in what a table of models leaves open.
    """
    if Path(policy).suffix.casefold() in TABLES:
        loaded, found = _with_table(model, policy, reading)
    else:
        found, options, beside = read_policy_and_options(policy)
        ends = not np.diff(found.first_link)[found.layer == found.layer.max(initial=0)].any()
        horizon = int(found.layer.max(initial=0)) + 1 if ends else None
        shown = Options(horizon, rewards=_kind(found.sees_rewards))
        loaded = read_model_over(model, reading, options, beside.over(shown))
    return ModelAndPolicy(replace(loaded, sources=(*loaded.sources, Path(policy).resolve())), found)


def _with_table(source: Source, path: FilePath, reading: Reading) -> tuple[LMDP, Policy]:
    with located(path):
        grid = read_grid(path, _likeness)
        if grid is None:
            raise InputError("a policy's table needs a column named step or next_node")
        if _has(grid.header[1], "next[ _]?node"):
            sheet = policy_sheet(path)
            shown = Options(horizon_in(sheet), rewards=_kind("reward" in sheet.coded))
            build = partial(policy_from, sheet)
        else:
            table = markov_table_from(grid)
            shown = Options(len(table) if len(table) > 1 else None, rewards="hidden")
            build = partial(_from_markov_table, table)
    model = read_model_over(source, reading, Options(), shown)
    with located(path):
        return model, build(model)


def _kind(sees_rewards: bool) -> Rewards:
    return "observed" if sees_rewards else "hidden"


def _from_markov_table(table: Table, model: LMDP) -> Policy:
    """A single row is a rule for every step."""
    return markov_policy(model, table if table[1:] else [*table] * (model.criterion.horizon or 1))


def _likeness(row: list[str]) -> float:
    return min(len(row), 2) * _has(row, "step|next[ _]?node")


def _has(row: list[str], heading: str) -> bool:
    return any(re.fullmatch(heading, cell.strip(), re.IGNORECASE) for cell in row)
