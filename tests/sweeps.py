"""Specs and helpers for the tests of sweeps."""

import psutil

from tests.files import BENCH, TWO_DRUGS

LOCKS = {"family": "lock", "length": [2, 3, 4]}
DRUGS = {"name": "drugs", "file": str(TWO_DRUGS)}
# No search closes this gap, so the cell runs until something ends it.
HARD = {"name": "hard", "file": str(BENCH / "many-L12.json"), "horizon": 40}
ENDLESS = {"name": "endless", "method": "search", "gap": 0, "only": "hard"}


def spec(instances=LOCKS, methods="search", **more):
    return {"instances": instances, "methods": methods, "plots": [], **more}


def column(table, name):
    return [row[name] for row in table.rows]


def untimed(table):
    return [row | {"seconds": None} for row in table.rows]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def runners(parent=None):
    """The living processes that run cells for this one."""
    found = []
    for child in psutil.Process(parent).children():
        try:
            found += [child] * ("verilmdp.experiments.child" in child.cmdline())
        except psutil.NoSuchProcess:
            continue
    return found
