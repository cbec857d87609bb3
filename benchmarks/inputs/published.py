"""Published decision models at their real sizes, rebuilt from their equations and parameters.

Each builder returns keyword arguments for `verilmdp.from_arrays`, or rows for a table.
"""

from importlib.metadata import distribution
from typing import Any

import numpy as np
from scipy.special import roots_jacobi
from scipy.stats import lognorm

from verilmdp.model.indexing import Floats

Arrays = dict[str, Any]


def normal_nodes(count: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def beta_nodes(a: float, b: float, count: int = 5) -> tuple[Floats, Floats]:
    nodes, weights = roots_jacobi(count, b - 1, a - 1)
    return (nodes + 1) / 2, weights / weights.sum()


def onto_grid(grid: Any, points: Any, weights: Any) -> Any:
    """Share each point's weight between its two neighbours on an even grid."""
    at = (np.clip(points, grid[0], grid[-1]).ravel() - grid[0]) / (grid[1] - grid[0])
    left = np.minimum(at.astype(int), len(grid) - 2)
    right_share, weights = at - left, weights.ravel()
    return np.bincount(left, weights * (1 - right_share), len(grid)) + np.bincount(
        left + 1, weights * right_share, len(grid)
    )


def mallard(step: float = 0.5, ponds_now: float = 4, birds_now: float = 8) -> Arrays:
    """Mallards: weak or strong density dependence, and compensatory or additive mortality."""
    ponds, birds = np.arange(0.5, 8.01, step), np.arange(0.5, 18.01, step)
    z, w = normal_nodes(21)
    winter, males, survival_bias, breeding_bias = 0.897, 0.5246, 0.9407, 0.8647
    kill_mean, kill_sd = [0.0088, 0.0552, 0.1011, 0.1169], [0.0019, 0.0129, 0.0214, 0.019]
    hens, young_males, young_hens = 0.7191, 1.5407, 1.1175  # vulnerability, relative to adult males
    size = len(ponds) * len(birds)
    moves, harvest = np.zeros((4, size, 4, size)), np.zeros((4, size, 4))
    for model, (strong, additive) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        male_base, hen_base = (0.7896, 0.6886) if additive else (0.6467, 0.5965)

        def survive(kill: Any, base: float, additive: int = additive) -> Any:
            spared = np.maximum(0, 1 - kill)
            return base * spared if additive else np.minimum(base, spared)

        for state, (p, n) in enumerate((p, n) for p in ponds for n in birds):
            next_ponds = onto_grid(ponds, 2.2127 + 0.342 * p + z * 1.2567**0.5, w)
            young = breeding_bias * max(
                0, 1.139 + 0.1376 * p - 0.1131 * n if strong else 0.7166 + 0.1083 * p - 0.0373 * n
            )
            for action in range(4):
                kill = kill_mean[action] + z * kill_sd[action]
                recruits = young * (
                    survive(young_hens * kill, hen_base)
                    + winter * survive(young_males * kill, male_base)
                )
                mean = (
                    survival_bias
                    * n
                    * (
                        males * survive(kill, male_base)
                        + (1 - males) * (survive(hens * kill, hen_base) + recruits)
                    )
                )
                next_birds = onto_grid(
                    birds, np.outer(mean, np.exp(z * 0.028**0.5)), np.outer(w, w)
                )
                row = np.outer(next_ponds, next_birds).ravel().clip(0)
                moves[model, state, action] = row / row.sum()
                exposed = males / winter + (1 - males) * (hens + (young_hens + young_males) * young)
                harvest[model, state, action] = (
                    survival_bias * exposed * kill_mean[action] * n * min(1, n / 8.5)
                )
    start = np.outer(ponds == ponds_now, birds == birds_now).ravel() * 1.0
    return {
        "transitions": moves,
        "rewards": harvest,
        "initial": start,
        "discount": 0.98,
        "rewards_observed": False,
        "states": [f"ponds {p:g} birds {n:g}" for p in ponds for n in birds],
        "actions": ["closed", "restrictive", "moderate", "liberal"],
    }


def ptarmigan() -> Arrays:
    """Two models of how hunting days turn into a harvest rate."""
    (survival, a), (winter, b), (z, c) = (
        beta_nodes(21.86, 3.97),
        beta_nodes(4.33, 6.47),
        normal_nodes(5),
    )
    s, w, noise = np.meshgrid(survival, winter, z * 0.1137, indexing="ij")
    birds, days, weights = np.arange(36.0), np.arange(0, 46, 5.0), np.einsum("i,j,k", a, b, c)
    moves, utility = np.zeros((2, 36, 10, 36)), np.zeros((2, 36, 10))
    for model, (most, half) in enumerate([(1, 58.24), (0.27, 1.43)]):
        for state, n in enumerate(birds):
            young = np.exp(1.7019 - 0.05372 * n)
            for action, rate in enumerate(most * days / (half + days)):
                moves[model, state, action] = onto_grid(
                    birds, n * s * (1 - rate) * (young * np.exp(noise) * w + s), weights
                )
                utility[model, state, action] = np.log(
                    max(0.001, n * (survival @ a) * (1 + young) * rate)
                ) * min(1, n / 12.7)
    return {
        "transitions": moves,
        "rewards": utility,
        "initial": np.eye(36)[16],
        "discount": 0.99,
        "rewards_observed": False,
    }


def fishery(capacities: tuple[int, ...] = (15, 10), size: int = 21) -> Arrays:
    """Ricker growth with an unknown carrying capacity; the action is the quota."""
    stock = np.arange(size)
    moves = np.zeros((len(capacities), size, size, size))
    for model, state, quota in np.ndindex(moves.shape[:3]):
        left, row = max(state - quota, 0), moves[model, state, quota]
        if not left:
            row[0] = 1
            continue
        growth = lognorm(0.1, scale=left * np.exp(1 - left / capacities[model]))
        row[:] = growth.pdf(stock) * growth.cdf(size - 1) / growth.pdf(stock).sum()
        row[-1] += 1 - growth.cdf(size - 1)
    return {
        "transitions": moves,
        "rewards": np.minimum.outer(stock, stock),
        "initial": np.eye(size)[10],
        "discount": 0.95,
    }


def buses(discount: float = 0.9999, size: int = 90) -> Arrays:
    """Rust's engine replacement, with two types of bus that differ in monthly mileage."""
    mileage = [[0.374234, 0.615032, 0.010734], [0.659107, 0.339872, 0.001021]]
    moves = np.zeros((2, size, 2, size))
    for kind, state, gain in np.ndindex(2, size, 3):
        moves[kind, state, 0, min(state + gain, size - 1)] += mileage[kind][gain]
        moves[kind, state, 1, gain] += mileage[kind][gain]
    rewards = np.stack([-0.002293 * np.arange(size), np.full(size, -10.075)], axis=1)
    return {
        "transitions": moves,
        "rewards": rewards,
        "initial": np.eye(size)[0],
        "discount": discount,
        "weights": [0.707, 0.293],
        "actions": ["keep", "replace"],
    }


def cardiovascular(drugs: int = 6, year: int = 0) -> Arrays:
    """Steimle, Kaufman and Denton's shape with invented numbers. Risk grows with `year`."""

    def drift(up: float, down: float) -> Any:
        i, j = np.indices((4, 4))
        chain = np.exp(-abs(i - j) * np.where(j > i, up, down))
        return chain / chain.sum(axis=1, keepdims=True)

    health = np.kron(np.kron(drift(1.6, 1.9), drift(2, 1.8)), drift(1.2, 1.7))
    cholesterol, hdl, pressure = np.indices((4, 4, 4)).reshape(3, -1)
    taken = np.arange(2**drugs)[:, None] >> np.arange(drugs) & 1
    relative_risk = (np.array([0.75, 0.93, 0.85, 0.86, 0.9, 0.88])[:drugs] ** taken).prod(axis=1)
    burden = taken @ np.array([0.006, 0.006, 0.01, 0.01, 0.01, 0.01])[:drugs]
    begun, action = np.array(
        [(b, a) for b in range(2**drugs) for a in range(2**drugs) if a & b == b]
    ).T
    ends, parts = 64 * 2**drugs + np.arange(3), []
    for context, (base, slope) in enumerate([(0.002, 0.3), (0.0009, 0.45)]):
        heart = np.outer(
            base * 1.04**year * np.exp(0.35 * cholesterol - 0.25 * hdl + slope * pressure),
            relative_risk[action],
        )
        events = np.stack([heart, 0.4 * heart, np.full_like(heart, 0.012)], axis=-1)
        chance = np.concatenate(
            [(1 - events.sum(axis=-1))[..., None] * health[:, None], events], axis=-1
        )
        target = np.hstack([action[:, None] * 64 + np.arange(64), np.tile(ends, (len(action), 1))])
        state = (begun * 64 + np.arange(64)[:, None])[..., None]
        parts.append(
            np.broadcast_arrays(
                context,
                state,
                action[:, None],
                target,
                chance,
                (1 - burden[action]).round(4)[:, None],
            )
        )
        parts.append(np.broadcast_arrays(context, ends, 0, ends, 1.0, 0.0))
    names = ("context", "state", "action", "next_state", "probability", "reward")
    return {
        name: np.concatenate([part[i].ravel() for part in parts]) for i, name in enumerate(names)
    }


def sepsis(discount: float = 0.999) -> Arrays:
    """ICU-Sepsis (Choudhary, Gupta and Thomas, 2024), from the package `icu-sepsis`."""
    assets = distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")
    with np.load(str(assets)) as tables:
        moves, paid, start = tables["tx_mat"], tables["r_mat"], tables["d_0"]
    rewards = (moves * paid).sum(axis=2)
    return {"transitions": moves, "rewards": rewards, "initial": start, "discount": discount}


def sampled_table(
    states: int, actions: int, contexts: int, successors: int = 3, seed: int = 0
) -> Arrays:
    """Columns of a random sparse table, for measuring growth along each axis."""
    rng, stride = np.random.default_rng(seed), states // successors
    target = (
        np.arange(states)[:, None, None]
        + rng.integers(1, stride + 1, (states, actions, 1))
        + stride * np.arange(successors)
    )
    s, a, m, j = np.indices((states, actions, contexts, successors)).reshape(4, -1)
    chance = rng.dirichlet(np.full(successors, 2), (states, actions, contexts)).ravel()
    reward = rng.integers(0, 10, (states, actions))[s, a]
    return {
        "context": m,
        "state": s,
        "action": a,
        "next_state": target[s, a, j] % states,
        "probability": chance,
        "reward": reward,
    }
