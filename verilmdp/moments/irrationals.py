"""Evidence for a float fit that no fractions match: its number field, or a box around it."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from verilmdp.model import limits
from verilmdp.model.irrational import INVERSE_UNIT, Algebraic, Enclosure
from verilmdp.moments.rationals import Reconstruction, independent_columns

FIELD_BITS = (400, 1600)
BOX_BITS, RADIUS_BITS = 160, 80


def irrational_models(fit: Reconstruction) -> Iterator[Algebraic | Enclosure | None]:
    """Proposals for the checker. None is a moment at which the caller may stop."""
    from verilmdp.moments.number_fields import conjugate_contexts, one_field

    for bits in FIELD_BITS if fit.is_isolated else ():
        if (scaled := fit.digits(bits)) is None:
            break
        point = scaled * Fraction(1, 2**bits)
        # The slopes' condition number takes some of the bits.
        yield conjugate_contexts(point, bits - 64)
        yield one_field(point, bits - 64)
    yield _enclosure(fit)


def _enclosure(fit: Reconstruction) -> Enclosure | None:
    """It needs as many independent directions as there are exact moments."""
    from scipy.linalg import qr

    problem, (raised, lowered, slopes) = fit.problem, fit.slopes()
    size = int((problem.moments.tolerances.above == 0).sum())
    if not len(slopes) == size == len(independent_columns(slopes)) <= limits.ENCLOSED_MOMENTS:
        return None
    if not size or (scaled := fit.digits(BOX_BITS)) is None:
        return None
    kept = qr(slopes, pivoting=True, mode="r")[1][:size]
    shares = scaled[-1] if problem.fixed_shares is None else problem.fixed_shares
    inverse = np.frompyfunc(round, 1, 1)(np.linalg.inv(slopes[:, kept]) * INVERSE_UNIT)
    centre = problem.mixture(shares, scaled[:-1], 2**BOX_BITS)
    return Enclosure(centre, Fraction(1, 2**RADIUS_BITS), raised[kept], lowered[kept], inverse)
