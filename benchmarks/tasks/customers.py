"""Customers who may get an offer at each of a few steps, as a table with known truths."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

PLANS, REGIONS = np.array(["basic", "plus", "team"]), np.array(["north", "south"])
TRUTH_EPISODES = 1_000_000


def offer_to_the_active(table: Any) -> np.ndarray:
    return 1 * (np.asarray(table["activity"]) > -0.3)


@dataclass(frozen=True)
class Customers:
    """The plan is observed. The region changes what an offer does, but is only a segment."""

    steps: int = 1
    is_sampled: bool = False  # poor customers are mostly left out, and weights make up for it
    stores: int = 0  # of unequal sizes. Each has its own level, and its own effect of an offer
    is_censored: bool = False
    confounding: float = 1.0  # a hidden mood moves the odds of each offer by this, either way
    logs_propensities: bool = False

    def play(self, count: int, seed: int, follows_policy: bool, stores: int) -> pd.DataFrame:
        rng, frames = np.random.default_rng(seed), []
        store = (stores * rng.random(count) ** 1.5).astype(int)
        level, response = (rng.normal(0, 0.4, (2, stores + 1)) * bool(self.stores))[:, store]
        plan, region = rng.choice(3, count, p=[0.5, 0.3, 0.2]), rng.integers(2, size=count)
        activity, tenure, mood = *rng.normal(size=(2, count)), rng.choice([-1, 1], count)
        mood = mood * (self.confounding > 1)
        for step in range(self.steps):
            odds = 0.6 * tenure - 0.5 * activity + 0.3 * (plan == 1)
            chance = expit(odds + np.log(self.confounding) * mood)
            offer = 1 * (rng.random(count) < chance)
            offer = offer_to_the_active({"activity": activity}) if follows_policy else offer
            effect = 0.3 + 0.5 * np.tanh(activity) + 0.3 * (plan == 2) + 0.4 * region + response
            spend = 0.6 * activity + 0.4 * np.abs(tenure) + 0.5 * tenure + level + mood
            hazard = expit(0.8 * tenure + 0.5 * activity + 0.7 * offer - 0.7 - 0.6 * self.steps)
            columns = {
                "customer": np.arange(count),
                "step": step,
                "store": store,
                "region": REGIONS[region],
                "plan": PLANS[plan],
                "activity": activity,
                "tenure": tenure,
                "action": offer,
                "propensity": np.where(offer, chance, 1 - chance),
                "reward": rng.normal(spend + offer * effect, 0.7),
                "discount given": offer * rng.gamma(2, 0.5 + 0.2 * plan),
                "complaints": rng.poisson(0.2 * np.exp(0.5 * offer - 0.3 * activity)),
                "lost": rng.random(count) < hazard,
            }
            frames.append(pd.DataFrame(columns))
            activity = rng.normal(0.6 * activity + 0.3 * offer - 0.1, 0.7)
        return pd.concat(frames).sort_values(["customer", "step"], ignore_index=True)

    def logs(self, count: int, seed: int) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The table, and the keywords to read it with."""
        table = self.play(count * (1 + self.is_sampled), seed, False, self.stores)
        keys, by_customer = {"episode": "customer", "step": "step"}, table.groupby("customer")
        if self.is_sampled:
            kept = np.where(by_customer["reward"].transform("mean") > 1.2, 0.95, 0.22)
            draws = np.random.default_rng([seed, 1]).random(2 * count)[table["customer"]]
            table = table.assign(sample_weight=1 / kept)[draws < kept]
        if self.is_censored:
            table = table[table.groupby("customer")["lost"].cumsum() == table["lost"]].copy()
            table.loc[table["lost"], ["reward", "discount given", "complaints"]] = np.nan
        keys |= {"censored": "lost"} if self.is_censored else {}
        keys |= {"cluster": "store"} if self.stores else {}
        keys |= {"behavior_probs": "propensity"} if self.logs_propensities else {}
        unused = {"lost", "store", "propensity"} - set(keys.values())
        keywords = {"gamma": 1, "ends": "terminal", "obs_keys": ["activity", "tenure", "plan"]}
        return table.drop(columns=list(unused)), keywords | {"key": keys}

    @cached_property
    def _populations(self) -> list[pd.DataFrame]:
        return [self.play(TRUTH_EPISODES, 10**6, each, TRUTH_EPISODES) for each in (False, True)]

    def truth(self, column: str = "reward", **segment: str) -> tuple[float, float]:
        """The values of the logging policy and of `offer_to_the_active`."""
        logged, other = (
            self.steps
            * float(table[column][(table[[*segment]] == [*segment.values()]).all(axis=1)].mean())
            for table in self._populations
        )
        return logged, other
