"""Short episodes with discrete actions: the doubly robust estimate on histories.

    V = mean_i V̂_0(h_i0) + Σ_t γᵗ Σ_i w_it (r_it + γ V̂_{t+1}(h_i,t+1) − Q̂_t(h_it, a_it))

It is Bang and Robins's (2005), with the weights w of `importance`, on all the rows. Q̂_t is a
cross-fitted network for each step, and so is μ unless it is logged. No state is assumed, and no
simulator needed, so its interval has no allowance for either.

With logged propensities it assumes only overlap. With estimated ones the logger must have seen only
what is logged, and either they or Q̂ must be right.
"""

import numpy as np

from pe_cli.data.roster import effective_size
from pe_cli.estimators import calibration
from pe_cli.estimators.estimate import Estimate, Method
from pe_cli.estimators.methods.importance import Weights
from pe_cli.estimators.thin_labels import without_label_bias
from pe_cli.models.ledger import MOST_STAGES
from pe_cli.models.target import Target

# With a smaller share of effective episodes a simulator is the more precise, where one is valid.
GOOD_OVERLAP = 0.15


def stagewise(target: Target, baseline: Estimate) -> Estimate | None:
    """None where the weights are too uneven for it to give the number."""
    models, rows = target.models, target.models.rows
    is_short = 1 < models.logs.survey.longest_episode <= MOST_STAGES
    if not (is_short and target.policy and rows.can_learn) or models.returns.open_weights.any():
        return None
    if target.row_ratios is None:
        return None
    ledger = rows.ledger
    weights = Weights(target, ledger, target.row_ratios)
    shares, has_rival = (
        ledger.roster.shares,
        not (models.histories and models.histories.findings.confounding),
    )
    least = has_rival * GOOD_OVERLAP * effective_size(shares)
    if weights.effective_episodes < max(least, calibration.ENOUGH_EFFECTIVE_EPISODES):
        return None
    values = target.row_values
    onward = models.asked.gamma * np.roll(values.here, -1) * ~ledger.ends
    residuals, starts = ledger.rewards + onward - values.taken, values.here[ledger.starts]
    estimate = weights.estimate(Method.STAGEWISE, residuals, starts, untried=target.untried)
    return estimate if target.has_true_ratios else without_label_bias(estimate, target, residuals)
