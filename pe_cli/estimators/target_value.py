"""Another policy's value: independent estimates, and the one answer that they come to."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.estimators.behavior import Behavior
from pe_cli.estimators.design_matrix import DesignMatrix
from pe_cli.estimators.estimate import Answer, Estimate, hull, student
from pe_cli.estimators.fitted_value import Fitted
from pe_cli.estimators.imitation import Imitation
from pe_cli.estimators.importance import Fit, with_reweighting
from pe_cli.estimators.sample import backwards
from pe_cli.estimators.simulator.rollouts import Rollouts, Simulators
from pe_cli.estimators.study import Study
from pe_cli.estimators.trials import Trial

# A family is dropped if its held-out TD error, or its noise, is this many times the least.
UNSOUND_ERROR, UNSOUND_NOISE = 2.0, 4.0
# Linear fits pull a policy's value towards the logged one, by up to this share of the difference.
PULL = 0.5
# A simulator that misses less than this share of each step's change is taken as exact.
EXACT = 2e-3
# From this sharpness, the smooth fits hardly move its estimate.
SHARP = 0.9
# It fails if it misses the logged value by this many of the returns' standard deviations.
FAILING = 0.75
LEAST_ROWS = 100


class Targets:
    """It shares features and simulators among the policies that it is asked about."""

    def __init__(self, study: Study, logged: Answer, return_spread: float, seed: int) -> None:
        self.study, self.logged, self.return_spread, self.seed = study, logged, return_spread, seed

    @cached_property
    def behavior(self) -> Behavior:
        return Behavior(self.study)

    @cached_property
    def simulators(self) -> Simulators:
        return Simulators(self.study, self.behavior)

    @cached_property
    def misses(self) -> tuple[np.ndarray, float]:
        """By how much each simulator misses the logged value under an imitation of the logging
        policy, and the standard error of that."""
        returns = self.simulators.run(Imitation(self.behavior, self.study.taken), self.seed).returns
        noise = math.hypot(self.logged.lead.margin / 2, returns.std() / math.sqrt(returns.shape[1]))
        means = returns.mean(axis=1)
        # Where the logged value is itself uncertain, only what lies past its interval counts.
        slack = max((self.logged.high - self.logged.low) / 2 - self.logged.lead.margin, 0)
        offsets = means - self.logged.value
        return np.sign(offsets) * np.maximum(np.abs(offsets) - slack, 0), noise

    @cached_property
    def simulator_check(self) -> dict[str, float]:
        """Empty if there are too few rows for a simulator."""
        if not Simulators.can_learn(self.study):
            return {}
        unexplained, (misses, noise) = self.simulators.unexplained, self.misses
        miss = float(np.median(np.abs(misses)))
        passes = unexplained < EXACT or miss <= 3 * noise + FAILING * self.return_spread
        return {"passed": passes, "unexplained": unexplained, "miss": miss}

    def answer(
        self,
        policy: Policy | None,
        choices: np.ndarray | None,
        panel: list[Trial] | None = None,
        fitted: Fitted | None = None,
    ) -> Answer:
        """Of the policy that made `choices` at the sample's states, or else of the logs' ratios."""
        study = self.study
        if study.is_table:
            model = study.counted_model
            answer, solution = model.answer(choices, study.limits)
            if study.question.horizon:  # its state and action values are then a step apart
                return self._with_reweighting(answer, choices, None)
            values = solution.values[-1]
            fit = (
                model.action_values(values)[model.pairs],
                model.discounts * values[model.there],
                values[model.here],
            )
            return self._with_reweighting(answer, choices, lambda: fit)
        if not study.has_points or study.sample.n < LEAST_ROWS:
            own = fitted.estimate() if fitted else None
            answer = self._from_fits([own[0]], own[1]) if own else self._unknown()
            return self._with_reweighting(answer, choices, None)
        check = self.simulator_check if policy and policy.can_act else {}
        if check.get("passed") and (
            check["unexplained"] < EXACT or self.simulators.sharpness > SHARP
        ):
            # The simulator gives the answer then, and one fit is enough to check it by.
            kernel = study.smooth_kernel
            known = [trial for trial in panel or () if trial.family.feature_map is kernel]
            panel = known or study.panel(choices, [kernel])
        panel = panel or study.panel(choices)
        estimates, unsupported = self._panel_estimates(panel, choices)
        answer = self._from_fits(estimates, unsupported) if estimates else self._unknown()
        if policy and choices is not None:
            answer = self._with_simulators(answer, policy, choices)
        best = panel[0]
        parts = best.family.phi, best.family.onward, self._features(best, choices)
        return self._with_reweighting(answer, choices, lambda: tuple(map(best.out_of_fold, parts)))

    def _unknown(self) -> Answer:
        doubt = (
            "no fit passes its checks. More episodes, or a more varied logging policy, would help."
        )
        return Answer(replace(self.logged.lead, margin=0.0), *self.study.limits, doubt=doubt)

    def _features(self, trial: Trial, choices: np.ndarray | None) -> DesignMatrix:
        """Of each row's state, with the policy's own action in place of the logged one."""
        phi, coding = trial.family.phi, trial.family.coding
        if not coding or choices is None:
            return phi
        return replace(phi, numbers=coding.numbers(choices[: self.study.sample.n]))

    def _panel_estimates(
        self, panel: list[Trial], choices: np.ndarray | None
    ) -> tuple[list[Estimate], float]:
        study, sample, data = self.study, self.study.sample, self.study.sample.data
        novelty = self.behavior.novelty(study.states, choices)
        leaving = study.question.gamma * ~data.terminals * novelty[data.successors]
        (least, most), estimates, exits = study.limits, [], []
        for trial in panel:
            starts = self._features(trial, choices)[sample.starts]
            values = starts @ trial.path[-1]
            weights, noise = trial.sensitivity(starts.mean(axis=0))
            name = f"LSTD{'' if choices is None else 'Q'} on {trial}"
            estimate = Estimate.of(
                name,
                values.mean(),
                sample.by_unit(np.nan_to_num(noise)) + sample.start_shares(values),
            )
            slack = 0.1 * (most - least) if math.isfinite(most - least) else 0
            if (
                trial.error <= UNSOUND_ERROR * panel[0].error
                and least - slack <= estimate.value <= most + slack
            ):
                estimates.append(estimate)
                exits.append(np.maximum(weights, 0) @ leaving + novelty[sample.starts].mean())
        quietest = min((each.margin for each in estimates), default=0)
        kept = [each for each in estimates if each.margin <= UNSOUND_NOISE * quietest]
        return kept, 1 - math.exp(-np.median(exits or [0]))

    def _from_fits(self, estimates: list[Estimate], unsupported: float) -> Answer:
        middle = float(np.median([each.value for each in estimates]))
        lead = replace(min(estimates, key=lambda each: abs(each.value - middle)), value=middle)
        (low, high), pull = hull(estimates), PULL * (middle - self.logged.value)
        return self._bounded(
            Answer(lead, low + min(pull, 0), high + max(pull, 0), unsupported, estimates)
        )

    def _bounded(self, answer: Answer) -> Answer:
        """Beyond the logs, the rest of an episode may be worth as little or as much as any was."""
        data, share = self.study.sample.data, answer.unsupported
        seen = backwards(data.rewards, self.study.question.gamma * ~data.ends)
        least, most = np.clip(
            [min(seen.min(), answer.low), max(seen.max(), answer.high)], *self.study.limits
        )
        return replace(
            answer,
            low=answer.low + share * min(least - answer.low, 0),
            high=answer.high + share * max(most - answer.high, 0),
        )

    def _with_simulators(self, fits: Answer, policy: Policy, choices: np.ndarray) -> Answer:
        study, n = self.study, self.study.sample.n
        if not (check := self.simulator_check):
            return fits
        checks = {"simulator": check}
        if not check["passed"]:
            return replace(fits, checks=checks)
        is_exact, (misses, noise) = check["unexplained"] < EXACT, self.misses
        drawn = study.action_set.draw(choices[:n], np.random.default_rng(self.seed))
        is_certain = bool(study.action_set.count and np.isin(choices, (0, 1)).all())
        rollouts = self.simulators.run(
            policy if policy.can_act else Imitation(self.behavior, drawn, is_certain), self.seed
        )
        # A miss beyond doubt is the simulator's own, and carries over to other policies.
        sure = np.sign(misses) * np.sqrt(np.maximum(misses**2 - (2 * noise) ** 2, 0))
        simulated = self._simulated(rollouts, 0 * sure if is_exact else sure)
        if not is_exact and fits.estimates:
            # So few simulators may agree by luck. The fits show how much noise the logs do hold.
            widest = simulated.margin * student(len(misses) - 1) / student(math.inf)
            quietest = min(each.margin for each in fits.estimates)
            simulated = replace(simulated, margin=min(max(quietest, simulated.margin), widest))
        gap = 0.0 if fits.doubt else fits.value - simulated.value
        doubt = float(np.median(np.abs(sure)))
        if is_exact and policy.can_act:
            value, margin = (
                simulated.value,
                simulated.margin
                + min(doubt, abs(gap)) / 2
                + 0.1 * abs(simulated.value - self.logged.value),
            )
        else:
            # The fits are smooth, so they count for less where the logs are not.
            move, reach = (1 - self.simulators.sharpness) * gap / 2, simulated.margin + doubt
            value = simulated.value + np.clip(move, -reach, reach)
            margin = (
                simulated.margin + doubt / 2 + abs(gap) / 2 + 0.1 * abs(value - self.logged.value)
            )
        lead = replace(simulated, value=float(value))
        answer = Answer(
            lead,
            value - margin,
            value + margin,
            rollouts.unsupported,
            [*fits.estimates, simulated],
            checks=checks,
        )
        return self._bounded(answer)

    def _simulated(self, rollouts: Rollouts, misses: np.ndarray) -> Estimate:
        sample, returns = self.study.sample, rollouts.returns - misses[:, None]
        means, (starts, places) = (
            returns.mean(axis=1),
            np.unique(rollouts.starts, return_inverse=True),
        )
        by_start = np.bincount(places, returns.mean(axis=0)) / np.bincount(places)
        shares = sample.by_unit((by_start - by_start.mean()) / len(starts), starts)
        # Each simulator left one fold out, so their spread is a jackknife's.
        variance = (len(means) - 1) * means.var()
        estimate = Estimate.of("a learned simulator", np.median(means), shares, variance)
        return (
            estimate
            if len(starts) > 1
            else replace(estimate, margin=student(len(means) - 1) * math.sqrt(variance))
        )

    def _with_reweighting(
        self, answer: Answer, choices: np.ndarray | None, fit: Fit | None
    ) -> Answer:
        study, data = self.study, self.study.sample.data
        ratios, is_guessed = data.ratios, False
        if choices is not None and study.action_set.count:
            chances = (choices[: data.n] * study.taken).sum(axis=1)
            if data.behavior is not None:
                ratios = chances / np.exp(data.behavior)
            elif is_guessed := fit is not None and not study.is_table:
                ratios = chances / self.behavior.chances
        if ratios is None or not study.sample.has_whole_units or not np.isfinite(ratios).all():
            return answer
        return with_reweighting(answer, study, ratios, fit, is_guessed)
