"""A kernel model that was chosen on a sample, made fit for all of the rows."""

from dataclasses import replace
from typing import cast

import numpy as np

from pe_cli.estimators.choice import Design
from pe_cli.features.actions import ActionCoding
from pe_cli.features.kernel import Kernel
from pe_cli.models.lstd import ACTION_FEATURES, ACTION_WEIGHT, Basis, Equations
from pe_cli.models.selection import CENTERS, Candidate, candidates
from pe_cli.models.target import Target

# With fewer than this many times the sample's rows, the centres stay as they are.
LEAST_GROWTH = 4
MOST_CENTERS = 2000
POOL_ROWS = 20_000
# All of the centres must beat this share of them on held-out rows, by this many standard errors.
FEWER, SURE = 0.25, 2.0


def grown(design: Design, target: Target, may_widen: bool) -> Design:
    """The ridge is a prior, so it weighs less beside more rows. The centres grow as the cube root
    of the rows, if the sample already shows that more of them help."""
    models = target.models
    best = (models.state_values if target.is_logging_policy else target.value_fits())[0]
    kernel, ratio = cast(Kernel, design.feature_map), models.logs.n / models.sample.n
    design = replace(design, ridge=design.ridge / max(ratio, 1))
    is_full = len(kernel.centers) == CENTERS
    if not (may_widen and is_full and ratio >= LEAST_GROWTH and _wants_centers(best, kernel)):
        return design
    factor = min(ratio ** (1 / 3), MOST_CENTERS / CENTERS)
    pool = kernel.points(models.episodes.sample_states(POOL_ROWS).algebra())
    kernel = kernel.recentred(pool, round(factor * CENTERS))
    coding = design.coding and ActionCoding.shared(
        *models.taken, kernel.width, round(factor * ACTION_FEATURES), ACTION_WEIGHT
    )
    return replace(design, feature_map=kernel, coding=coding)


def _wants_centers(best: Candidate, kernel: Kernel) -> bool:
    own, sample = best.equations, best.basis.sample
    basis = Basis(sample, kernel.first(round(FEWER * CENTERS)), best.basis.taken)
    equations = Equations(basis, own.question, own.choices, own.ratios, own.lam)
    (fewer,) = candidates(equations, [best.ridge], best.folds)
    if own.choices is None and own.ratios is None:
        targets = np.asarray(best.validation)[1]
        gains = (targets - fewer.values) ** 2 - (targets - best.values) ** 2
    else:
        gains = (fewer.td_errors**2 - best.td_errors**2) * (1 if own.ratios is None else own.ratios)
    by_unit = sample.by_unit(np.nan_to_num(gains))
    return bool(by_unit.mean() > SURE * by_unit.std() / np.sqrt(len(by_unit)))
