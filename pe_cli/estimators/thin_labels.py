"""What is left of the confounding by a column whose labels each have few rows.

A doubly robust estimate errs by the product of its two models' errors. No model can learn a label
from a few rows, so that product stays large however many labels there are. Two episodes that share
a label and a fold share both errors, but not their noise, so their pairs measure it:

    B = Σ_t γᵗ mean_i (ρ_it − ρ_i,t−1) mean_{j ≠ i} ρ_jt δ_jt

ρ is the product of the importance ratios so far, and δ the residual of the action value. This is a
second-order influence function (Robins et al., 2008).
"""

from dataclasses import replace

import numpy as np

from pe_cli.data.roster import Roster
from pe_cli.estimators.estimate import Allowance, Estimate, Influence, Reason
from pe_cli.models.target import Target

RARE_EPISODES = 3


def without_label_bias(estimate: Estimate, target: Target, residuals: np.ndarray) -> Estimate:
    """`residuals` has δ for every logged row."""
    rows, ledger = target.models.rows, target.models.rows.ledger
    if not rows.label_cells:
        return estimate
    products = ledger.products(np.asarray(target.row_ratios))
    products *= rows.followed if rows.is_censored else 1
    surpluses, errors = np.zeros((2, ledger.ages.max() + 1, len(ledger.firsts)))
    places = ledger.ages, ledger.episodes
    surpluses[places] = products - ledger.before(products, 1)
    errors[places] = products * residuals * ledger.discounts(target.models.asked)
    for cells in rows.label_cells:
        estimate = less_pairs(estimate, cells, surpluses, errors, ledger.roster)
    return estimate


def less_pairs(
    estimate: Estimate, cells: np.ndarray, surpluses: np.ndarray, errors: np.ndarray, roster: Roster
) -> Estimate:
    """`cells` number the episodes' labels and folds. B's two factors are (steps, episodes).

    A bias that is mere noise is left alone. Episodes with few partners stand in for those with
    none, and EXTRAPOLATION allows for their differing.
    """
    shares = roster.shares

    def of_partners(terms: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(cells, each)[cells] - each for each in terms])

    (others,) = of_partners(shares[None])
    is_paired = others > 1e-9 * shares
    if not (paired := shares @ is_paired):
        return estimate
    is_rare = is_paired & (np.bincount(cells)[cells] <= RARE_EPISODES)
    stand_ins = is_rare if shares @ is_rare else is_paired
    standing = is_paired + stand_ins * (1 - paired) / (shares @ stand_ins)
    asking, answering = (
        shares * standing * surpluses / np.where(is_paired, others, 1),
        shares * errors,
    )
    as_first = (asking * of_partners(answering)).sum(axis=0)
    bias, effects = float(as_first.sum()), as_first + (answering * of_partners(asking)).sum(axis=0)
    trust = bias**2 / (bias**2 + effects @ effects or 1)
    influence = estimate.influence + Influence.of(roster.units, -trust * effects)
    unpaired = abs(trust * bias) * (1 - paired)
    corrected = replace(estimate, value=estimate.value - trust * bias, influence=influence)
    return corrected.allowing(Allowance(Reason.EXTRAPOLATION, unpaired, unpaired))
