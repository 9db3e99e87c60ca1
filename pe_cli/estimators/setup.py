"""From episodes and settings to the problem that a solver is given."""

from dataclasses import dataclass

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes
from pe_cli.data.policy import Policy
from pe_cli.estimators.choice import Design, choose
from pe_cli.estimators.rewriting import by_step, with_logged_actions
from pe_cli.estimators.settings import ModelSettings
from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import FeatureMap, PointMap
from pe_cli.features.kernel import Kernel
from pe_cli.features.onehot import OneHot
from pe_cli.features.spec import Spec
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.question import Question
from pe_cli.models.returns import ReturnSums
from pe_cli.models.target import Target
from pe_cli.objective.problem import Problem
from pe_cli.objective.routes import Preconditioning
from pe_cli.system.errors import InputError
from pe_cli.system.once import cached_property
from pe_cli.system.shortage import Shortages


@dataclass(frozen=True)
class Setup:
    stored: Episodes  # all of the data, as it was read, with any policy's choices
    training: Episodes
    held: Episodes | None
    question: Question
    settings: ModelSettings
    policy: Policy | None
    actions: ActionSet | None
    seed: int

    @classmethod
    def of(
        cls, stored: Episodes, settings: ModelSettings, seed: int, policy: Policy | None = None
    ) -> "Setup":
        training, held = (
            stored.hold_out(settings.holdout, seed) if settings.holdout else (stored, None)
        )
        if not training.survey.counts["starts"]:
            raise InputError("`holdout` would keep every start state back. Lower it.")
        counted = training.roster.shares > 0
        if training.survey.counts["censored"] == training.n:
            raise InputError(f"{stored.name}: every row is `censored`, so no outcome is known.")
        if stored.count > 1 and not np.ptp(training.roster.units[counted]) and not held:
            raise InputError(
                f"{stored.name}: all the episodes that have any weight are one `cluster`, so "
                "nothing shows how far another would differ. Name the unit that was sampled."
            )
        question = Question(
            training.discount(settings.gamma, bool(settings.horizon)), settings.horizon
        )
        ReturnSums.expected(training, question)
        actions = ActionSet.of(stored) if policy else None
        if actions and not actions.count and settings.lam:
            raise InputError(
                "A trace ends where `policy` acts otherwise, as continuous actions always do. "
                "Drop `lam`."
            )
        return cls(stored, training, held, question, settings, policy, actions, seed)

    @cached_property
    def models(self) -> Nuisances:
        return Nuisances(self.training, self.question, self.seed, self.actions, self.settings.lam)

    @cached_property
    def target(self) -> Target:
        return Target.of_logs(self.models, self.policy)

    def design(
        self, is_direct: bool, given_map: FeatureMap | None = None, may_widen: bool = False
    ) -> Design:
        """Only the training episodes shape it. `given_map` stands where the settings name none.
        A chosen kernel `may_widen` if the solver's cost grows only in proportion."""
        settings = self.settings
        if not self.stored.header.observations:
            return self.fixed(None)
        if settings.features:
            return self.fixed(
                Spec.parse(settings.features).fit(self.training, settings.low, settings.high)
            )
        if given_map and not settings.needs_observations:
            return self.fixed(given_map)
        design = choose(
            self.target,
            settings.lam,
            settings.reg or 0.0,
            is_direct and not settings.reg,
            settings.low,
            settings.high,
        )
        is_sampled = (
            isinstance(design.feature_map, Kernel) and self.models.sample.n < self.training.n
        )
        if not is_sampled or self.question.horizon:
            return design
        from pe_cli.estimators.growth import grown

        return grown(design, self.target, may_widen and not self.training.must_stream)

    def fixed(self, feature_map: FeatureMap | None) -> Design:
        coding, width = None, feature_map.width if feature_map else self.stored.header.width
        if self.actions:
            taken = np.empty(0) if self.actions.count else self.models.taken.choices
            coding = ActionCoding.separate(self.actions, taken, width)
        return Design(feature_map, self.settings.lam or 0.0, self.settings.reg or 0.0, 0.0, coding)

    def mended(self, design: Design, episodes: Episodes) -> Episodes:
        is_chosen_table = design.choice and isinstance(design.feature_map, OneHot)
        return (
            with_logged_actions(episodes, design.feature_map, self.actions)
            if is_chosen_table and design.feature_map
            else episodes
        )

    def encode(self, design: Design, episodes: Episodes) -> Episodes:
        episodes = self.mended(design, episodes)
        if design.coding and self.actions:
            return episodes.encoded(
                *design.coding.encoding(episodes, design.feature_map, self.actions)
            )
        return design.feature_map.encode(episodes) if design.feature_map else episodes

    def problem(
        self,
        design: Design,
        start: np.ndarray | None,
        shortages: Shortages,
        preconditioning: Preconditioning = Preconditioning.NEVER,
    ) -> Problem:
        episodes, question = self.models.episodes, self.models.saved_question
        horizon, final, rows = question.horizon, None, None
        preconditioning = Preconditioning.NEVER if horizon or design.reg else preconditioning
        if (
            isinstance(design.feature_map, PointMap)
            and preconditioning is not Preconditioning.NEVER
        ):
            from pe_cli.objective.made_rows import MadeRows

            rows = MadeRows(episodes, design.feature_map, design.coding, self.actions)
            if not rows.suit(preconditioning, shortages):
                rows, preconditioning = None, Preconditioning.NEVER
        features = rows.encoded() if rows else self.encode(design, episodes)
        if horizon and (limit := question.step_limit):
            # The step at the limit has a model of its own, since only the count ended it.
            if question.reaches_limit:
                lasts = by_step(features, limit, keeps_it=True)
                exact = Problem(lasts, question.gamma, ridge=design.ridge, horizon=1).exact
                horizon, final = horizon - 1, exact.theta if exact else None
            features = by_step(features, limit, keeps_it=False)
        return Problem(
            features,
            question.gamma,
            design.lam,
            design.reg,
            start,
            shortages,
            design.ridge,
            horizon,
            final,
            preconditioning,
            rows,
        )
