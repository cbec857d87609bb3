"""OMLE over fresh seeds: the share of the gap that it wins.

The gap runs from the mean-model policy's value to the optimum.
"""

import argparse
from collections.abc import Callable
from time import process_time

import numpy as np

from verilmdp import (
    LMDP,
    ModelVectorEnv,
    Policy,
    from_arrays,
    learn_omle,
    random_lmdp,
    random_reward_mixing,
    simulate,
    solve,
)
from verilmdp.learning.omle.estimates import Estimator
from verilmdp.simulation.actors import uniform
from verilmdp.simulation.playing import Player

RANDOM: dict[str, Callable[[int], LMDP]] = {
    "random transitions": lambda seed: random_lmdp(3, 4, 3, 16, seed=seed),
    "separation 0.2": lambda seed: random_lmdp(3, 4, 3, 16, separation="0.2", seed=seed),
    "random rewards": lambda seed: random_reward_mixing(3, 4, 3, 16, seed=seed),
}


def river(seed: int, states: int = 7) -> LMDP:
    """In each state one action swims upstream, and the others fall back to the first state.

    Which one differs between the two contexts in the upper half. Only the last state pays well.
    """
    random, moves = np.random.default_rng(seed), np.zeros((2, states, 3, states))
    moves[..., 0] = 1
    for state in range(states):
        upstream = random.permutation(3)
        for context in range(2):
            law = moves[context, state, upstream[context * (2 * state >= states)]]
            law[0] = 0
            law[min(state + 1, states - 1)] += 0.8
            law[state] += 0.2
    rewards = np.zeros((states, 3))
    rewards[0], rewards[-1] = 0.05, 1
    return from_arrays(moves, rewards, np.eye(states)[0], horizon=20)


def by_uniform_play(model: LMDP, episodes: int, seed: int) -> Policy:
    """With OMLE's own fit."""
    player = Player(model, seed=seed, for_learner=True)
    estimator = Estimator(player, len(model.contexts))
    estimator.add(player.play(uniform(player.setting, player.random), episodes))
    return solve(
        estimator.estimate(is_last=True).counts.smoothed().as_model(player), time_limit=1
    ).policy


def simulator_speed(seed: int) -> None:
    model = RANDOM["random rewards"](seed)
    policy, batch = solve(model).policy, ModelVectorEnv(model, 8192)
    actions = np.random.default_rng(seed).integers(3, size=8192)
    batch.reset(seed=seed)
    batch.step(actions)
    began = process_time()
    # Every seventeenth call only resets.
    for _ in range(17 * 200):
        batch.step(actions)
    stepped = process_time()
    steps = simulate(model, policy, episodes=10**6).steps
    print(
        f"Million steps a second on one core: {16 * 200 * 8192 / (stepped - began) / 1e6:.0f} for"
        f" ModelVectorEnv, {steps / (process_time() - stepped) / 1e6:.0f} under a policy.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100, help="the first seed")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="run the kinds whose name contains this")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.seeds)
    simulator_speed(options.seed)

    print("| 4 states, 3 actions, 3 contexts, 16 steps | won in 50,000 episodes | slowest, s |")
    print("|---|---|---|")
    for name, make in RANDOM.items():
        if options.only in name:
            runs = [learn_omle(make(seed), 3, episodes=50_000, seed=seed) for seed in seeds]
            won = (run.truth and run.truth.share_won for run in runs)
            shares = ", ".join("no gap" if own is None else f"{own:.1%}" for own in won)
            print(f"| {name} | {shares} | {max(run.seconds for run in runs):.1f} |", flush=True)


if __name__ == "__main__":
    main()
