"""A chain's many branches differ in demand, and the busy ones were told to stock more."""

import numpy as np

from benchmarks.yardstick.world import (
    Array,
    Kind,
    Policy,
    Rng,
    Step,
    World,
    columns,
    constant,
    epsilon_greedy,
)


class Branches(World):
    """It shows the branch's id, its stock, and the weather. The action is the cases to deliver."""

    kind, is_held_out = Kind.NOISY, True
    action_count, steps = 4, 14

    def __init__(self, rng: Rng) -> None:
        self.demands = rng.lognormal(1.3, 0.45, rng.integers(60, 300))
        self.exploration, self.irrelevant_columns = rng.uniform(0.5, 0.7), int(rng.integers(8))

    def first_shown(self, count: int, rng: Rng) -> Array:
        branches = rng.integers(len(self.demands), size=count)
        return columns(branches, rng.poisson(3, count), rng.normal(size=count))

    def step(self, shown: Array, hidden: Array, cases: Array, rng: Rng) -> Step:
        branch, stock, weather = shown.T
        stock = stock + 3 * cases
        wanted = rng.poisson(self.demands[branch.astype(int)] * np.exp(0.2 * weather))
        sold = np.minimum(wanted, stock)
        kept = rng.binomial((stock - sold).astype(int), 0.7)
        weather = 0.5 * weather + 0.87 * rng.normal(size=len(shown))
        return Step(columns(branch, kept, weather), sold - 1.2 * cases)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        usual = np.clip(np.round(self.demands[shown[:, 0].astype(int)] / 3), 0, 3)
        return epsilon_greedy(usual, 4, self.exploration)

    def targets(self) -> dict[str, Policy]:
        return {
            "top up": lambda shown: np.clip(2 - shown[:, 1] // 3, 0, 3).astype(int),
            "full": constant(3),
            "one case": constant(1),
        }
