"""Findings on one-step logs, from the errors of the reward's model, which their value needs anyway.

They have no past, so all that the full diagnosis could find is confounding. A hidden cause of the
action and the reward shows in how those errors go with the logged propensities. That test is
lenient, and lets a poor model pass for confounding, so it only says when to look further.
"""

from typing import TYPE_CHECKING

import numpy as np

from pe_cli.models.history.diagnosis import MOST_ACTION_TERMS, NOISY
from pe_cli.models.history.findings import Findings
from pe_cli.models.history.scores import critical_score, row_scores

if TYPE_CHECKING:
    from pe_cli.models.nuisances import Nuisances

FALSE_ALARMS = 0.05


def first_look(models: "Nuisances") -> Findings | None:
    """None where the full diagnosis is needed."""
    is_bandit = models.logs.is_one_step and models.actions and models.actions.count
    if not is_bandit or models.is_tabular or models.is_reweighted or not models.rows.can_learn:
        return None
    regressions = models.rows.regressions
    data, taken = regressions.sample.data, regressions.coded.actions[:, 0]
    errors = data.rewards - regressions.fitted_returns
    if data.behavior is not None:
        sizes = np.bincount(taken)
        free = data.behavior - np.bincount(taken, data.behavior)[taken] / sizes[taken]
        common = np.argsort(-sizes)[:MOST_ACTION_TERMS]
        terms = np.array([free, *(free * (taken == each) for each in common)]).T
        scores = row_scores(terms * (free.std() > 1e-9), errors[:, None] / (errors.std() or 1))
        if scores.max() > critical_score(scores.size, FALSE_ALARMS):
            return None
    return Findings(is_noisy=bool(errors.var() > NOISY * data.rewards.var() > 0))
