"""Importance ratios, from ratios, probabilities or log-probabilities."""

from collections.abc import Mapping

import numpy as np

from pe_cli.data.columns import LARGEST_NUMBER, Column, Vector, refuse_rows
from pe_cli.errors import InputError


class NonNegative(Vector):
    def read(self, start: int, stop: int) -> np.ndarray:
        values = super().read(start, stop)
        remedy = (
            "Ratios and probabilities cannot be negative. Give log-probabilities as "
            "target_log_probs and behavior_log_probs."
        )
        refuse_rows(values < 0, values, self.label, start, remedy)
        return values


class LogProbabilities(Vector):
    def read(self, start: int, stop: int) -> np.ndarray:
        values = self.stored(start, stop).astype(np.float64)
        remedy = "A log-probability must be a number below infinity: fix or remove the row."
        refuse_rows(~(values < np.inf), values, self.label, start, remedy)
        return values


class Quotient:
    """Target over behaviour probability, either of which may be a logarithm."""

    def __init__(self, target: Column, behavior: Column, in_logs: tuple[bool, bool]) -> None:
        self.target, self.behavior, self.in_logs = target, behavior, in_logs
        self.rows = target.rows

    @property
    def label(self) -> str:
        return f"The ratio of {self.target.label} to {self.behavior.label}"

    def read(self, start: int, stop: int) -> np.ndarray:
        target, behavior = self.target.read(start, stop), self.behavior.read(start, stop)
        remedy = "An action that was taken must have had a chance: fix or remove the row."
        impossible = behavior == (-np.inf if self.in_logs[1] else 0)
        refuse_rows(impossible, behavior, self.behavior.label, start, remedy)
        with np.errstate(divide="ignore", over="ignore"):
            if any(self.in_logs):
                target = target if self.in_logs[0] else np.log(target)
                ratios = np.exp(target - (behavior if self.in_logs[1] else np.log(behavior)))
            else:
                ratios = target / behavior
        remedy = "That is too large to be a ratio: check both datasets."
        refuse_rows(ratios > LARGEST_NUMBER, ratios, self.label, start, remedy)
        return ratios


def ratio_column(columns: Mapping[str, Column]) -> Column | None:
    """The ratios that the columns give, by role. A behaviour policy alone is on-policy data."""
    if "ratios" in columns:
        return columns["ratios"]
    target, behavior = (
        next((role for role in (f"{policy}_probs", f"{policy}_log_probs") if role in columns), None)
        for policy in ("target", "behavior")
    )
    if target is None:
        return None
    if behavior is None:
        raise InputError(
            f"{columns[target].label} has no behavior_probs or behavior_log_probs to divide by. "
            "Add one, or name it with --key."
        )
    return Quotient(columns[target], columns[behavior], ("log" in target, "log" in behavior))
