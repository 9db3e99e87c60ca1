"""One drawn task: logs, a question, three policies and their true values."""

import functools
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.yardstick import rollouts
from benchmarks.yardstick.families import FAMILIES
from benchmarks.yardstick.truth import PRECISION, Tally, true_values
from benchmarks.yardstick.world import Array, Kind, Policy, Rng, World

ROWS = 30_000
CACHE = Path(__file__).parents[2] / ".bench-data"
IRRELEVANT_PERSISTENCES = (0.0, 0.7, 0.95, 1.0)  # from fresh noise to fixed for an episode


@dataclass(frozen=True, repr=False)
class Task:
    """Ask it as `pe_cli.rank(task.logs, task.policies, **task.keywords)`."""

    world: World
    logs: rollouts.Logs
    keywords: dict[str, Any]
    policies: dict[str, Policy]
    truths: dict[str, float]  # the policies' values, and the logging policy's as `logged`
    truth_error: float  # the largest of their standard errors
    relevant: Array  # where the world's own columns are in the observations

    @property
    def spread(self) -> float:
        return float(np.ptp(list(self.truths.values())))

    def value_of(self, policy: Policy) -> float:
        """The true value of any policy for these logs. It may take `rng` and `memory`."""
        observations = self.logs["observations"]
        starts = observations[rollouts.first_rows(self.logs)][:, self.relevant].astype(float)

        def new_actor() -> rollouts.Actor:
            act = rollouts.actor(policy)
            if not self.world.irrelevant_columns:
                return act
            padding = Padding(self.relevant, observations.shape[1])
            return lambda shown, hidden, rng: act(padding.next(shown, rng), hidden, rng)

        return Tally(self.world, new_actor, starts).refine(PRECISION * self.spread).value


def draw_task(
    family: str, seed: int = 0, rows: int = ROWS, cache: Path | str = CACHE, held_out: bool = False
) -> Task:
    """The family and the seed fix the world, whatever the number of rows."""
    if FAMILIES[family].is_held_out and not held_out:
        raise ValueError(f"{family} is held out of tuning. For a final score, pass held_out=True.")
    return task_in(*draw_world(family, seed), rows, cache)


def task_in(world: World, rng: Rng, rows: int, cache: Path | str = CACHE) -> Task:
    shown_count = world.first_shown(1, rng).shape[1]
    width = shown_count + world.irrelevant_columns
    relevant = np.sort(rng.choice(width, shown_count, replace=False))
    logs, policies = rollouts.record(world, rows, rng), world.targets()
    truths = true_values(world, logs["observations"][rollouts.first_rows(logs)], Path(cache))
    if world.irrelevant_columns:
        logs |= _padded(logs, Padding(relevant, width), rng)
        policies = {name: _reading(relevant, policy) for name, policy in policies.items()}
    has_horizon = not world.is_endless and world.kind != Kind.ONE_STEP
    return Task(
        world,
        logs,
        keywords={"gamma": world.gamma} | ({"horizon": world.steps} if has_horizon else {}),
        policies=policies,
        truths={name: truth.value for name, truth in truths.items()},
        truth_error=max(truth.standard_error for truth in truths.values()),
        relevant=relevant,
    )


def draw_world(family: str, seed: int) -> tuple[World, Rng]:
    """The world, and the generator that goes on to draw its logs."""
    rng = np.random.default_rng([zlib.crc32(family.encode()), seed])
    return FAMILIES[family](rng), rng


class Padding:
    """Surrounds a batch of episodes' observations with standard normal, autoregressive columns."""

    def __init__(self, relevant: Array, width: int) -> None:
        self.relevant, self.persistence = relevant, np.resize(IRRELEVANT_PERSISTENCES, width)
        self.previous: Array | None = None

    def next(self, shown: Array, rng: Rng) -> Array:
        padded = rng.standard_normal((len(shown), len(self.persistence)))
        if self.previous is not None:
            padded = self.persistence * self.previous + np.sqrt(1 - self.persistence**2) * padded
        padded[:, self.relevant] = shown
        self.previous = padded
        return padded


def _padded(logs: rollouts.Logs, padding: Padding, rng: Rng) -> rollouts.Logs:
    shape = len(logs["rewards"]), len(padding.persistence)
    before, after = np.empty(shape), np.empty(shape)
    rows = np.flatnonzero(rollouts.first_rows(logs))
    before[rows] = padding.next(logs["observations"][rows], rng)
    while len(rows):
        after[rows] = padding.next(logs["next_observations"][rows], rng)
        goes_on = ~(logs["terminals"][rows] | logs["timeouts"][rows])
        rows = rows[goes_on] + 1
        before[rows] = padding.previous = after[rows - 1]
    return {"observations": before, "next_observations": after}


def _reading(relevant: Array, policy: Policy) -> Policy:
    @functools.wraps(policy)  # keeps the signature, which says whether it takes `rng`
    def on_all_columns(observations: Array, **keywords: Any) -> Array:
        return policy(observations[:, relevant], **keywords)

    return on_all_columns
