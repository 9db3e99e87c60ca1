"""Every logged row's weight and fitted numbers, for the estimators that weigh rows one by one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.survey import MOST_ACTIONS
from pe_cli.models.crossfit import FOLDS
from pe_cli.models.frequencies import Frequencies
from pe_cli.models.history.batches import batch_rows
from pe_cli.models.ledger import MOST_STAGES, Ledger
from pe_cli.models.population import population
from pe_cli.models.returns import Returns
from pe_cli.models.sample import Sample
from pe_cli.system.errors import InputError
from pe_cli.system.once import cached_property
from pe_cli.system.threads import thread_map

if TYPE_CHECKING:
    from pe_cli.models.nuisances import Nuisances
    from pe_cli.models.regressions import Coded, Regressions

LEARNING_ROWS = 200_000
LEARNING_ENTRIES = 1 << 25
# A batch's choices have at most this many entries.
BATCH_CHOICES = 1 << 21
# All the rows are kept as the models read them, while that takes no more than these.
HELD_ENTRIES = 1 << 26
FEW_ACTIONS = 8


class Rows:
    """Each array has an entry for each row of `models.logs`, censored ones too."""

    def __init__(
        self, models: "Nuisances", parent: "Rows | None" = None, part: np.ndarray | None = None
    ) -> None:
        """It shares a parent's models. Its logs are that `part` of the parent's episodes, or else
        all of them with other rewards."""
        self.models, self.logs, self.parent, self.part = models, models.logs, parent, part
        self.is_censored = bool(self.logs.survey.counts["censored"])

    @cached_property
    def sampled(self) -> Ledger:
        """With the sampling weights alone."""
        return Ledger.of(self.logs.chunks(), self.logs.roster)

    @cached_property
    def ledger(self) -> Ledger:
        """Rows that were seen also stand for those that were censored, which weigh nothing."""
        if not self.is_censored:
            return self.sampled
        return replace(self.sampled, weights=self.sampled.weights * self.followed)

    @cached_property
    def staying(self) -> np.ndarray:
        """The chance that the step's outcome is seen, given its history and action."""
        if self.parent:
            return self.of_part(self.parent.staying)
        if not self.models.has_points:
            raise InputError(
                f"{self.logs.name} has `censored` steps. Modelling who is lost needs observations, "
                "or at most a few hundred dense features. Add them."
            )
        return np.maximum(self._predicted(self.regressions.staying), self.logs.n**-0.5)

    def completed(self, returns: Returns) -> Returns:
        """The doubly robust returns of Robins, Rotnitzky and Zhao (1994), had none been lost:

            Σ_t γᵗ (W_t r_t + (W_{t−1} − W_t) m_t),    W_t = Π_{u ≤ t} seen_u / staying_u

        m_t is the expected return from the row on. Either it or `staying` must be right.
        """
        ledger, kept = self.sampled, returns.episodes
        terms = self.followed * ledger.rewards + self._unseen * self.expected_returns
        totals = ledger.by_episode(ledger.discounts(self.models.asked) * terms)
        return replace(returns, totals=totals[kept], followed=self.followed[ledger.lasts[kept]])

    @cached_property
    def unseen_shares(self) -> np.ndarray:
        """For each episode, the discounted weight that is lost with it, less what it makes up for.
        These average 0, unless some steps are always censored."""
        return self.sampled.by_episode(self.sampled.discounts(self.models.asked) * self._unseen)

    @cached_property
    def followed(self) -> np.ndarray:
        """W_t above."""
        return self.sampled.products(~np.asarray(self.sampled.censored) / self.staying)

    @property
    def _unseen(self) -> np.ndarray:
        return self.sampled.before(self.followed, 1) - self.followed

    @cached_property
    def propensities(self) -> np.ndarray | None:
        """Of the discrete actions: as logged, or else estimated from the histories if they can be.

        No estimate may give a row more weight than truncated importance sampling (Ionides, 2008).
        """
        count = self.models.actions.count if self.models.actions else 0
        if count and self.sampled.behavior is not None:
            return np.exp(self.sampled.behavior)
        if not (0 < count <= MOST_ACTIONS and self.can_learn):
            return None
        if self.parent:
            return self.of_part(np.asarray(self.parent.propensities))
        if self._frequencies:
            return self._frequencies.propensities
        least = self.logs.n**-0.5 / len(np.unique(self.regressions.coded.actions))
        return np.maximum(self._predicted(self.regressions.propensities), least)

    @cached_property
    def taken(self) -> np.ndarray:
        """The number of each row's discrete action."""
        actions = self.models.action_set
        return np.concatenate([actions.numbers(np.asarray(c.actions)) for c in self.logs.chunks()])

    @cached_property
    def of_sample(self) -> np.ndarray:
        """The place here of each row of `models.sample`."""
        sample = self.models.sample
        episodes = np.searchsorted(self.logs.roster.origins, sample.roster.origins)
        return self.sampled.firsts[episodes][sample.row_episodes] + sample.ages

    @cached_property
    def tried(self) -> np.ndarray:
        """The numbers of the discrete actions whose outcome was ever seen."""
        return np.flatnonzero(np.bincount(self.taken[self.ledger.weights > 0]))

    @cached_property
    def label_cells(self) -> list[np.ndarray]:
        """For each column of many labels, a number for each episode's label and fold."""
        if not (columns := self.regressions.label_columns):
            return []
        labels = np.vstack(
            [
                each.points[np.flatnonzero(each.data.firsts)[:, None], columns]
                for each in self.batches()
            ]
        )
        folds = self.regressions.sample.homes_of(self.logs.roster)
        return [np.unique(each, return_inverse=True)[1] * FOLDS + folds for each in labels.T]

    @cached_property
    def expected_returns(self) -> np.ndarray:
        """The logging policy's, from each row on, given its history and action."""
        if self._frequencies:
            return self._frequencies.expected_returns
        return self._predicted(self.regressions.returns)

    @cached_property
    def spreads(self) -> np.ndarray:
        """How far the return usually lies from that."""
        if self._frequencies:
            return self._frequencies.spreads
        return self._predicted(self.regressions.spreads)

    @cached_property
    def strongest_column(self) -> tuple[int, float]:
        return (self._frequencies or self.regressions).strongest_column()

    @cached_property
    def _frequencies(self) -> Frequencies | None:
        """They are exact and quick, where the sample is all the logs and makes a full table."""
        models = self.models
        if models.is_reweighted or not models.is_tabular or models.sample.n < self.logs.n:
            return None
        is_short = self.logs.survey.longest_episode <= MOST_STAGES  # so they may give the value
        histories = models.histories
        if histories and (histories.findings.history or (is_short and histories.has_thin_cells)):
            return None
        return Frequencies(models.sample, self.taken, models.asked)

    @property
    def can_learn(self) -> bool:
        return self.models.has_points and self.models.sample.has_enough_episodes

    @cached_property
    def regressions(self) -> "Regressions":
        from pe_cli.models.regressions import Regressions

        if self.parent and self.part is not None:
            return self.parent.regressions
        models, logs = self.models, self.logs
        actions = models.actions or (ActionSet.of(logs) if logs.header.actions else None)
        rows = min(LEARNING_ROWS, LEARNING_ENTRIES // logs.header.width)
        if logs.roster.weights is not None:
            logs = population(logs, self.sampled, models.seed)
        histories = None if self.is_censored else models.histories
        is_drawn = histories and histories.sample.source is logs and logs.is_one_step
        sample = (
            histories.sample if histories and is_drawn else Sample.draw(logs, rows, models.seed)
        )
        return Regressions(sample, actions, models.asked, histories.columns if histories else None)

    def batches(self) -> Iterable[Sample]:
        """The rows in order, a few whole episodes at a time."""
        return self._held_batches if self.logs.is_small else self._read_batches()

    @cached_property
    def _held_batches(self) -> list[Sample]:
        return list(self._read_batches())

    def _read_batches(self) -> Iterator[Sample]:
        count = self.models.actions.count if self.models.actions else 0
        rows = min(batch_rows(self.logs.header.width), BATCH_CHOICES // (count + 1))
        return Sample.in_batches(self.logs, rows, self.models.seed)

    def coded(self) -> Iterable["Coded"]:
        """For each batch."""
        size = self.logs.n * self.regressions.coded.width
        return self._held_coded if size <= HELD_ENTRIES else self._coded()

    @cached_property
    def _held_coded(self) -> list["Coded"]:
        return list(self._coded())

    def _coded(self) -> Iterator["Coded"]:
        regressions = self.regressions
        learned = regressions.sample
        if learned.source is self.logs and learned.n == self.logs.n:
            edges = np.cumsum([0, *(each.n for each in self.batches())])
            return map(regressions.coded.take, map(slice, edges, edges[1:]))
        homes = learned.homes_of(self.logs.roster)
        return thread_map(
            lambda batch: regressions.code(batch, homes[batch.episodes[batch.row_episodes]]),
            self.batches(),
        )

    def _predicted(self, predict: Callable[["Coded"], np.ndarray]) -> np.ndarray:
        batches = iter(self.coded())
        # The first batch alone fits the model, and so has every thread for that.
        return np.concatenate([predict(next(batches)), *thread_map(predict, batches)])

    @cached_property
    def last_rewards(self) -> np.ndarray:
        """The expected reward of the last step that counts, which is the same for every policy.
        For few actions it has a column for each, and otherwise one for the logged action."""
        regressions, count = self.regressions, self.models.action_set.count

        def predict(coded: "Coded") -> np.ndarray:
            fits = regressions.last_rewards
            if count > FEW_ACTIONS:
                return regressions.returns(coded, fits)[:, None]
            return regressions.every_return(coded, fits)

        return self._predicted(predict)

    def of_part(self, by_row: np.ndarray) -> np.ndarray:
        """From an array for the parent's rows."""
        assert self.parent
        return by_row if self.part is None else by_row[self.part[self.parent.sampled.episodes]]
