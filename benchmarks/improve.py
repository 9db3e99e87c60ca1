"""`pe improve` on the problems of LSPI's paper. `benchmarks.improving` has the other tasks."""

import timeit
from collections.abc import Callable

import numpy as np

import pe_cli
from benchmarks.harness import Bench, duration, heading, row
from pe_cli.generators import chain_walk, pendulum

STEPS, TRIALS = 3000, 50

Policy = Callable[[np.ndarray], np.ndarray]


def measure(bench: Bench) -> None:
    heading("problem", "by", "result, by seed")
    for episodes, flags in ((100, {}), (1000, {"plain": True})):
        paths = [bench.generate("pendulum", episodes=episodes, seed=seed) for seed in range(8)]
        policies = [pe_cli.improve(path, holdout=0, **flags).policy for path in paths]
        steps = ", ".join(f"{balanced_steps(policy):.0f}" for policy in policies)
        row(f"pendulum, {episodes} episodes", "`--plain`" if flags else "default", f"{steps} steps")
        if not flags:
            call = min(timeit.repeat(lambda p=policies[0]: p(np.zeros(2)), number=200)) / 200
    for states in (20, 50):
        paths = [bench.generate("chain-walk", states=states, seed=seed) for seed in range(8)]
        results = [pe_cli.improve(path, plain=True, holdout=0) for path in paths]
        wrong = ", ".join(str(wrong_states(each.policy, states)) for each in results)
        row(f"chain of {states}", "`--plain`", f"{wrong} states with a wrong action")
    print(f"\nThe pendulum's policy takes {duration(call)} for one observation.")


def balanced_steps(policy: Policy) -> float:
    rng = np.random.default_rng(0)
    states, total = pendulum.starts(TRIALS, rng), 0
    for _ in range(STEPS):
        if not len(states):
            break
        states, fell = pendulum.step(states, policy(states).argmax(axis=1), rng)
        states, total = states[~fell], total + (~fell).sum()
    return total / TRIALS


def wrong_states(policy: Policy, count: int) -> int:
    every, rewards, values = np.arange(count), chain_walk.rewards_of(count), np.zeros(count)
    for _ in range(500):
        sides = values[np.clip([every - 1, every + 1], 0, count - 1)]
        by_action = rewards + 0.9 * ((1 - chain_walk.SLIP) * sides + chain_walk.SLIP * sides[::-1])
        values = by_action.max(axis=0)
    return int((by_action[policy(every).argmax(axis=1), every] < values - 1e-9).sum())
