"""What `pe improve` finds with default flags, and what plain LSPI does on its paper's problems."""

import timeit
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import pe_cli
from benchmarks.harness import Bench, duration, heading, row
from benchmarks.tasks.catalogue import TASKS
from benchmarks.tasks.task import Task
from pe_cli.generators import chain_walk, pendulum

SEEDS, STEPS, TRIALS = 3, 3000, 50

Policy = Callable[[np.ndarray], np.ndarray]


def measure(bench: Bench) -> None:
    heading(
        *("logs", "logged", "without its noise", "improved, by seed"),
        *("lower bounds that held", "gains called real"),
    )
    sepsis = TASKS["ICU-Sepsis"]
    names = ("cart-pole", "mountain car", "acrobot", "frozen lake", "taxi")
    tasks = {name + "†" * TASKS[name].is_held_out: TASKS[name] for name in names}
    tasks["ICU-Sepsis, 17,000 patients"] = sepsis
    tasks["ICU-Sepsis, 2000 patients"] = replace(sepsis, rows=18_500)
    for name, task in tasks.items():
        _improved(bench, name, task)

    print()
    heading("problem", "by", "result, by seed")
    for episodes, flags in ((100, {}), (1000, {"plain": True, "holdout": 0})):
        paths = [bench.generate("pendulum", episodes=episodes, seed=seed) for seed in range(8)]
        policies = [pe_cli.improve(path, **flags).policy for path in paths]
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


def _improved(bench: Bench, name: str, task: Task) -> None:
    folder, values, held, real = bench.data / "tasks", [], 0, 0
    for seed in range(SEEDS):
        result = pe_cli.improve(task.logs(seed, folder), **task.question)
        values.append(task.value_of(result.policy, 500))
        held += result.value.low is None or result.value.low <= values[-1]
        real += result.summary["verdict"] == "the gain is real"
    calm = next((each for each in ("steady", "ε = 0") if each in task.targets), None)
    row(
        *(name, f"{task.truth(folder):.4g}", f"{task.truth(folder, calm):.4g}" if calm else ""),
        *(", ".join(f"{value:.4g}" for value in values), f"{held} of {SEEDS}", real),
    )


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
