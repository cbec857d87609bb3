"""When the gap between the bounds is small enough.

The stake is the distance from the value of the mean model's policy, which never learns, up to the
full-information value. Unlike the value, it stays the same if a constant is added to all rewards.
"""

from dataclasses import dataclass

from verilmdp.model.limits import require_amount

SHARE_OF_STAKE = 0.01
SHARE_OF_VALUE = 0.001
DEFAULT_SECONDS = 60.0


@dataclass(frozen=True)
class StoppingRule:
    """Either gap is enough. With neither, the decision must be settled."""

    relative: float | None = None
    absolute: float | None = None

    def __post_init__(self) -> None:
        require_amount("the gap", self.relative)
        require_amount("the absolute gap", self.absolute)

    @property
    def is_default(self) -> bool:
        return self.relative is None and self.absolute is None

    def allowed_gap(self, size: float, stake: float) -> float:
        """`size` is the value without its sign."""
        if self.is_default:
            return min(SHARE_OF_STAKE * stake, SHARE_OF_VALUE * max(size, stake))
        return max((self.relative or 0) * size, self.absolute or 0)
