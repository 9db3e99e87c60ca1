"""A question with a known answer, and logs to answer it from."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tasks.worlds import Classic, Finite, Mujoco, World, draw

Policy = Callable[..., np.ndarray]

# A rollout stops once the discount has fallen to this. The rest is valued at its last rewards.
SPENT = 0.003
KNOWN_STATES = 150


@dataclass(frozen=True)
class Task:
    name: str
    world: World
    policy: Policy  # the one that logs
    rows: int
    time_limit: int
    gamma: float
    horizon: int | None = None
    targets: dict[str, Policy] = field(default_factory=dict)
    rollouts: int | None = (
        None  # for the truth, where the logs have too many episodes for the usual
    )
    is_held_out: bool = False  # it played no part in any choice of method or constant

    @property
    def question(self) -> dict[str, Any]:
        return {"gamma": self.gamma} | ({"horizon": self.horizon} if self.horizon else {})

    def logs(self, seed: int, folder: Path) -> dict[str, np.ndarray]:
        """Whole episodes, until there are enough rows."""
        return _kept(folder / f"{self.name}-{self.rows}-{seed}.npz", lambda: self._record(seed)[0])

    def logs_with_ratios(self, seed: int, folder: Path, target: Any) -> dict[str, np.ndarray]:
        """They give a policy only by its probability of each logged action."""
        logs = self.logs(seed, folder)
        chances = target(logs["observations"])[np.arange(len(logs["actions"])), logs["actions"]]
        return logs | {"target_probs": chances}

    def truth(self, folder: Path, target: str | None = None) -> float:
        policy = self.targets[target] if target else self.policy
        path = folder / f"{self.name}-truth-{target}.npz"
        return float(_kept(path, lambda: {"value": self.value_of(policy)})["value"])

    def truth_from_logged_starts(self, seed: int, folder: Path, target: str) -> float:
        """Rollouts in MuJoCo are slow, so there one set of them serves every seed."""
        if isinstance(self.world, Mujoco):
            return self.truth(folder, target)

        def measure() -> dict[str, float]:
            logs, states = self._record(seed)
            starts = states[np.append(True, (logs["terminals"] | logs["timeouts"])[:-1])]
            return {"value": self.value_of(self.targets[target], starts=starts)}

        return float(_kept(folder / f"{self.name}-truth-{target}-{seed}.npz", measure)["value"])

    def value_of(
        self, policy: Policy, rollouts: int | None = None, starts: np.ndarray | None = None
    ) -> float:
        world, rng = self.world, np.random.default_rng(10**6)
        if isinstance(world, Finite):
            table = policy(np.arange(len(world.model[0])))
            values = (table * world.action_values(table, self.gamma, self._steps)).sum(axis=1)
            return float(world.model[0] @ values if starts is None else values[starts].mean())
        if isinstance(world, Classic):
            world.require_faithful()
        count = rollouts or self.rollouts or (1500 if isinstance(world, Mujoco) else 40_000)
        starts = (
            world.starts(count, rng)
            if starts is None
            else np.repeat(starts, 1 + 4000 // len(starts), axis=0)
        )
        return float(self._returns(policy, starts, rng).mean())

    def known_states(self, folder: Path) -> dict[str, np.ndarray]:
        """States like the logged ones, each with two independent estimates of its value."""

        def measure() -> dict[str, np.ndarray]:
            rng, rollouts = np.random.default_rng(1), 6 if isinstance(self.world, Mujoco) else 200
            states = rng.choice(self._record(10**6)[1], KNOWN_STATES, replace=False)
            returns = self._returns(self.policy, np.repeat(states, rollouts, axis=0), rng)
            halves = returns.reshape(KNOWN_STATES, 2, -1).mean(axis=2).T
            return {"observations": self.world.observe(states), "values": halves}

        return _kept(folder / f"{self.name}-states.npz", measure)

    @property
    def _steps(self) -> int:
        return self.horizon or (
            3000
            if self.gamma == 1 or isinstance(self.world, Finite)
            else int(np.log(SPENT) / np.log(self.gamma))
        )

    def _act(
        self, policy: Policy, states: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        observations = self.world.observe(states)
        if "rng" in inspect.signature(policy).parameters:
            return policy(observations, rng), None
        chances = policy(observations)
        actions = draw(chances, rng)
        return actions, chances[np.arange(len(actions)), actions]

    def _returns(self, policy: Policy, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        returns, alive = np.zeros(len(states)), np.arange(len(states))
        for step in range(self._steps):
            states, rewards, ended = self.world.step(states, self._act(policy, states, rng)[0], rng)
            is_last = step == self._steps - 1 and not self.horizon and self.gamma < 1
            returns[alive] += self.gamma**step * rewards / (1 - self.gamma * is_last * ~ended)
            states, alive = states[~ended], alive[~ended]
            if not len(alive):
                break
        return returns

    def _record(self, seed: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
        world, rng, steps, rows, begun = self.world, np.random.default_rng(seed), [], 0, 0
        while rows < self.rows:
            count = max(
                1,
                (self.rows - rows) // self.time_limit,
                int(0.7 * (self.rows - rows) * begun / max(rows, 1)),
            )
            states, episodes = world.starts(count, rng), begun + np.arange(count)
            for step in range(self.time_limit):
                actions, chances = self._act(self.policy, states, rng)
                after, rewards, ended = world.step(states, actions, rng)
                steps.append(
                    {
                        "episode": episodes,
                        "state": states,
                        "observations": world.observe(states),
                        "next_observations": world.observe(after),
                        "actions": actions,
                        "rewards": rewards,
                        "terminals": ended,
                        "timeouts": ~ended & (step == self.time_limit - 1),
                    }
                    | ({} if chances is None else {"behavior_probs": chances})
                )
                rows += len(states)
                states, episodes = after[~ended], episodes[~ended]
                if not len(states):
                    break
            begun += count
        columns = {name: np.concatenate([each[name] for each in steps]) for name in steps[0]}
        order = np.argsort(columns.pop("episode"), kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
        return columns, columns.pop("state")


def _kept(path: Path, make: Callable[[], dict[str, Any]]) -> dict[str, np.ndarray]:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **make())
    return dict(np.load(path))
