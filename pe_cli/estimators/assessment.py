"""From logs and a policy to an answer: the one path that `run`, `rank` and `improve` share.

To add a method, write an `Estimator` in `methods` and give it a place in `routes`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pe_cli.estimators import calibration
from pe_cli.estimators.answer import Answer
from pe_cli.estimators.combine import SavedModel, combine
from pe_cli.estimators.estimate import Allowance, Declined, Estimate, Influence, Interval, Reason
from pe_cli.estimators.methods.completed_returns import completed_returns
from pe_cli.estimators.methods.returns import logged_returns
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.target import Target
from pe_cli.system.once import cached_property


class Assessor:
    """It shares the models, and the logging policy's value, among the policies that it assesses."""

    def __init__(self, models: Nuisances) -> None:
        self.models = models

    @cached_property
    def logged(self) -> Answer:
        """The logging policy's value. Subtract it from another answer for that policy's gain."""
        return self.assess(Target(self.models))

    def assess(self, target: Target, model: SavedModel | None = None) -> Answer:
        models, findings = self.models, None
        if target.is_logging_policy:
            # A fitted model matters to it only where no other can be built.
            is_own = target.fitted and not models.has_points
            own = self._of_logging_policy(target) if is_own else self._logged_estimates
            results: Sequence[Estimate | Declined] = own
            baseline = own[0]
        else:
            from pe_cli.estimators.routes import estimates_of

            baseline = self.logged.estimate
            findings = models.histories.findings if models.histories else None
            results = [
                self._as_sampled(each) if isinstance(each, Estimate) else each
                for each in estimates_of(target, baseline)
            ]
        limits = Interval(*models.limits)
        return combine(results, baseline, limits, target.is_logging_policy, model, findings)

    @cached_property
    def _logged_estimates(self) -> list[Estimate]:
        return self._of_logging_policy(Target(self.models))

    def _of_logging_policy(self, target: Target) -> list[Estimate]:
        returns = self._as_sampled(logged_returns(self.models))
        completed = completed_returns(target, returns)
        return [returns, *([self._as_sampled(completed)] if completed else [])]

    def _as_sampled(self, estimate: Estimate) -> Estimate:
        """With what weights, clusters and censoring add to any method's uncertainty."""
        roster = self.models.logs.roster
        if not roster.is_plain and estimate.influence.freedom:
            shares = np.bincount(roster.units, roster.shares)
            estimate = replace(estimate, influence=estimate.influence.with_leverages(shares))
        if share := self._never_seen:
            bounds = self.models.return_range
            unseen = Allowance.unknown(Reason.UNSUPPORTED, share, share * estimate.value, bounds)
            total = min(estimate.unsupported + share, 1)
            estimate = replace(estimate.allowing(unseen), unsupported=total)
        return estimate

    @cached_property
    def _never_seen(self) -> float:
        """The discounted share of the steps that are censored, and like none that are seen."""
        if not self.models.logs.survey.counts["censored"]:
            return 0.0
        roster, unseen = self.models.logs.roster, self.models.rows.unseen_shares
        share = float(roster.shares @ unseen)
        noise = np.linalg.norm(Influence.of(roster.units, roster.shares * (unseen - share)).effects)
        return min(share, 1) * bool(share > calibration.SHORTFALL_SCORE * noise)
