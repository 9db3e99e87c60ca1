"""Which policies surely beat which, with 95% confidence in all those claims at once.

Every pair's gain is tested at one common level. It is the level at which the largest of the pairs'
standardised errors, in a normal model with the estimates' own covariance, passes 5% of the time.
This is Tukey's range test for correlated estimates with unequal variances. Close candidates share
their noise, so they cost far less than in Bonferroni's correction.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from pe_cli.estimators.answer import Answer, Gain
from pe_cli.estimators.estimate import LEVEL, Estimate, Influence
from pe_cli.system.threads import thread_map

DRAWS = 10_000


@dataclass(frozen=True)
class Standing:
    name: str
    answer: Answer
    beats: tuple[str, ...]  # those that it is surely better than


@dataclass(frozen=True)
class Comparison:
    standings: tuple[Standing, ...]  # best first, and the undetermined last
    pair_level: float  # the confidence at which each pair was compared


def compare(answers: Mapping[str, Answer], minimize: bool = False) -> Comparison:
    """Undetermined answers neither beat nor are beaten, and do not affect the others."""
    sign = 1 if minimize else -1
    order = sorted(answers, key=lambda k: (not answers[k].is_determined, sign * answers[k].value))
    known = [answers[name] for name in order if answers[name].is_determined]
    pairs = list(combinations(range(len(known)), 2))
    variances = np.zeros((len(known), len(known)))

    def lead_of(pair: tuple[int, int]) -> Gain:
        better, worse = (known[each] for each in pair[::-sign])
        gain = better - worse
        # Its interval needs only the variance, and all pairs' effects would not fit in memory.
        noise = gain.estimate.influence
        total = Influence(noise.units[:1], np.sqrt([noise.variance]), noise.freedom)
        return replace(gain, estimate=replace(gain.estimate, influence=total))

    leads = dict(zip(pairs, thread_map(lead_of, pairs), strict=True))
    for (i, j), lead in leads.items():
        variances[i, j] = variances[j, i] = lead.estimate.variance
    level = pair_level(variances)
    beats: dict[str, list[str]] = {name: [] for name in order}
    for (i, j), lead in leads.items():
        if lead.interval(level).low > 0:
            beats[order[i]].append(order[j])
    return Comparison(tuple(Standing(k, answers[k], tuple(beats[k])) for k in order), level)


def pair_level(variances: np.ndarray) -> float:
    """`variances[i, j]` is that of the difference between estimates i and j."""
    if len(variances) <= 2:
        return LEVEL
    # The covariance of the estimates' differences from the first one.
    errors = _errors((variances[0] + variances[:, :1] - variances) / 2)
    is_noisy = variances > 1e-12 * variances.max()
    scales = np.sqrt(np.where(is_noisy, variances, np.inf))[..., None]
    worst = np.max(
        [
            (np.abs(errors[:i] - errors[i]) / scales[i, :i]).max(axis=0)
            for i in range(1, len(errors))
        ],
        axis=0,
    )
    return _level_of(worst)


def joint_level(estimates: Sequence[Estimate]) -> float:
    """The level at which all of their intervals hold at once, 95% of the time."""
    noisy = [each for each in estimates if each.variance]
    if len(noisy) < 2:
        return LEVEL
    from scipy import sparse

    units, effects = (
        np.concatenate([getattr(each.influence, name) for each in noisy])
        for name in ("units", "effects")
    )
    edges = np.cumsum([0, *(len(each.influence.units) for each in noisy)])
    by_unit, by_fold = (
        sparse.csr_array((effects, units, edges)),
        np.array([each.jackknife for each in noisy]),
    )
    covariance = (by_unit @ by_unit.T).toarray() + by_fold @ by_fold.T
    covariance += np.diag([each.extra_variance for each in noisy])
    scales = np.sqrt(covariance.diagonal())
    return _level_of(np.abs(_errors(covariance / scales / scales[:, None])).max(axis=0))


def _errors(covariance: np.ndarray) -> np.ndarray:
    sizes, axes = np.linalg.eigh(covariance)
    normals = np.random.default_rng(0).standard_normal((len(sizes), DRAWS))
    return axes * np.sqrt(np.maximum(sizes, 0)) @ normals


def _level_of(worst: np.ndarray) -> float:
    """From draws of the largest standardised error."""
    return max(LEVEL, math.erf(np.quantile(worst, LEVEL) / math.sqrt(2)))
