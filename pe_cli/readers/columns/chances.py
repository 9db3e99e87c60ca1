"""The probability of each logged action under a policy, and importance ratios."""

from functools import cached_property

import numpy as np

from pe_cli.data.matrices import LARGEST_NUMBER
from pe_cli.readers.columns.available import Available
from pe_cli.readers.columns.dense import Matrix, SideBySide, Vector
from pe_cli.system.errors import InputError

DECISIVE = 7.0  # a log-likelihood ratio of about a thousand to one
NEGATIVE = (
    "Ratios and probabilities cannot be negative. Give log-probabilities as target_log_probs and "
    "behavior_log_probs."
)


class Ratios(Vector):
    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        values = super().read(start, stop, needed)
        return self.cleaned(values, values >= 0, start, needed, NEGATIVE)


class Chances:
    """One number a row, or one for each discrete action, or one for each dimension of an action."""

    def __init__(self, column: SideBySide, in_logs: bool, actions: SideBySide | None) -> None:
        self.column, self.in_logs, self.actions = column, in_logs, actions
        self.label, self.rows = column.label, column.rows
        self.first = next(iter(column.parts.values()))
        if column.width > 1 and not (actions.width in (1, column.width) if actions else in_logs):
            raise InputError(
                f"{self.label} has {column.width} numbers a row, and no actions that say whether "
                "there is one for each action or for each dimension. Store one number a row."
            )

    def read(self, start: int, stop: int, needed: np.ndarray) -> np.ndarray:
        """Probabilities, or their logarithms if they were stored so."""
        values = np.hstack(
            [self._checked(part, start, stop, needed) for part in self.column.parts.values()]
        )
        if self.column.width == 1:
            return values[:, 0]
        if self.actions:
            actions = self.actions.read(start, stop, needed)
            is_one_hot = np.isin(actions, (0, 1)).all() and (actions.sum(axis=1) == 1)[needed].all()
            totals = (np.exp(values) if self.in_logs else values).sum(axis=1)[needed]
            if self.actions.width == 1:
                return self._of_action(values, actions[:, 0], self.actions, start, needed)
            if is_one_hot and np.allclose(totals, 1, atol=1e-3):
                return values[np.arange(len(values)), actions.argmax(axis=1)]
        return values.sum(axis=1) if self.in_logs else values.prod(axis=1)

    def logs(self, start: int, stop: int, needed: np.ndarray) -> np.ndarray:
        values = self.read(start, stop, needed)
        with np.errstate(divide="ignore"):  # a probability of 0 is allowed
            return values if self.in_logs else np.log(values)

    def _checked(self, part: Matrix, start: int, stop: int, needed: np.ndarray) -> np.ndarray:
        if not self.in_logs:
            values = part.read(start, stop, needed)
            return part.cleaned(values, values >= 0, start, needed, NEGATIVE)
        values = part.stored(start, stop).astype(np.float64)
        remedy = "A log-probability must be a number below infinity: correct the row."
        return part.cleaned(values, values < np.inf, start, needed, remedy)

    def _of_action(
        self,
        values: np.ndarray,
        taken: np.ndarray,
        actions: SideBySide,
        start: int,
        needed: np.ndarray,
    ) -> np.ndarray:
        (part,), count = actions.parts.values(), values.shape[1]
        if part.array.labels:
            raise InputError(
                f"{self.label} has a number for each action, but the actions are text, so their "
                "order is unknown. Store the probability of the action that was taken."
            )
        remedy = f"To pick from {self.label}, actions must count from 0 to {count - 1}."
        valid = (taken >= 0) & (taken < count) & (taken % 1 == 0)
        taken = part.cleaned(taken, valid, start, needed, remedy)
        return values[np.arange(len(values)), taken.astype(np.int64)]


class TreatmentChances(Chances):
    """The chance of the second of two actions, whichever was taken."""

    def __init__(
        self, column: SideBySide, actions: SideBySide | None, available: Available | None
    ) -> None:
        super().__init__(column, False, actions)
        self.available = available
        if not actions or column.width + actions.width > 2:
            raise InputError(f"{self.label} needs one number a row, and one column of actions.")
        (self.taken,) = actions.parts.values()

    @cached_property
    def treatment(self) -> float:
        """The higher number. Words have no order, so it is the one that the chances foretell."""
        taken = self.taken.stored(0, self.rows)[:, 0]
        values = np.unique(taken[~np.isnan(taken)])
        if self.taken.array.labels and len(values) == 2:
            return self._foretold(values, taken)
        if np.isin(values, (0, 1)).all():
            return 1
        if len(values) != 2:
            raise InputError(
                f"{self.label} is the chance of the second of two actions, but {self.taken.label} "
                f"has {len(values)}. Store the probability of the action that was taken."
            )
        return values[1]

    def _foretold(self, values: np.ndarray, taken: np.ndarray) -> float:
        chances = np.clip(self.first.stored(0, self.rows)[:, 0], 1e-6, 1 - 1e-6)
        odds = np.log(chances / (1 - chances))
        if self.available:
            odds[self.available.forces(0, self.rows, np.zeros(self.rows, bool))] = 0
        evidence = np.nansum(np.where(taken == values[1], odds, -odds))
        if abs(evidence) < DECISIVE and np.nansum(np.abs(odds)):
            raise InputError(
                f"{self.label} could be the chance of either word in {self.taken.label}. Log the "
                "action that it is for as 1, and the other as 0."
            )
        return values[int(evidence >= 0)]

    def read(self, start: int, stop: int, needed: np.ndarray) -> np.ndarray:
        chances = super().read(start, stop, needed)
        chances = self.first.cleaned(chances, chances <= 1, start, needed, "A chance is at most 1.")
        is_treated = self.taken.read(start, stop, needed)[:, 0] == self.treatment
        return np.where(is_treated, chances, 1 - chances)


class Quotient:
    """Target over behaviour probability."""

    def __init__(self, target: Chances, behavior: Chances) -> None:
        self.target, self.behavior = target, behavior

    def read(self, start: int, stop: int, needed: np.ndarray) -> np.ndarray:
        target, behavior = (each.read(start, stop, needed) for each in (self.target, self.behavior))
        remedy = "An action that was taken must have had a chance: correct the row."
        impossible = behavior == (-np.inf if self.behavior.in_logs else 0)
        self.behavior.first.refuse(impossible & needed, behavior, start, remedy)
        if self.target.in_logs or self.behavior.in_logs:
            target = target if self.target.in_logs else np.log(target)
            ratios = np.exp(target - (behavior if self.behavior.in_logs else np.log(behavior)))
        else:
            ratios = target / behavior
        remedy = f"Its ratio to {self.behavior.label} is too large: check both."
        self.target.first.refuse((ratios > LARGEST_NUMBER) & needed, target, start, remedy)
        return ratios
