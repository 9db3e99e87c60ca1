"""What a search's policies are worth, by episodes that played no part in finding them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from pe_cli.data.episodes import Episodes, held_out
from pe_cli.data.part import Part
from pe_cli.data.policy import Policy
from pe_cli.data.transitions import Transitions
from pe_cli.data.whole import whole_episodes
from pe_cli.estimators.methods.cross_fitted import CrossFitted
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.target import Target
from pe_cli.policies.acting import Acting
from pe_cli.policies.linear import LinearPolicy
from pe_cli.system.once import fitting


def target_on(policy: Policy, models: Nuisances) -> Target:
    sample = models.sample
    choices = policy.in_chunk(sample.data, np.random.default_rng([models.seed, 0, 0]))
    learned = policy.learned if isinstance(policy, Acting) else None
    if models.suits_onehot and isinstance(learned, LinearPolicy) and not learned.is_greedy:
        # Where a table's policy does as the logs did, it should use these logs' shares of the
        # actions. Those of the training episodes would seem to leave these logs' support.
        ids, counts = sample.state_ids, np.zeros((sample.state_ids.max() + 1, choices.shape[1]))
        np.add.at(counts, ids[: sample.n], models.taken.choices)
        totals = counts[ids].sum(axis=1, keepdims=True)
        follows = (choices.max(axis=1, keepdims=True) < 1) & (totals > 0)
        choices = np.where(follows, counts[ids] / np.maximum(totals, 1), choices)
    return Target(models, choices, policy=policy if models.has_points else None)


def beside(models: Nuisances, logs: Episodes) -> Nuisances:
    """Models of other episodes of the same source. They need no diagnosis of their own."""
    known = models.histories.findings if models.histories else None
    other = Nuisances(logs, models.asked, models.seed, models.actions, known=known)
    if known and other.histories:
        other.histories.findings = known
    return other


@dataclass(frozen=True)
class Folds:
    """Each independent unit's fold, and the models of the episodes in and out of each."""

    whole: Nuisances
    count: int
    homes: np.ndarray  # by the unit's number
    _models: dict[bytes, Nuisances] = field(default_factory=dict, init=False)

    @classmethod
    def deal(cls, whole: Nuisances, count: int) -> Self:
        units = int(whole.logs.roster.units.max()) + 1
        sizes = (round(units * k / count) for k in range(1, count))
        homes = sum(~held_out(size, units, whole.seed) for size in sizes)
        return cls(whole, count, np.asarray(homes))

    def of_episodes(self, logs: Episodes) -> np.ndarray:
        return self.homes[logs.roster.units]

    def without(self, fold: int) -> Nuisances:
        return self._of(self.of_episodes(self.whole.logs) != fold)

    def only(self, fold: int) -> Nuisances:
        return self._of(self.of_episodes(self.whole.logs) == fold)

    def _of(self, mask: np.ndarray) -> Nuisances:
        """Of two halves, each both finds a policy and judges the other's, with the same models."""
        if self.count > 2:
            return beside(self.whole, self.whole.logs.subset(mask))
        with fitting(self, key := mask.tobytes()):
            if key not in self._models:
                self._models[key] = beside(self.whole, self.whole.logs.subset(mask))
        return self._models[key]


class FoldPolicies(CrossFitted):
    def __init__(self, folds: Folds, policies: list[Policy]) -> None:
        self.folds, self.policies, logs = folds, policies, folds.whole.logs
        homes = np.split(folds.of_episodes(logs), np.cumsum(logs.part_episodes)[:-1])
        parts = [
            Part(partial(self._chunks, *each), is_derived=True)
            for each in zip(logs.parts, homes, strict=True)
        ]
        self.models = beside(folds.whole, logs.derived(parts, logs.roster))

    @property
    def target(self) -> Target:
        return Target.of_logs(self.models, self)

    def by_fold(self, models: Nuisances) -> Iterator[tuple[int, float, Target]]:
        homes, shares = self.folds.of_episodes(models.logs), models.logs.roster.shares
        for fold in np.unique(homes).tolist():
            is_own = homes == fold
            own = self.folds.only(fold) if models is self.models else models.within(is_own, False)
            yield fold, float(shares[is_own].sum()), target_on(self.policies[fold], own)

    def _chunks(self, part: Part, homes: np.ndarray, counts: Counter[str]) -> Iterator[Transitions]:
        first = 0
        for number, chunk in enumerate(whole_episodes(part.chunks(counts))):
            episodes = first + np.cumsum(chunk.firsts) - 1
            by_state, first = np.empty(len(chunk.states), int), episodes[-1] + 1
            by_state[chunk.successors] = by_state[: chunk.n] = homes[episodes]
            choices: np.ndarray | float = 0.0
            for fold, policy in enumerate(self.policies):
                own = policy.in_chunk(chunk, np.random.default_rng([self.folds.whole.seed, number]))
                choices = np.where(by_state[:, None] == fold, own, choices)
            yield replace(chunk, choices=np.asarray(choices), ratios=None, extras=None)
