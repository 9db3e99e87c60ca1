"""Every logged row's weight and fitted numbers, for the estimators that weigh rows one by one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.survey import MOST_ACTIONS
from pe_cli.data.transitions import Transitions
from pe_cli.data.whole import whole_episodes
from pe_cli.models.crossfit import FOLDS
from pe_cli.models.frequencies import Frequencies
from pe_cli.models.history.batches import batch_rows
from pe_cli.models.ledger import MOST_STAGES, Ledger
from pe_cli.models.population import population
from pe_cli.models.returns import Returns
from pe_cli.models.sample import Sample
from pe_cli.system.errors import InputError
from pe_cli.system.once import cached_property

if TYPE_CHECKING:
    from pe_cli.models.nuisances import Nuisances
    from pe_cli.models.regressions import Coded, Regressions

LEARNING_ROWS = 200_000
LEARNING_ENTRIES = 1 << 25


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
    def tried(self) -> np.ndarray:
        """The numbers of the discrete actions whose outcome was ever seen."""
        numbers = (self.models.taken.actions.numbers(np.asarray(d.actions)) for d in self.batches())
        return np.unique(np.concatenate(list(numbers))[self.ledger.weights > 0])

    @cached_property
    def label_cells(self) -> list[np.ndarray]:
        """For each column of many labels, a number for each episode's label and fold."""
        if not (columns := self.regressions.label_columns):
            return []
        labels = np.vstack(
            [
                data.states.algebra()[np.flatnonzero(data.firsts)][:, columns]
                for data in self.batches()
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
        return Frequencies(models.sample, models.taken.choices.argmax(axis=1), models.asked)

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
        sample = Sample.draw(logs, rows, models.seed)
        return Regressions(sample, actions, models.asked, histories.columns if histories else None)

    def batches(self) -> Iterator[Transitions]:
        """The rows in order, a few whole episodes at a time."""
        count = self.models.actions.count if self.models.actions else 0
        return whole_episodes(self.logs.chunks(), batch_rows(max(self.logs.header.width, count)))

    def coded(self) -> Iterator[tuple[Transitions, "Coded"]]:
        regressions, first = self.regressions, 0
        learned, homes = regressions.sample, regressions.sample.homes_of(self.logs.roster)
        for data in self.batches():
            if learned.source is self.logs and learned.n == data.n == self.logs.n:
                yield data, regressions.coded
                return
            numbers = first + np.cumsum(data.firsts) - 1
            sample = Sample(self.logs, data, np.arange(first, numbers[-1] + 1), learned.seed)
            yield data, regressions.code(sample, homes[numbers])
            first = numbers[-1] + 1

    def _predicted(self, predict: Callable[["Coded"], np.ndarray]) -> np.ndarray:
        return np.concatenate([predict(each) for _, each in self.coded()])

    def of_part(self, by_row: np.ndarray) -> np.ndarray:
        """From an array for the parent's rows."""
        assert self.parent
        return by_row if self.part is None else by_row[self.part[self.parent.sampled.episodes]]
