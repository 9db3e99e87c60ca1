"""A policy to value, and the models that depend on it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.models.crossfit import Fold, cross_fit
from pe_cli.models.fitted import Fitted
from pe_cli.models.ledger import MOST_STAGES
from pe_cli.models.lstd import Basis, Equations, Lstd
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.propensity import Clone
from pe_cli.models.sample import Sample
from pe_cli.models.selection import Candidate, by_error, by_td_errors
from pe_cli.system.once import cached_property
from pe_cli.system.threads import thread_map

if TYPE_CHECKING:
    from pe_cli.data.policy import Actor
    from pe_cli.models.stages import RowValues, Support
    from pe_cli.models.tabular import CountedMdp

LEAST_ROWS = 100
# More of a policy's choices than this are kept only if a method needs them all at once.
FEW_CHOICES = 1 << 21


class HeldOutValues(NamedTuple):
    """For each of the sample's rows, by a model that did not see it."""

    taken: np.ndarray  # Q(s, a) of the logged action
    here: np.ndarray  # V(s)
    onward: np.ndarray  # γ V(s'), or 0 after a terminal step


class Asked(NamedTuple):
    """A policy's choices at a batch of the logs, in far less room."""

    place: slice  # of its rows
    chances: np.ndarray
    untried: np.ndarray
    support: "Support"  # empty for long episodes, which are not valued step by step


