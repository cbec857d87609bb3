"""All the claims, by paper."""

from collections.abc import Callable, Iterator

from verilmdp.papers.claims import information, lower_bounds, planning, reward_mixing
from verilmdp.papers.claims.claim import Claim

_PAPERS: dict[str, tuple[Callable[[], Iterator[Claim]], ...]] = {
    "separation": (
        lower_bounds.locks,
        lower_bounds.decodable_locks,
        lower_bounds.codes,
        lower_bounds.families,
        lower_bounds.augmentation,
        lower_bounds.prefixes,
        planning.embedding,
        planning.decoding,
        planning.short_memory,
    ),
    "reward-mixing": (
        information.discrepancy,
        reward_mixing.moments,
        reward_mixing.grid_degrees,
        reward_mixing.lower_bound,
        information.information,
        reward_mixing.estimates,
    ),
}


def check_claims() -> dict[str, list[Claim]]:
    """Build each instance and test each statement, for "separation" and "reward-mixing"."""
    return {paper: [row for part in parts for row in part()] for paper, parts in _PAPERS.items()}
