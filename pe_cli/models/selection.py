"""Choosing among LSTD fits by their error on held-out episodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pe_cli.features.kernel import Kernel
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.crossfit import Fold
from pe_cli.models.kernels import fit_kernel
from pe_cli.models.lstd import Basis, Equations, Lstd
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample, Taken
from pe_cli.system.progress import report

LAMBDAS = (0.0, 0.7, 0.95)
RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
PILOT_CENTERS = 80
CENTERS = 400
# With more rows than this, one fold is enough to rule a ridge out.
LEAST_SCREENED_ROWS = 4000
# After a timeout, the median value of this many of the best candidates completes the return.
CONSENSUS = 10
# TD errors favour flat values, so the least ridge within this factor of the best MSE is taken.
TD_TOLERANCE = 1.5


@dataclass(frozen=True, eq=False)
class Candidate:
    """LSTD with one feature map, λ and ridge. Rows of folds that were not tried hold NaN."""

    equations: Equations
    ridge: float
    folds: Sequence[Fold]
    values: np.ndarray  # each row's value, out of fold
    next_values: np.ndarray  # its next state's, discounted
    error: float = np.inf  # the RMS difference between the two rows of `validation`
    validation: np.ndarray | None = None  # held-out predictions, and their targets

    @property
    def basis(self) -> Basis:
        return self.equations.basis

    @property
    def path(self) -> np.ndarray:
        return self.equations.path(self.ridge)

    @property
    def td_errors(self) -> np.ndarray:
        errors = self.equations.sample.data.rewards + self.next_values - self.values
        return np.where(self.equations.is_last, np.nan, errors)

    def influence(
        self, query: np.ndarray, steps: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Equations.influence`, with TD errors out of fold, which overfitting cannot shrink."""
        return self.equations.influence(self.ridge, query, self.td_errors, steps)

    def scored(
        self, predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
    ) -> "Candidate":
        squares = (predictions - targets) ** 2 * (1 if weights is None else weights)
        known = squares[~np.isnan(squares)]
        error = float(np.sqrt(known.mean())) if len(known) else np.inf
        return replace(self, error=error, validation=np.array([predictions, targets]))

    def __str__(self) -> str:
        return f"{self.basis.feature_map.spec}, λ = {self.equations.lam:g}, ridge {self.ridge:g}"


def candidates(
    equations: Equations, ridges: Sequence[float], folds: Sequence[Fold] | None = None
) -> list[Candidate]:
    report("fitting values by LSTD")
    sample, learner = equations.sample, Lstd(equations, ridges)
    # Iterating to a horizon is slow, so a large sample is then judged on one fold.
    is_slow = equations.question.horizon and sample.n > LEAST_SCREENED_ROWS
    folds = folds or sample.folds[: 1 if is_slow else None]
    here = learner.out_of_fold(equations.phi, -1, folds)
    there = learner.out_of_fold(equations.onward, -2, folds)
    return [
        Candidate(equations, ridge, folds, values, next_values)
        for ridge, values, next_values in zip(ridges, here, there, strict=True)
    ]


def by_error(tried: Iterable[Candidate]) -> list[Candidate]:
    return sorted(tried, key=lambda each: each.error)


def best_ridges(tried: list[Candidate]) -> list[Candidate]:
    """From candidates in order of merit, the first of each feature map and λ."""
    firsts: dict[Equations, Candidate] = {}
    for each in tried:
        firsts.setdefault(each.equations, each)
    return list(firsts.values())


def by_returns(tried: list[Candidate]) -> list[Candidate]:
    """State values, best first, judged against the returns that followed each state."""
    sample, question = tried[0].equations.sample, tried[0].equations.question
    if question.horizon:
        return _by_finite_returns(tried, question.horizon)
    data, limits = sample.data, np.array(question.limits(sample.source.survey))
    is_cut, tails = data.ends & ~data.terminals, np.zeros(data.n)
    # A median completes the cut returns, so that no candidate grades itself.
    for voters in (len(tried), CONSENSUS):
        votes = [each.next_values[is_cut] for each in tried[:voters]]
        tails[is_cut] = np.clip(np.median(votes, axis=0), *question.gamma * limits)
        targets = sums_to_go(data.rewards + np.nan_to_num(tails), question.gamma * ~data.ends)
        tried = by_error(each.scored(np.clip(each.values, *limits), targets) for each in tried)
    return tried


