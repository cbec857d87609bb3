"""The degree of moments that fixes a reward-mixing MDP's distribution under every policy."""

from verilmdp.model.limits import HORIZON
from verilmdp.model.matching import Question, require_integer


def sufficient_degree(
    contexts: int,
    horizon: int | None = None,
    *,
    equal_weights: bool = False,
    grid: int | None = None,
) -> int:
    """Two models of the same class whose moments agree to this degree agree in all.

    Args:
        horizon: no episode shows a moment of a higher degree.
        equal_weights: for two contexts, degree 2 is then enough (Lemma 4.5).
        grid: the probabilities of both models are multiples of 1 / grid (Lemma 4.7).
    """
    Question.of(contexts, grid)
    require_integer("the horizon", horizon, HORIZON)
    degree = 2 if equal_weights and contexts == 2 else 2 * contexts - 1
    if grid is not None:
        # Each draw can rule out the commonest of the grid's values among the contexts left.
        left, steps = 2 * contexts, 0
        while left:
            left, steps = left + left // -(grid + 1), steps + 1
        degree = min(degree, steps - 1)
    return min(degree, horizon or degree)