class Target:
    """A policy is given by itself, its `choices` or its `ratios`. With none, it made the logs."""

    def __init__(
        self,
        models: Nuisances,
        choices: np.ndarray | None = None,
        ratios: np.ndarray | None = None,
        policy: Policy | None = None,
        fitted: Fitted | None = None,
        whole: "Target | None" = None,
    ) -> None:
        self.models, self.policy, self._given = models, policy, choices
        self.ratios = ratios  # its probability of each row's action, over the logged one
        self.fitted = fitted  # a solver's model of its values, on all rows
        self.whole = whole  # the same policy, if these logs are a segment of its own
        self.has_choices = choices is not None or policy is not None
        self._fits: list[Candidate] = []

    @classmethod
    def of_logs(cls, models: Nuisances, policy: Policy | None) -> Self:
        """The policy whose choices or ratios the rows carry."""
        if not models.is_off_policy:
            return cls(models)
        return cls(models, models.sample.data.choices, models.sample.data.ratios, policy)

    def on(self, models: Nuisances) -> "Target":
        """The same policy on some of these logs, or on their other rewards."""
        if self.is_logging_policy:
            return Target(models)
        data, whole = models.sample.data, None if models.rows.part is None else self
        return Target(models, data.choices, data.ratios, self.policy, whole=whole)

    @cached_property
    def choices(self) -> np.ndarray | None:
        """At each of the sample's states. With many actions they are large, and not always used."""
        if self._given is not None or not self.policy:
            return self._given
        rng = np.random.default_rng([self.models.seed, 0, 0])
        return self.policy.in_chunk(self.models.sample.data, rng)

    @property
    def is_logging_policy(self) -> bool:
        return not self.has_choices and self.ratios is None

    @property
    def has_kernels(self) -> bool:
        """Whether kernel models of its values can be fitted."""
        models = self.models
        if not models.has_points or models.is_tabular:
            return False
        return self.is_logging_policy or models.logs.n >= LEAST_ROWS

    @cached_property
    def mdp(self) -> "CountedMdp":
        from pe_cli.models.tabular import Counting

        models, taken = self.models, None if self.choices is None else self.models.taken
        counting = Counting(models.sample, models.question, taken, self.ratios)
        return counting.fit(Fold.whole(models.sample.n))

    def equations(self, basis: Basis, reg: float | None = None) -> Equations:
        return Equations(basis, self.models.question, self.choices, self.ratios, reg=reg)

    def value_fits(self, count: int | None = None) -> list[Candidate]:
        """LSTD on the first `count` bases, or all, best first. `choices` give action values."""
        bases = self.models.target_bases[:count]
        self._fits += [by_td_errors(self.equations(each)) for each in bases[len(self._fits) :]]
        return by_error(self._fits[:count])

    def held_out_values(self) -> HeldOutValues:
        sample, horizon = self.models.sample, self.models.question.horizon
        # Without a horizon, a path of values holds its fixed point at both 0 and 1.
        to_go = np.clip(horizon - sample.ages, 1, None) if horizon else np.ones(sample.n, int)
        if self.models.is_tabular:
            counting = self.mdp.counting
            crossed, policy = cross_fit(counting, sample.folds), counting.table(self.choices)
            values = crossed.out_of_fold(lambda mdp, rows: mdp.at_rows(policy, rows, to_go[rows]))
            return HeldOutValues(*values.T)
        (best,) = self.value_fits(1)
        learner, basis = Lstd(best.equations, [best.ridge]), best.basis
        here = basis.at(np.arange(sample.n), self.choices)
        jobs = (basis.phi, to_go), (here, to_go), (best.equations.onward, to_go - 1)
        return HeldOutValues(*(learner.out_of_fold(*job, sample.folds)[0] for job in jobs))

    @property
    def actor(self) -> "Actor":
        """The policy, or a clone of it if it is known only at the logged states."""
        from pe_cli.models.support import Imitation

        if self.policy and self.policy.can_act:
            return self.policy
        models, choices = self.models, np.asarray(self.choices)
        sample, actions = models.sample, models.action_set
        drawn = actions.draw(choices[: sample.n], np.random.default_rng(models.seed))
        is_deterministic = bool(actions.count and np.isin(choices, (0, 1)).all())
        return Imitation(
            models.support, Clone(sample, models.cells.kernel, drawn), is_deterministic
        )

    @cached_property
    def novelty(self) -> np.ndarray:
        """At each of the sample's states, the chance that the logs never show what it does."""
        models, sample = self.models, self.models.sample
        if models.is_tabular:
            counting = self.mdp.counting
            shown = (counting.table(self.choices) * self.mdp.coverage).sum(axis=1)
            return 1 - shown[np.append(counting.here, sample.state_ids[sample.n :])]
        if not models.has_points:
            return np.zeros(len(sample.data.states))
        if self.choices is not None:
            return models.support.novelty(sample.points, self.choices)
        return models.cells.novelty(sample.points, np.asarray(self.ratios))

    @cached_property
    def importance_ratios(self) -> np.ndarray | None:
        """`row_ratios` at the sample's rows, by its `choices` there."""
        models, sample = self.models, self.models.sample
        if self.choices is None or not models.action_set.count:
            return self.ratios
        if (propensities := models.rows.propensities) is None:
            return None
        rows = models.rows.of_sample
        ratios = self.choices[np.arange(sample.n), models.rows.taken[rows]] / propensities[rows]
        return ratios if np.isfinite(ratios).all() else None

    @property
    def has_true_ratios(self) -> bool:
        """Whether the propensities were logged, and not estimated."""
        return self.ratios is not None or self.models.sample.data.behavior is not None

    def choices_in(self, batch: Sample, first_row: int = 0) -> np.ndarray:
        """At the rows of some episodes. `first_row` is theirs, if they are a batch of the logs."""
        models, data = self.models, batch.data
        is_known = self._given is not None or models.logs.n * models.action_set.count <= FEW_CHOICES
        if self._has_every_row and is_known:
            return np.asarray(self.choices)[first_row : first_row + data.n]
        if data.choices is not None:
            return data.choices[: data.n]
        assert self.policy
        rng = np.random.default_rng([models.seed, 8, first_row])
        return self.policy.in_chunk(data, rng)[: data.n]

    @property
    def _has_every_row(self) -> bool:
        return not self.models.is_reweighted and self.models.sample.n == self.models.logs.n

    @cached_property
    def asked(self) -> list[Asked]:
        """For each batch of the logs. This is the one pass that asks about every row."""
        from pe_cli.models.stages import support

        models, rows = self.models, self.models.rows
        taken, is_short = rows.taken, models.logs.survey.longest_episode <= MOST_STAGES
        untried = np.setdiff1d(np.arange(models.action_set.count + 1), rows.tried)

        def answers() -> Iterator[tuple[slice, np.ndarray]]:
            first = 0
            for batch in rows.batches():
                yield slice(first, first + batch.n), self.choices_in(batch, first)
                first += batch.n

        def summary(answer: tuple[slice, np.ndarray]) -> Asked:
            place, choices = answer
            return Asked(
                place,
                choices[np.arange(len(choices)), taken[place]],
                choices[:, untried].sum(axis=1),
                support(
                    choices[: len(choices) * is_short],
                    np.random.default_rng([models.seed, place.start]),
                ),
            )

        return list(thread_map(summary, answers()))

    @cached_property
    def chances(self) -> np.ndarray | None:
        """Its probability of each logged row's discrete action, if that can be known."""
        models = self.models
        if not self.has_choices or not models.action_set.count:
            return None
        if self.whole and self.whole.chances is not None:
            return models.rows.of_part(self.whole.chances)
        if not (self.policy or models.sample.data.choices is not None or self._has_every_row):
            return None
        return np.concatenate([each.chances for each in self.asked])

    @cached_property
    def untried(self) -> np.ndarray:
        """At each logged row, its probability of an action that the logs never take."""
        if self.whole:
            return self.models.rows.of_part(self.whole.untried)
        return np.concatenate([each.untried for each in self.asked])

    @cached_property
    def row_values(self) -> "RowValues":
        from pe_cli.models.stages import RowValues, row_values

        if self.whole:
            return RowValues(*map(self.models.rows.of_part, self.whole.row_values))
        return row_values(self)

    @cached_property
    def row_ratios(self) -> np.ndarray | None:
        """π(a|h) / μ(a|h) for each logged row. None for continuous actions without ratios."""
        rows = self.models.rows
        if not self.has_choices:
            return rows.ledger.ratios
        if self.chances is None or rows.propensities is None:
            return None
        return self.chances / rows.propensities
