"""From episodes and settings to the problem that a solver is given."""

from dataclasses import dataclass

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.estimators.settings import ModelSettings
from pe_cli.features.base import FeatureMap
from pe_cli.features.spec import CLASSIC, Spec
from pe_cli.objective.problem import Problem
from pe_cli.system.shortage import Shortages


@dataclass(frozen=True)
class Design:
    """The model to fit."""

    feature_map: FeatureMap | None  # None for the data's own features
    lam: float
    reg: float
    is_chosen: bool = False


@dataclass(frozen=True)
class Setup:
    stored: Episodes  # all of the data, as it was read
    training: Episodes
    held: Episodes | None
    gamma: float

    @classmethod
    def of(cls, stored: Episodes, settings: ModelSettings, seed: int) -> "Setup":
        training, held = (
            stored.hold_out(settings.holdout, seed) if settings.holdout else (stored, None)
        )
        return cls(stored, training, held, training.discount(settings.gamma))

    def design(self, settings: ModelSettings) -> Design:
        """Only the training episodes shape it."""
        lam, reg = settings.lam or 0.0, settings.reg or 0.0
        if self.stored.header.role != "observations":
            return Design(None, lam, reg)
        spec = Spec.parse(settings.features or CLASSIC)
        return Design(
            spec.fit(self.training, settings.low, settings.high), lam, reg, not settings.features
        )

    def problem(self, design: Design, start: np.ndarray | None, shortages: Shortages) -> Problem:
        features = design.feature_map.encode(self.training) if design.feature_map else self.training
        return Problem(features, self.gamma, design.lam, design.reg, start, shortages)
