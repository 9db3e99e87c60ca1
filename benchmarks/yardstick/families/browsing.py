"""A reader moves among pages whose ids are in no order. Adverts build up a hidden annoyance."""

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
    happens,
)


class Browsing(World):
    """It shows only the page's id. Each reader also has a hidden favourite topic."""

    kind = Kind.HIDDEN
    action_count, steps = 3, 30
    NOTHING, ADVERT, SUGGESTION = range(3)
    TOPICS = 5

    def __init__(self, rng: Rng) -> None:
        self.pages = rng.permutation(self.TOPICS * rng.integers(8, 25)).reshape(self.TOPICS, -1)
        self.topics = np.argsort(self.pages.ravel()) // self.pages.shape[1]
        self.rates = rng.uniform(0.1, 0.9, self.TOPICS)[self.topics]
        self.rates *= rng.uniform(0.6, 1.1, self.pages.size)
        self.links = self._pages_of(np.repeat(self.topics, 3), rng).reshape(-1, 3)
        self.irritation, self.exploration = rng.uniform(0.2, 0.3), rng.uniform(0.7, 0.9)
        self.logs_propensities = rng.random() < 0.5

    def first_shown(self, count: int, rng: Rng) -> Array:
        return columns(rng.integers(self.pages.size, size=count))

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        return columns(rng.integers(self.TOPICS, size=len(shown)), 0)

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        page, (favourite, annoyance), count = shown[:, 0].astype(int), hidden.T, len(shown)
        is_advert = actions == self.ADVERT
        clicks = is_advert & happens(self.rates[page] * (1 - annoyance), rng)
        annoyance = annoyance + self.irritation * (is_advert - annoyance)
        strays = happens(np.where(actions == self.SUGGESTION, 0.7, 0.2), rng)
        topics = np.where(
            actions == self.SUGGESTION, (self.topics[page] + 1) % self.TOPICS, favourite
        )
        linked = self.links[page, rng.integers(3, size=count)]
        page = np.where(strays, self._pages_of(topics.astype(int), rng), linked)
        leaves = happens(0.01 + 0.15 * annoyance**2, rng)
        return Step(columns(page), 1.0 * clicks, columns(favourite, annoyance), leaves)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        return epsilon_greedy(self._pays_well(shown), 3, self.exploration)

    def targets(self) -> dict[str, Policy]:
        return {
            "choosy": lambda shown: np.where(self._pays_well(shown), self.ADVERT, self.SUGGESTION),
            "always": constant(self.ADVERT),
            "seldom": lambda shown: epsilon_greedy(np.zeros(len(shown)), 3, 0.1),
        }

    def _pages_of(self, topics: Array, rng: Rng) -> Array:
        return self.pages[topics, rng.integers(self.pages.shape[1], size=len(topics))]

    def _pays_well(self, shown: Array) -> Array:
        return self.rates[shown[:, 0].astype(int)] > np.quantile(self.rates, 0.6)
