"""The yardstick's families and the other tasks, in one form."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tasks.catalogue import TASKS
from benchmarks.tasks.worlds import Mujoco
from benchmarks.yardstick import rollouts
from benchmarks.yardstick.families import FAMILIES
from benchmarks.yardstick.task import Padding, draw_task

# Episodes behind a found policy's true value. MuJoCo's are slow.
STEPS = 400_000
EPISODES = 2000
MUJOCO_EPISODES = 50


@dataclass(frozen=True)
class Case:
    logs: dict[str, np.ndarray]
    keywords: dict[str, Any]
    logged: float  # the logging policy's true value
    by_hand: float | None  # that of the best of the task's own policies
    value_of: Callable[[Any], float]


def is_held_out(name: str) -> bool:
    return (FAMILIES.get(name) or TASKS[name]).is_held_out


def case(name: str, seed: int, cache: Path) -> Case:
    return _of_family(name, seed, cache) if name in FAMILIES else _of_task(name, seed, cache)


def _of_family(name: str, seed: int, cache: Path) -> Case:
    task = draw_task(name, seed, cache=cache, held_out=True)
    observations, truths = task.logs["observations"], dict(task.truths)
    starts = observations[rollouts.first_rows(task.logs)][:, task.relevant].astype(float)

    def value_of(policy: Any) -> float:
        rng, returns = np.random.default_rng(10**6), []
        copies = -(-EPISODES // len(starts))
        for _ in range(max(1, STEPS // (copies * len(observations)))):
            act, padding = rollouts.actor(policy), Padding(task.relevant, observations.shape[1])

            def padded(shown, hidden, rng, act=act, padding=padding):
                return act(padding.next(shown, rng), hidden, rng)

            returns.append(rollouts.returns(task.world, padded, np.tile(starts, (copies, 1)), rng))
        return float(np.mean(returns))

    return Case(task.logs, task.keywords, truths.pop("logged"), max(truths.values()), value_of)


def _of_task(name: str, seed: int, cache: Path) -> Case:
    task, folder = TASKS[name], cache / "tasks"
    is_continuous = "rng" in inspect.signature(task.policy).parameters
    count = MUJOCO_EPISODES if isinstance(task.world, Mujoco) else EPISODES
    count = STEPS if task.time_limit == 1 else count
    calm = {"no noise", "steady", "ε = 0"} & task.targets.keys() or task.targets

    def value_of(policy: Any) -> float:
        return task.value_of((lambda x, rng: policy(x)) if is_continuous else policy, count)

    by_hand = max((task.truth(folder, each) for each in calm), default=None)
    return Case(task.logs(seed, folder), task.question, task.truth(folder), by_hand, value_of)
