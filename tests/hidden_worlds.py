"""Small worlds with hidden state or many columns, whose true values come from rollouts."""

from dataclasses import dataclass

import numpy as np


class World:
    """A subclass starts and steps many episodes together, and has a logging policy."""

    steps, gamma, ends = 10, 1.0, False

    def play(self, episodes, choose, seed):
        rng, rows = np.random.default_rng(seed), []
        shown, hidden = self.start(episodes, rng)
        for _ in range(self.steps):
            actions, propensities = choose(shown, hidden, rng)
            after, hidden, rewards = self.step(shown, hidden, actions, rng)
            rows.append((shown, actions, rewards, after, propensities))
            shown = after
        return [np.stack(each, axis=1) for each in zip(*rows, strict=True)]

    def logs(self, episodes, seed=0, with_propensities=False):
        def choose(shown, hidden, rng):
            chances = self.logger(shown, hidden)
            actions = 1 * (rng.random(len(shown)) < chances)
            return actions, np.where(actions, chances, 1 - chances)

        names = ["observations", "actions", "rewards", "next_observations"]
        names += ["behavior_probs"] * with_propensities
        columns = self.play(episodes, choose, seed)
        logs = {k: v.reshape(-1, *v.shape[2:]) for k, v in zip(names, columns, strict=False)}
        is_last = np.arange(episodes * self.steps) % self.steps == self.steps - 1
        return logs | {"terminals" if self.ends else "timeouts": is_last, "gamma": self.gamma}

    def value(self, policy):
        def choose(shown, hidden, rng):
            return policy(shown), np.ones(len(shown))

        rewards = self.play(20_000, choose, seed=99)[2]
        return float(rewards.mean(axis=0) @ self.gamma ** np.arange(self.steps))

    def logger(self, shown, hidden):
        return np.full(len(shown), 0.5)


@dataclass
class Habit(World):
    """A treat pays at once, and spoils the customer `delay` steps later. Only a mood shows."""

    delay: int = 1
    spoiling: float = 2.0
    steps: int = 10
    gamma: float = 1.0
    is_table: bool = True

    def start(self, count, rng):
        return self.mood(count, rng), np.zeros((count, self.delay))

    def mood(self, count, rng):
        return 1.0 * rng.integers(3, size=(count, 1)) if self.is_table else rng.random((count, 1))

    def step(self, mood, treats, actions, rng):
        rewards = rng.normal(mood[:, 0] + actions - self.spoiling * treats[:, 0], 0.5)
        return self.mood(len(mood), rng), np.column_stack([treats[:, 1:], actions]), rewards


@dataclass
class Triage(World):
    """Treatment helps a little. The logger gives it by a risk that the log lacks."""

    harm: float = 1.0
    steps: int = 2
    ends = True

    def start(self, count, rng):
        return 1.0 * rng.integers(3, size=(count, 1)), rng.random(count) < 0.5

    def step(self, shown, is_at_risk, actions, rng):
        rewards = rng.normal(0.2 * actions - self.harm * is_at_risk, 0.3)
        return *self.start(len(shown), rng), rewards

    def logger(self, shown, is_at_risk):
        return np.where(is_at_risk, 0.8, 0.2)


@dataclass
class Shop(World):
    """Column 3 is a price, which column 7 drives. Column 0 flags a high one. The rest are noise."""

    width: int = 40
    least_tried: float = 0.0  # below this price, action 1 is never logged

    def start(self, count, rng):
        return self.shown(rng.normal(0, 1, count), rng.normal(0, 1, count), rng), None

    def shown(self, log_price, cost, rng):
        shown = rng.normal(size=(len(cost), self.width))
        shown[:, 0], shown[:, 3], shown[:, 7] = log_price > 0.3, np.exp(log_price / 2), cost
        return shown

    def step(self, shown, hidden, actions, rng):
        log_price, cost = 2 * np.log(shown[:, 3]), shown[:, 7]
        rewards = rng.normal(shown[:, 3] * (actions - 0.5) + 0.5 * log_price, 1)
        log_price = rng.normal(0.4 * log_price + 0.5 * cost - 0.4 * actions, 0.6)
        return self.shown(log_price, rng.normal(0.6 * cost, 0.8), rng), None, rewards

    def logger(self, shown, hidden):
        return 0.5 * (shown[:, 3] >= self.least_tried)


class Loyalty(World):
    """Rewards reveal a fixed, hidden wealth, and the logger acts on the last of them."""

    steps = 6

    def start(self, count, rng):
        return rng.random((count, 1)), np.column_stack([rng.normal(size=count), np.zeros(count)])

    def step(self, shown, hidden, actions, rng):
        rewards = rng.normal(hidden[:, 0], 0.5)
        return rng.random(shown.shape), np.column_stack([hidden[:, 0], rewards]), rewards

    def logger(self, shown, hidden):
        return np.where(hidden[:, 1] > 0, 0.8, 0.2)


class Adverts(World):
    """An advert earns a rare click, less often as a slow annoyance builds up. Only noise shows."""

    steps = 20

    def start(self, count, rng):
        return rng.normal(size=(count, 4)), np.zeros(count)

    def step(self, shown, annoyance, actions, rng):
        clicks = actions * (rng.random(len(shown)) < 0.6 * (1 - annoyance))
        return rng.normal(size=shown.shape), annoyance + 0.25 * (actions - annoyance), 1.0 * clicks

    def logger(self, shown, hidden):
        return np.full(len(shown), 0.3)


class Clinics(World):
    """Column 0 is one of many clinics. The good ones treat more often, which does nothing."""

    steps, ends = 8, True
    qualities = np.random.default_rng(0).normal(size=60)

    def start(self, count, rng):
        return np.column_stack([rng.integers(60, size=count), rng.normal(size=(count, 5))]), None

    def step(self, shown, hidden, actions, rng):
        after = np.column_stack([shown[:, 0], rng.normal(size=(len(shown), 5))])
        return after, None, rng.normal(self.qualities[shown[:, 0].astype(int)], 0.5)

    def logger(self, shown, hidden):
        return np.where(self.qualities[shown[:, 0].astype(int)] > 0, 0.8, 0.2)


def always(shown):
    return np.ones(len(shown), int)


def never(shown):
    return np.zeros(len(shown), int)
