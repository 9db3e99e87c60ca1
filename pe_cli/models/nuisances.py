"""The models that estimators draw on, for one set of logs. Each is fitted when first needed.

Modules that import Numba or sparse solvers are imported late, so that a small run starts quickly.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes
from pe_cli.data.transitions import Transitions
from pe_cli.features.classic import suits_a_table
from pe_cli.features.spec import frame_of
from pe_cli.models.kernels import fit_kernel
from pe_cli.models.lstd import Basis
from pe_cli.models.propensity import Clone
from pe_cli.models.question import Question
from pe_cli.models.returns import Returns
from pe_cli.models.sample import Sample, Taken
from pe_cli.models.selection import Candidate, state_value_candidates, target_bases
from pe_cli.system.once import cached_property

if TYPE_CHECKING:
    from pe_cli.models.history.findings import Findings
    from pe_cli.models.history.histories import Histories
    from pe_cli.models.rows import Rows
    from pe_cli.models.simulator.simulators import Simulators
    from pe_cli.models.support import Cells, Support

# The most rows in the sample, by what it is for, and the most feature entries.
ON_POLICY_ROWS = 25_000
OFF_POLICY_ROWS = 40_000
TABLE_ROWS = 2_000_000
SAMPLE_ENTRIES = 1 << 24
# States count as discrete when each is seen about this often.
TABLE_VISITS = 8
# The share of the rows that are alone in their cell is the chance that the next lands in an empty
# one (Good, 1953).
MOST_SINGLETONS = 0.05
MOST_POINT_FEATURES = 256
CLONE_CENTERS = 150
LEAST_HISTORY_ROWS = 300


class Nuisances:
    def __init__(
        self,
        logs: Episodes,
        asked: Question,
        seed: int,
        actions: ActionSet | None = None,
        lam: float | None = None,
        known: "Findings | None" = None,
    ) -> None:
        """`actions` are needed to value policies by their choices. `lam` fixes λ on-policy.
        `known` is what other logs of the same source have shown."""
        self.logs, self.asked, self.seed = logs, asked, seed
        self.actions, self.lam, self.known = actions, lam, known
        self.is_off_policy = logs.survey.off_policy or actions is not None
        self.limits = asked.limits(logs.survey)
        self.is_reweighted = bool(logs.survey.counts["censored"]) or logs.roster.weights is not None
        # Its models of the dynamics hold here too. These logs are some of its episodes, or all of
        # them with other rewards.
        self.parent: Nuisances | None = None

    def within(self, part: np.ndarray, is_observed: bool) -> "Nuisances":
        """For the episodes that a mask marks. What marks them may also change their dynamics, so
        the models of those are shared only if it `is_observed`."""
        child = self._child(self.logs.subset(part), part)
        child.parent = self if is_observed else None
        return child

    def of_metric(self, number: int) -> "Nuisances":
        """For another column's sum, in place of the rewards'."""
        child = self._child(self.logs.encoded(partial(_rewarded_by, number), self.logs.header))
        child.parent = self
        return child

    def _child(self, logs: Episodes, part: np.ndarray | None = None) -> "Nuisances":
        from pe_cli.models.rows import Rows

        known = self.histories.findings if self.is_off_policy and self.histories else None
        child = Nuisances(logs, self.asked, self.seed, self.actions, self.lam, known)
        child.rows = Rows(child, self.rows, part)
        return child

    @cached_property
    def rows(self) -> "Rows":
        from pe_cli.models.rows import Rows

        return Rows(self)

    @cached_property
    def episodes(self) -> Episodes:
        """The logs as a plain sample of their population, which is what models learn from."""
        if not self.is_reweighted:
            return self.logs
        from pe_cli.models.population import population

        return population(self.logs, self.rows.ledger, self.seed)

    @cached_property
    def returns(self) -> Returns:
        returns = Returns.of(self.logs, self.asked)
        return self.rows.completed(returns) if self.logs.survey.counts["censored"] else returns

    @cached_property
    def sample(self) -> Sample:
        if self.suits_onehot and not self.is_reweighted:
            return self._table_sample
        rows = OFF_POLICY_ROWS if self.is_off_policy else ON_POLICY_ROWS
        return self._draw(self.episodes, TABLE_ROWS if self.suits_onehot else rows)

    @cached_property
    def _table_sample(self) -> Sample:
        return self._draw(self.logs, TABLE_ROWS)

    def _draw(self, episodes: Episodes, rows: int) -> Sample:
        counts = episodes.survey.counts
        affordable = max(2000, SAMPLE_ENTRIES * counts["rows"] // counts["entries"])
        return Sample.draw(episodes, min(rows, affordable), self.seed)

    @cached_property
    def action_set(self) -> ActionSet:
        return self.actions or ActionSet.of(self.episodes)

    @cached_property
    def taken(self) -> Taken:
        actions = self.action_set
        return Taken(actions, actions.as_choices(np.asarray(self.sample.data.actions)))

    @cached_property
    def suits_onehot(self) -> bool:
        """Whether the observations are ids, so that a table of them can be saved as a model."""
        is_possible = self.episodes.header.observations and (not self.actions or self.actions.count)
        if not (is_possible and suits_a_table(frame_of(self.logs, None, None))):
            return False
        if self.logs.header.width == 1 or self.logs.n < LEAST_HISTORY_ROWS:
            return True
        # Ages and scores are whole numbers too. Where the cells are nearly empty, models that
        # borrow from neighbours do better.
        sample = self._table_sample
        cells = sample.state_ids[: sample.n]
        if self.actions:
            taken = self.actions.numbers(np.asarray(sample.data.actions))
            cells = cells * (self.actions.count + 1) + taken
        singletons = int((np.unique(cells, return_counts=True)[1] == 1).sum())
        return singletons <= MOST_SINGLETONS * sample.n

    @cached_property
    def is_tabular(self) -> bool:
        """Whether states are ids, or else repeat so often that they can be counted like ids."""
        if self.suits_onehot or (self.actions and not self.actions.count):
            return self.suits_onehot
        # Overlapping tiles repeat too, but only as cells of something finer, so they need more.
        survey = self.episodes.survey
        visits = TABLE_VISITS * (4 if survey.form.is_binary and survey.widest_row > 1 else 1)
        sample = self.sample
        rows = (1 / sample.roster.copies)[sample.row_episodes].sum()  # but for repeats
        # One column often settles it, for far less than numbering the states.
        if survey.form.is_dense and visits * len(np.unique(sample.points[:, 0])) > rows:
            return False
        return visits * (sample.state_ids.max() + 1) <= rows

    @property
    def has_points(self) -> bool:
        """Whether a state is few enough numbers to build kernel features on."""
        header = self.logs.header
        is_narrow = self.logs.survey.form.is_dense and header.width <= MOST_POINT_FEATURES
        return bool(header.observations) or is_narrow

    @cached_property
    def question(self) -> Question:
        """What was asked, with a step limit if episodes end at one length that no state shows.

        A model of the state alone would spread those endings over all steps.
        """
        cut_at = self.asked.horizon if self.logs.header.at_horizon else None
        limited = self.asked.under(self.returns.common_end() or cut_at)
        if limited.step_limit and self._tells_apart(self.sample.at_limit(limited)):
            return self.asked
        return limited

    def _tells_apart(self, is_marked: np.ndarray) -> bool:
        """Whether the marked rows' states differ from all others, as by a clock among them."""
        sample, states = self.sample, self.sample.data.states
        marked, others = np.flatnonzero(is_marked), np.flatnonzero(~is_marked)
        if not len(marked):
            return False
        if self.is_tabular:
            return not np.isin(sample.state_ids[marked], sample.state_ids[others]).any()
        if self.has_points:
            ours, theirs = sample.points[marked], sample.points[others]
            return bool(((ours.min(0) > theirs.max(0)) | (ours.max(0) < theirs.min(0))).any())
        states[others].mark_used(is_used := np.zeros(states.shape[1], bool))
        return bool(states[marked].touches(~is_used).all())

    @property
    def saved_question(self) -> Question:
        """What a saved model answers. Without a horizon it knows nothing of steps."""
        return self.question if self.asked.horizon else self.asked

    @cached_property
    def return_range(self) -> tuple[float, float]:
        """The least and greatest logged return from any row. The mean reward completes cut ones."""
        sample, question, data = self.sample, self.question, self.sample.data
        shown, going_on = sample.last_rows + 1 - np.arange(data.n), 1 - data.terminals.mean()
        left = np.maximum((question.horizon or np.inf) - shown, 0)
        rest = question.gamma**shown * Question(question.gamma * going_on).span(left)
        tails = np.where(data.terminals[sample.last_rows], 0, rest) * data.rewards.mean()
        returns = np.clip(sample.returns(question) + np.nan_to_num(tails), *self.limits)
        return float(returns.min()), float(returns.max())

    @cached_property
    def state_values(self) -> list[Candidate]:
        """Fits of the logging policy's state values, best first."""
        lam = None if self.is_off_policy else self.lam
        return state_value_candidates(self.sample, self.saved_question, lam)

    @cached_property
    def target_bases(self) -> list[Basis]:
        return target_bases(self.sample, self.question, self.taken if self.actions else None)

    @cached_property
    def cells(self) -> "Cells":
        from pe_cli.models.support import Cells

        return Cells(self.sample, fit_kernel(self.sample, CLONE_CENTERS, 1.0))

    @cached_property
    def clone(self) -> Clone:
        """The logging policy."""
        return Clone(self.sample, self.cells.kernel, self.taken.choices)

    @cached_property
    def support(self) -> "Support":
        from pe_cli.models.support import Support

        return Support(self.cells, self.taken, self.clone)

    @cached_property
    def simulators(self) -> "Simulators | None":
        """None if there are too few rows to learn them from."""
        from pe_cli.models.simulator.simulators import Simulators

        sample, parent = self.histories.sample if self.histories else self.sample, self.parent
        if parent and parent.question == self.question and parent.simulators:
            return parent.simulators.for_logs(sample, self.logs.n == parent.logs.n)
        if not Simulators.can_learn(sample, self.question):
            return None
        return Simulators(sample, self.question, self.taken.actions, self.cells)

    @cached_property
    def replay(self) -> np.ndarray | None:
        """The cloned logging policy's returns in the simulators, to check them by."""
        from pe_cli.models.support import Imitation

        simulators = self.simulators
        return simulators.run(Imitation(self.support, self.clone)) if simulators else None

    @cached_property
    def histories(self) -> "Histories | None":
        """None for too few rows, or for states that are known only by a user's own features."""
        is_suspect = self.known and (self.known.history or self.known.confounding)
        if not self.has_points or (self.logs.n < LEAST_HISTORY_ROWS and not is_suspect):
            return None
        from pe_cli.models.history.histories import Histories

        return Histories(self)


def _rewarded_by(number: int, chunk: Transitions) -> Iterator[Transitions]:
    yield replace(chunk, rewards=np.ascontiguousarray(np.asarray(chunk.metrics)[:, number]))
