"""Solve x = b + P x, where P holds the discounted transition probabilities of a Markov chain.

A Krylov method (BiCGSTAB) converges in a few dozen products if the chain mixes fast, whatever the
discount. Chains that mix slowly are mostly those with few neighbours, whose LU factors are sparse.
No caller relies on the accuracy: each measures its own residual.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from verilmdp.model.indexing import Floats

KRYLOV_STEPS = 60
FACTORED_ENTRIES = 2_000_000


class ChainSolver:
    """For a series of similar chains. Once the Krylov method has failed, it is not tried again."""

    def __init__(self, has_stopped: Callable[[], bool] = lambda: False) -> None:
        self._has_stopped, self._factors = has_stopped, False

    def solve(
        self,
        product: Callable[[Floats], Floats],
        paid: Floats,
        tolerance: float,
        matrix: Callable[[], Any] | None = None,
    ) -> Floats:
        """`product` multiplies by P. `matrix` builds P, and is given if that is small enough."""
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import LinearOperator, bicgstab, splu

        size = float(np.abs(paid).max(initial=0))
        if not size:
            return paid

        def excess(values: Floats) -> Floats:
            if self._has_stopped():
                raise _StoppedError
            return values - product(values)

        if not (self._factors and matrix):
            system = LinearOperator((len(paid), len(paid)), excess, dtype=paid.dtype)
            steps = KRYLOV_STEPS if matrix else 10 * KRYLOV_STEPS
            # From a start of 0, the method breaks down on a reward in a single state.
            start = np.random.default_rng(0).random(len(paid), paid.dtype.type) * 1e-3
            try:
                with np.errstate(all="ignore"):
                    found, failure = bicgstab(
                        system, paid / size, start, rtol=tolerance, maxiter=steps
                    )
                    left = np.linalg.norm(excess(found) - paid / size)
            except _StoppedError:
                return paid
            has_gained = left < np.linalg.norm(paid / size)
            if not matrix or (has_gained and not failure):
                return found * size if has_gained else paid
        assert matrix is not None
        self._factors = True
        solved: Floats = splu((eye_array(len(paid)) - matrix()).tocsc()).solve(paid.astype(float))
        return solved


class _StoppedError(Exception):
    pass
