import flint
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import verilmdp as v
from verilmdp.diagnostics.rank import PRIME, matrix_rank, rank, rank_modulo


def sparse(matrix):
    return [{at: w for at, w in enumerate(row) if w} for row in matrix]


@given(st.integers(0, 10**9), st.integers(1, 150), st.integers(1, 100), st.integers(1, 4))
def test_sparse_ranks_are_those_of_dense_elimination(seed, height, width, entries):
    random, matrix = np.random.default_rng(seed), np.zeros((height, width), int)
    # Weights this small often make rows depend on each other by chance.
    for row in matrix:
        row[random.integers(width, size=entries)] = random.integers(1, 3, entries)
    matrix[-1] = matrix[0] + matrix[height // 2]
    expected = flint.fmpz_mat(matrix.tolist()).rank()
    assert matrix_rank(sparse(matrix.tolist()), width) == expected
    assert rank_modulo(sparse(matrix.tolist()), width) == expected


def test_a_determinant_that_the_prime_divides_is_not_taken_for_zero():
    rows = [{0: 1, 1: 1}, {0: 1, 1: PRIME + 1}, {2: PRIME}, *({at: 1} for at in range(3, 100))]
    assert (rank_modulo(rows, 100), matrix_rank(rows, 100)) == (98, 100)


def test_a_ring_too_large_for_dense_elimination():
    """Half a step forward on a ring of even length loses the alternating direction."""
    odd = [{at: 1, (at + 1) % 20_001: 1} for at in range(20_001)]
    even = [{at: 1, (at + 1) % 200: 1} for at in range(200)]
    assert (matrix_rank(odd, 20_001), matrix_rank(even, 200)) == (20_001, 199)


def test_a_model_has_the_rank_of_its_highest_context():
    ring = np.eye(61) / 2 + np.roll(np.eye(61), 1, axis=1) / 2
    laws = np.array([np.eye(61)[[0] * 61], ring])[:, :, None]
    assert rank(v.from_arrays(laws, np.zeros((61, 1)), np.eye(61)[0], horizon=1)) == 61
