"""Read a model together with a policy for it, in any of the forms that we write."""

import re
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from verilmdp.io.certificates.plans import read_policy_and_options
from verilmdp.io.files import FilePath
from verilmdp.io.models.formats import Reading, as_model, read_model_over, table_options
from verilmdp.io.models.table_writer import TABLES
from verilmdp.io.policies.markov_table import Table, markov_policy, markov_table_from
from verilmdp.io.policies.policy_graphs import ROLES, horizon_in, policy_from
from verilmdp.io.tables.grids import Source
from verilmdp.io.tables.sources import Tables
from verilmdp.model.errors import InputError, located
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import Options, Rewards, TableOptions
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
    both, applied = read_both(model, policy, reading)
    table_options(reading).require_applied(applied)
    return both


def as_model_and_policy[Given: (Policy, Policy | None)](
    model: LMDP | Source, policy: Given | FilePath
) -> tuple[LMDP, Given]:
    """Where either is a file, it is read as `read_model_and_policy` would."""
    if isinstance(policy, str | PathLike):
        return read_both(model, policy, {})[0]
    if not isinstance(policy, Policy | None):
        raise InputError(f"expected a policy graph or its file, found a {type(policy).__name__}")
    return as_model(model), policy


def read_both(
    model: LMDP | Source, policy: FilePath, reading: Reading
) -> tuple[ModelAndPolicy, TableOptions]:
    """With the options for tables that applied; the others may be meant for a history."""
    tables = Tables(table_options(reading))
    if Path(policy).suffix.casefold() in TABLES:
        loaded, found = _with_table(model, policy, reading, tables)
    else:
        found, options, beside = read_policy_and_options(policy)
        ends = not np.diff(found.first_link)[found.layer == found.layer.max(initial=0)].any()
        horizon = int(found.layer.max(initial=0)) + 1 if ends else None
        horizon = found.horizon if isinstance(found, FactoredPolicy) else horizon
        shown = Options(horizon, rewards=_kind(found.sees_rewards))
        loaded = _model_over(model, reading, options, beside.over(shown))
    loaded = replace(loaded, sources=(*loaded.sources, Path(policy).resolve()))
    return ModelAndPolicy(loaded, found), loaded.options.table | tables.applied


def _model_over(model: LMDP | Source, reading: Reading, earlier: Options, beside: Options) -> LMDP:
    return model if isinstance(model, LMDP) else read_model_over(model, reading, earlier, beside)


def _with_table(
    source: LMDP | Source, path: FilePath, reading: Reading, tables: Tables
) -> tuple[LMDP, Policy]:
    with located(path):
        if len(grids := tables.grids(path, _likeness, 2)) != 1:
            raise InputError("a policy's table needs one sheet, and a column step or next_node")
        if _has(grids[0].header[1], "next[ _]?node"):
            sheet = tables.sheet(path, ROLES)
            shown = Options(horizon_in(sheet), rewards=_kind("reward" in sheet.coded))
            build = partial(policy_from, sheet)
        else:
            table = markov_table_from(grids[0])
            shown = Options(len(table) if len(table) > 1 else None, rewards="hidden")
            build = partial(_from_markov_table, table)
    model = _model_over(source, reading, Options(), shown)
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