def _by_finite_returns(tried: list[Candidate], horizon: int) -> list[Candidate]:
    """Each row is valued over as many steps as the log shows of its future."""
    sample, question = tried[0].equations.sample, tried[0].equations.question
    lasts = sample.last_rows
    has_ended, steps = sample.data.terminals[lasts], lasts + 1 - np.arange(sample.n)
    steps, targets = np.where(has_ended, horizon, steps).clip(1, horizon), sample.returns(question)
    if question.reaches_limit:
        steps, targets = horizon - sample.ages, np.where(has_ended, targets, np.nan)
    elif question.step_limit:
        targets = np.where(sample.ages + horizon < question.step_limit, targets, np.nan)
    values = (
        Lstd(each.equations, [each.ridge]).out_of_fold(each.basis.phi, steps, each.folds)[0]
        for each in tried
    )
    return by_error(each.scored(own, targets) for each, own in zip(tried, values, strict=True))


def by_td_errors(equations: Equations, ridges: Sequence[float] | None = None) -> Candidate:
    """The ridge for another policy's values, whose returns were never logged."""
    sample = equations.sample

    def best_and_pick(ridges: Sequence[float], folds: Sequence[Fold] | None) -> list[Candidate]:
        tried = [
            each.scored(each.values, each.values + each.td_errors, equations.ratios)
            for each in candidates(equations, ridges, folds)
        ]
        best = by_error(tried)[0]
        return [best, [each for each in tried if each.error**2 <= TD_TOLERANCE * best.error**2][-1]]

    ridges = ridges or _large_map_ridges(equations.question)
    if sample.n > LEAST_SCREENED_ROWS:
        finalists = best_and_pick(ridges, sample.folds[:1])
        ridges = sorted({each.ridge for each in finalists}, reverse=True)
    return best_and_pick(ridges, None)[1]


def state_value_candidates(
    sample: Sample, question: Question, lam: float | None
) -> list[Candidate]:
    """Fits of the logging policy's state values, best first. `lam` is the only λ to try, if any."""
    lams: Sequence[float] = LAMBDAS if lam is None else (lam,)
    tried: list[Candidate] = []
    if question.horizon:
        lams = (0.0,)
        (_, early), (_, late) = _steady_pilots(sample, question)
    else:
        (first, early), (second, late) = _pilots(sample, question, lams)
        # The large maps are costly, so they skip the λ that served the pilots worst.
        tried, lams = first + second, tuple(each.equations.lam for each in best_ridges(second))[:2]
    sharp = fit_kernel(sample, CENTERS, 1.0, early, has_trend=False)
    for kernel in (_smooth_kernel(sample, late), sharp):
        tried += _grid(Basis(sample, kernel), question, lams, _large_map_ridges(question))
    return by_returns(tried)


def target_bases(sample: Sample, question: Question, taken: Taken | None) -> list[Basis]:
    """Unlike maps for other policies' values. Their spread shows errors that none shows alone."""
    kernels = [
        _smooth_kernel(sample, _steady_pilots(sample, question)[1][1]),
        fit_kernel(sample, CENTERS, 3.0),
        fit_kernel(sample, CENTERS, 0.7, has_trend=False),
    ]
    return [Basis(sample, kernel, taken) for kernel in kernels]


def _large_map_ridges(question: Question) -> Sequence[float]:
    return RIDGES[1::2] if question.horizon else RIDGES[1:]


def _grid(
    basis: Basis, question: Question, lams: Sequence[float], ridges: Sequence[float]
) -> list[Candidate]:
    return [
        each for lam in lams for each in candidates(Equations(basis, question, lam=lam), ridges)
    ]


Pilot = tuple[list[Candidate], np.ndarray]


def _pilots(sample: Sample, question: Question, lams: Sequence[float]) -> list[Pilot]:
    """Two small fits of the logged values, each with the directions of the input that it found to
    matter. The second fit uses the first one's directions."""
    found: list[Pilot] = []
    for _ in range(2):
        kernel = fit_kernel(sample, PILOT_CENTERS, 2.0, found[-1][1] if found else None)
        tried = by_returns(_grid(Basis(sample, kernel), question, lams, RIDGES))
        rows = sample.points[: sample.n : 1 + sample.n // 2000]
        found.append((tried, kernel.relevance(rows, tried[0].path[-1])))
    return found


def _steady_pilots(sample: Sample, question: Question) -> list[Pilot]:
    """Where only the directions are wanted, one λ and a plain discount find them."""
    return _pilots(sample, Question(min(question.gamma, 0.98)), LAMBDAS[1:2])


def _smooth_kernel(sample: Sample, relevance: np.ndarray) -> Kernel:
    """It takes the square root of the relevance, so that no direction is lost altogether."""
    weights, directions = np.linalg.eigh(np.nan_to_num(relevance))
    root = directions * np.sqrt(np.maximum(weights, 0)) @ directions.T
    return fit_kernel(sample, CENTERS, 3.0, root)
