"""From logs to a verdict on a policy: its value, its gain, and whether the logs can answer."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.estimators.estimate import Answer
from pe_cli.estimators.fitted_value import Fitted
from pe_cli.estimators.logged_value import logged_value
from pe_cli.estimators.returns import Returns
from pe_cli.estimators.study import Study
from pe_cli.estimators.trials import Trial

if TYPE_CHECKING:
    from pe_cli.estimators.target_value import Targets

# The logs cannot answer past this chance of leaving them, or where models leave open this share
# of all that the rewards allow.
MOST_UNSUPPORTED, MOST_OPEN = 0.5, 0.6
MANY = 100


class Assessor:
    def __init__(self, study: Study, seed: int) -> None:
        self.study, self.seed = study, seed

    @cached_property
    def returns(self) -> Returns:
        return Returns.of(self.study.episodes, self.study.question)

    def logged(self, fitted: Fitted | None = None, has_trials: bool = False) -> Answer:
        return self._judged(logged_value(self.study, self.returns, fitted, has_trials))

    @cached_property
    def baseline(self) -> Answer:
        """The logging policy's value, whatever ratios the logs carry."""
        study = self.study
        if not study.is_off_policy:
            return self.logged()
        return self._judged(logged_value(study.on_policy(), self.returns, None, False))

    @cached_property
    def targets(self) -> "Targets":
        from pe_cli.estimators.target_value import Targets

        return Targets(self.study, self.baseline, float(self.returns.totals.std()), self.seed)

    def target(
        self,
        policy: Policy | None,
        choices: np.ndarray | None,
        panel: list[Trial] | None = None,
        fitted: Fitted | None = None,
    ) -> Answer:
        return self._judged(self.targets.answer(policy, choices, panel, fitted))

    def gain(self, answer: Answer, other: Answer | None = None) -> dict[str, float]:
        """Over `other`, or over the logging policy. Noise that the two share cancels."""
        base = other or self.baseline
        value, ours, theirs = answer.value - base.value, answer.lead, base.lead
        shares, own = theirs.shares, ours.shares
        if other is None:
            shares = self._logged_shares()
        noise = ours.margin**2 + theirs.margin**2
        if own is not None and shares is not None and len(own) == len(shares):
            noise = max(noise - 2 * 1.96**2 * float(own @ shares), 0.05 * noise)
        # Beyond its noise, each side's interval allows for errors that need not cancel.
        below, above = (
            math.hypot(max(mine - ours.margin, 0), max(yours - theirs.margin, 0))
            for mine, yours in (
                (answer.value - answer.low, base.high - base.value),
                (answer.high - answer.value, base.value - base.low),
            )
        )
        return {
            "estimate": value,
            "low": max(value - math.sqrt(noise) - below, answer.low - base.high),
            "high": min(value + math.sqrt(noise) + above, answer.high - base.low),
        }

    def _logged_shares(self) -> np.ndarray | None:
        sample, returns = self.study.sample, self.returns
        if not sample.has_whole_units:
            return None
        by_episode = np.zeros(self.study.episodes.count)
        by_episode[returns.episodes] = (returns.totals - returns.totals.mean()) / len(
            returns.totals
        )
        return by_episode[sample.episodes]

    def _judged(self, answer: Answer) -> Answer:
        least, most = self.study.limits
        value, low, high = np.clip([answer.value, answer.low, answer.high], least, most).tolist()
        answer = replace(
            answer,
            lead=replace(answer.lead, value=value),
            low=min(low, value),
            high=max(high, value),
        )
        modelled = high - low - 2 * answer.lead.margin
        # Many episodes that still bound nothing are not a matter of sampling noise.
        says_nothing = high - low > 0.95 * (most - least) > 0 and len(self.returns.totals) >= MANY
        more = "Longer episodes would help, or a `horizon` that they cover."
        if self.study.is_off_policy:
            more = "Logs from a policy more like it, or from one that explores more, would help."
        if answer.doubt or answer.is_observed or math.isinf(answer.lead.margin):
            return answer
        if answer.unsupported > MOST_UNSUPPORTED:
            doubt = (
                f"the policy has a {answer.unsupported:.0%} chance of leaving what the logs show."
            )
        elif math.isinf(modelled) or modelled > MOST_OPEN * (most - least) > 0 or says_nothing:
            doubt = "the logs leave open most of the values that the rewards allow."
        else:
            return answer
        return replace(answer, doubt=f"{doubt} {more}")


def answer_record(answer: Answer) -> dict[str, Any]:
    return {
        "value": {
            "estimate": answer.value,
            "low": answer.low,
            "high": answer.high,
            "method": answer.lead.method,
        },
        "unsupported": answer.unsupported,
        "estimates": [each.record() for each in answer.estimates],
        "checks": answer.checks,
    }
