"""What is left of the confounding by a column whose labels each have few rows.

A doubly robust estimate errs by the product of its two models' errors. No model can learn a label
from a few rows, so that product stays large however many labels there are. Two rows that share a
label and a fold share both errors, but not their noise, so their pairs measure it:

    B = mean_i (w_i − 1) mean_{j ≠ i} w_j (r_j − q_j)

This is a second-order influence function (Robins et al., 2008).
"""

from dataclasses import replace

import numpy as np

from pe_cli.data.roster import Roster
from pe_cli.estimators.estimate import Allowance, Estimate, Influence, Reason

RARE_ROWS = 3


def without_label_bias(
    estimate: Estimate, cells: np.ndarray, weights: np.ndarray, errors: np.ndarray, roster: Roster
) -> Estimate:
    """`cells` number the rows' labels and folds. A bias that is mere noise is left alone. Rows with
    few partners stand in for those with none, and EXTRAPOLATION allows for their differing."""
    shares, residuals = roster.shares, weights * errors
    others = np.bincount(cells, shares)[cells] - shares
    is_paired = others > 1e-9 * shares
    if not (paired := shares @ is_paired):
        return estimate
    is_rare = is_paired & (np.bincount(cells)[cells] <= RARE_ROWS)
    stand_ins = is_rare if is_rare.any() else is_paired
    standing = is_paired + stand_ins * (1 - paired) / (shares @ stand_ins)
    asking = shares * standing * (weights - 1) / np.where(is_paired, others, 1)
    answering = shares * residuals
    as_first = asking * (np.bincount(cells, answering)[cells] - answering)
    as_second = answering * (np.bincount(cells, asking)[cells] - asking)
    bias, effects = float(as_first.sum()), as_first + as_second
    trust = bias**2 / (bias**2 + effects @ effects or 1)
    influence = estimate.influence + Influence.of(roster.units, -trust * effects)
    unpaired = abs(trust * bias) * (1 - paired)
    corrected = replace(estimate, value=estimate.value - trust * bias, influence=influence)
    return corrected.allowing(Allowance(Reason.EXTRAPOLATION, unpaired, unpaired))
