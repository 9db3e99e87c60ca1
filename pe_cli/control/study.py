"""One search for the policy to keep, and the searches or episodes that judge it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from pe_cli.control.action_values import value_model
from pe_cli.control.plan import Plan
from pe_cli.control.search import Found, Record, Search
from pe_cli.control.verdict import FoldPolicies, Folds, beside, target_on
from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import Policy
from pe_cli.estimators.answer import Answer
from pe_cli.estimators.assessment import Assessor
from pe_cli.estimators.model import Model
from pe_cli.estimators.rewriting import negated
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.target import Target
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.training import Training
from pe_cli.system.errors import InputError
from pe_cli.system.once import cached_property
from pe_cli.system.spreading import spread

# With fewer episodes or clusters, nothing judges the policy unless that is asked for.
LEAST_UNITS = 10
# This share is kept back where the search is not cross-fitted.
HELD_SHARE = 0.2


@dataclass(frozen=True)
class Study:
    """It has `folds` if the search is cross-fitted, or else may have `held` episodes."""

    plan: Plan
    logs: Episodes
    training: Nuisances
    minimize: bool
    folds: Folds | None = None
    held: Episodes | None = None

    @classmethod
    def of(cls, whole: Nuisances, plan: Plan, holdout: float | None, minimize: bool) -> Self:
        """Logs that the search cannot learn from are refused here."""
        study = cls(plan, whole.logs, whole, minimize)
        has_enough = len(np.unique(whole.logs.roster.units)) >= LEAST_UNITS
        if holdout is None and has_enough and plan.folds:
            folds = Folds.deal(whole, plan.folds)
            parts = [(folds.without(each), folds.only(each)) for each in range(folds.count)]
            if all(own.logs.survey.counts["starts"] and not plan.lack(rest) for rest, own in parts):
                return replace(study, folds=folds)
        if share := HELD_SHARE * has_enough if holdout is None else holdout:
            rest, held = whole.logs.hold_out(share, whole.seed)
            training = Nuisances(rest, whole.asked, whole.seed, whole.actions)
            study = replace(study, training=training, held=held)
        if lack := plan.lack(study.training):
            cure = "Lower `holdout`, or log" if holdout else "Log"
            raise InputError(f"{whole.logs.name} {lack}. {cure} more episodes.")
        return study

    def run(self, search: Search) -> tuple[Found, list[Found]]:
        """The policy to keep, and those to judge."""
        folds = [None, *range(self.folds.count if self.folds else 0)]
        run = map if self.plan.runs_given_code else spread
        results = list(run(partial(self._find, search), folds))
        for _, records in results:
            search.add(records)
        found, *others = (each for each, _ in results)
        return found, others or [found]

    def _find(self, search: Search, fold: int | None) -> tuple[Found, dict[str, Record]]:
        """Without that fold's episodes."""
        models = self.training
        if self.folds and fold is not None:
            models, search = self.folds.without(fold), search.without(fold)
        if self.minimize:
            models = beside(models, negated(models.logs))
        found = self.plan.find(models, search)
        values = found.values and found.values._replace(weights=search.sign * found.values.weights)
        return replace(found, values=values, tutor=None), search.records

    def judged(self, policies: list[Policy]) -> tuple[Target, Callable | None] | None:
        """What to assess, and how to make it again for a metric's or a segment's models."""
        if self.folds:
            return FoldPolicies(self.folds, policies).target, None
        if not (models := self._held_models):
            return None
        return target_on(policies[0], models), partial(target_on, policies[0])

    def answer(self, policies: list[Policy]) -> Answer | None:
        judged = self.judged(policies)
        return Assessor(judged[0].models).assess(judged[0]) if judged else None

    @cached_property
    def _held_models(self) -> Nuisances | None:
        has_starts = self.held and self.held.survey.counts["starts"]
        return beside(self.training, self.held) if self.held and has_starts else None

    @property
    def interval_for(self) -> str:
        if not self.folds:
            held = self.held.count if self.held else 0
            return (
                f"The value and the gain are this policy's, by {held} episodes that it never saw."
            )
        count = self.folds.count
        part = {2: "half", 5: "fifth"}[count]
        return (
            f"The value and the gain are the mean of {count} policies that the same search found, "
            f"each without one {part} of the {self.logs.count} episodes, which then judged it. The "
            "policy that is kept learned from them all."
        )

    def model(self, found: Found, judged: list[Found], is_unlimited: bool) -> Model:
        """To save. The policy knows the episodes that it learned from."""
        model = value_model(self.training, found.actor, found.values, found.status)
        model = model if is_unlimited else replace(model, limits=self.training.limits)
        if not isinstance(policy := found.policy, LearnedPolicy):
            return model
        training = Training.of(self.training.logs, self.logs)
        policy = replace(policy, training=training)
        if self.folds and isinstance(first := judged[0].policy, LearnedPolicy):
            rest = replace(training, used=training.logged[self.folds.of_episodes(self.logs) > 0])
            policy = replace(policy, stand_in=replace(first, training=rest))
        return replace(model, policy=policy)
