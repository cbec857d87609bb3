"""Sizes past which input is refused. docs/limits.md lists them for users."""

import math

from verilmdp.model.errors import InputError

FILE_BYTES = 2**30
TABLE_BYTES = 2**33
NESTING = 32
PRISM_NESTING = 200
HIDDEN_SETTINGS = 100_000
# A compressed file may unpack to this many bytes, and to this many times its own size on top.
UNPACKED_BYTES = 2**22
SWELLING = 500
# A workbook may take this much memory to open, and this many times its unpacked size on top.
WORKBOOK_MEMORY = 2**28
WORKBOOK_GROWTH = 16
NUMBER_CHARACTERS = 1000
EXPONENT = 400
MAGNITUDE = 10**100
DENOMINATOR_BITS = 10_000
JOINT_DENOMINATOR_BITS = 100_000
HORIZON = 1_000_000
# Nearer to 1, rounding allowances outgrow the contraction that an infinite horizon needs.
LARGEST_DISCOUNT = "0.999999"
# With neither a horizon nor a discount, floats must tell what is possible from what is not.
LEAST_UNDISCOUNTED = "1e-140"
OUTCOMES = 100_000_000
ROW_OUTCOMES = 10_000_000
EDGE_ENTRIES = 300_000_000
TABLE_ENTRIES = 100_000_000
# Wildcards, the POMDP formats and exports all spell out what a model stores once.
SPELLED_OUT = 20_000_000
DECLARED_VALUES = 1_000_000
VIEWS_OF_AN_OBSERVATION = 1000
CONSTRUCTED_OUTCOMES = 5_000_000
FORMULA_BYTES = 2**27
VARIABLES = 10_000_000
EXACT_BYTES = 500_000_000
EXACT_WORK = 10_000_000_000
MOMENTS = 5_000_000
DEGREE = 1000
ITEM_OUTCOMES = 50_000_000
MATCHED_CONTEXTS = 1000
MATCHED_UNKNOWNS = 6000
GRID = 10**9
ENUMERATED_VECTORS = 2_000_000
ENUMERATED_WEIGHTS = 20_000
BOX_CORNERS = 1024
ENCLOSED_MOMENTS = 250
FIELD_WORK = 10_000_000
LEARNED_MOMENTS = 2_000_000
EXPLORATION_ENTRIES = 30_000_000
TALLY_ENTRIES = 60_000_000
PROOF_CHARACTERS = 100_000
SQUARED_TERMS = 250_000
LEAF_TERMS = 100_000
LOGGED_REWARDS = 100_000
DISCOVERED_REWARDS = 256
FITTED_CONTEXTS = 100
SPACE = 1_000_000
EPISODES = 100_000_000
COUNTED_EPISODES = 10**12
LEARNED_TABLE = 10_000_000
KEPT_STEPS = 40_000_000
SPEC_BYTES = 2**20
SWEEP_RUNS = 100_000
LOCK_KEYS = 4096
SWEEP_PLOTS = 100
SWEEP_WORKERS = 1024


def require_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"too large: {size:,} {what}, and the limit is {limit:,}")


def require_amount(name: str, number: float | None) -> None:
    if number is not None and not 0 <= number < math.inf:
        raise InputError(f"{name} must be a finite number from 0, found {number}")
