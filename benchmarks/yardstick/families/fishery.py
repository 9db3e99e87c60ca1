"""A fleet fishes a stock that nobody sees. It grows logistically, and slowly once it is thin."""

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
    unit_lognormal,
)


class Fishery(World):
    """It shows a survey's count of fish, and the price. The action is the fleet's effort."""

    kind = Kind.HIDDEN
    action_count, gamma, steps, is_endless = 4, 0.95, 60, True

    def __init__(self, rng: Rng) -> None:
        self.growth, self.catchability = rng.uniform(0.3, 0.4), rng.uniform(0.09, 0.11)
        self.survey_size, self.exploration = rng.uniform(8, 20), rng.uniform(0.6, 0.9)

    def first_shown(self, count: int, rng: Rng) -> Array:
        fish = rng.poisson(self.survey_size * rng.gamma(12, 1 / 20, count))
        return columns(fish, unit_lognormal(0.25, count, rng))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return rng.gamma(12 + shown[:, 0], 1 / (20 + self.survey_size))  # the stock's posterior

    def step(self, shown: Array, stock: Array, effort: Array, rng: Rng) -> Step:
        price, count = shown[:, 1], len(stock)
        catch = self.catchability * effort * stock
        profit = 10 * price * catch - 0.1 * effort
        left = stock - catch
        stock = left * np.exp(self.growth * (1 - left)) * unit_lognormal(0.08, count, rng)
        price = price**0.7 * unit_lognormal(0.18, count, rng)
        return Step(columns(rng.poisson(self.survey_size * stock), price), profit, stock)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return epsilon_greedy(self._by_survey(shown), 4, self.exploration)

    def targets(self) -> dict[str, Policy]:
        return {
            "by survey": self._by_survey,
            "all out": constant(3),
            "when dear": lambda shown: 1 * (shown[:, 1] > 1.3),
        }

    def _by_survey(self, shown: Array) -> Array:
        return np.clip(np.floor(4 * shown[:, 0] / self.survey_size - 0.5), 0, 3).astype(int)
