"""What the proofs of both bounds need: refusals, and the walk from choices to their edges."""

import numpy as np
from numpy.typing import NDArray

from verilmdp.conventions.rounding import LARGEST, SMALLEST
from verilmdp.model.errors import CertificateError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP

EDGES_AT_ONCE = 1 << 18
"""Working in batches bounds the memory that a check needs beside the certificate."""


def require(
    holds: NDArray[np.bool_] | np.bool_, failure: str, *details: object, first: int = 0
) -> None:
    """Refuse unless all `holds`. The first {} in `failure` gets the position of the first miss."""
    if not holds.all():
        position = first + int(np.unravel_index(holds.argmin(), holds.shape)[0])
        raise CertificateError(failure.format(position, *details))


def require_numbers(name: str, numbers: Floats, shape: tuple[int, ...]) -> None:
    if numbers.dtype != np.float64 or numbers.shape != shape:
        raise CertificateError(f"{name} must be floats of shape {shape}, found {numbers.shape}")
    require(np.abs(numbers.T) <= LARGEST, "{1}: entry {0} is not a number within ±1e120", name)


def require_masses(name: str, numbers: Floats, shape: tuple[int, ...], most: float) -> None:
    require_numbers(name, numbers, shape)
    allowed = (numbers == 0) | ((numbers >= SMALLEST) & (numbers <= most))
    require(allowed.T, "{1}: entry {0} must be 0, or from 1e-100 to {2:g}", name, most)


def next_layers(model: LMDP, layer: Indices) -> Indices:
    """Past the end of a finite horizon this is the number of layers; an infinite one stays."""
    last = len(model.schedule) - (model.criterion.horizon is None)
    return np.minimum(layer + 1, last)
