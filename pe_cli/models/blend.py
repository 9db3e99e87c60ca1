"""A sparse linear model and a network, mixed by their held-out loss.

On a few thousand rows a network is noisy, and stopping it early flattens its slopes. A doubly
robust estimate inherits both. A linear model has neither fault, so the network gets only the weight
that it earns, and is not fitted to the other folds unless it earns some on the first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from pe_cli.models.crossfit import Fold
from pe_cli.models.history.coding import products
from pe_cli.models.history.conditionals import Category, Expectation, Learning
from pe_cli.models.history.heads import softmax
from pe_cli.models.history.scores import row_blocks, summed
from pe_cli.system.spreading import spread
from pe_cli.system.threads import thread_count, thread_map

ROUNDS = 8
GRAM_ROWS = 20_000
# In rows: the penalty that every slope starts with, and the range that it may move in.
FIRST_PENALTY = 1.0
PENALTIES = 1e-3, 1e9
# A slope whose penalty is this many times its curvature is dropped.
IDLE = 20.0
# The share of a sum of squares that single precision leaves uncertain.
ROUNDING = 1e-6
# The network must gain this many standard errors on the first fold.
LEAST_SCORE = 2.0
LONG_TRIAL_ROWS = 50_000
SCORED_ROWS = 8192
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
# The network's chances are kept this far from 0, for their logarithms.
LEAST_CHANCE = 1e-9


@dataclass(frozen=True)
class SparseLinear:
    """Least squares, or a softmax. Each slope's ridge maximises the evidence (MacKay, 1992), which
    drops idle inputs and hardly shrinks the rest.

    The last `codes` inputs are an action's, and also multiply the others. Each independent row is
    there about `repeats` times.
    """

    weights: np.ndarray  # (terms, outputs)
    codes: int = 0

    @classmethod
    def of_moments(cls, moments: np.ndarray, codes: int, repeats: float) -> Self:
        """Least squares, from `moments_of` its rows."""
        gram, crossed, rows = moments[:-1, :-1], moments[:-1, -1:], moments[0, 0]

        def local(weights: np.ndarray) -> Local:
            slopes = crossed - gram @ weights
            squares = moments[-1, -1] - np.vdot(weights, crossed + slopes)
            return Local(slopes, gram, max(squares, ROUNDING * moments[-1, -1]) / rows)

        return cls(_most_evident(local, crossed[0] / rows, len(gram), repeats), codes)

    @classmethod
    def of_levels(
        cls, inputs: np.ndarray, numbers: np.ndarray, count: int, codes: int, repeats: float
    ) -> Self:
        """A softmax, from the number of each row's level among `count`."""
        blocks, stride = row_blocks(len(inputs)), 1 + len(inputs) // GRAM_ROWS

        def sums(weights: np.ndarray, rows: slice) -> list[np.ndarray]:
            terms = _terms(inputs[rows], codes)
            # With a row for each level, the sums over few levels are quick.
            chances = softmax((weights.T @ terms.T).T)
            # No direction of the softmax curves more than this.
            bends = 2 * stride * (chances * (1 - chances)).max(axis=1, keepdims=True)
            some = terms[::stride] * np.sqrt(bends[::stride])
            chances[np.arange(len(terms)), numbers[rows]] -= 1
            return [-(terms.T @ chances), some.T @ some]

        def local(weights: np.ndarray) -> Local:
            slopes, curvature = summed(partial(sums, weights.astype(np.float32)), blocks)
            return Local(slopes, curvature, 1.0)

        first = np.log(np.bincount(numbers, minlength=count) + 0.5)
        return cls(_most_evident(local, first, _terms(inputs[:0], codes).shape[1], repeats), codes)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """The products are never formed."""
        width, weights = inputs.shape[1], self.weights
        outputs = inputs @ weights[1 : 1 + width] + weights[0]
        if len(crossed := weights[1 + width :]):
            slopes = crossed.reshape(self.codes, -1, weights.shape[1])
            by_code = np.tensordot(inputs[:, : slopes.shape[1]], slopes, (1, 1))
            outputs += np.einsum("ra,rao->ro", inputs[:, -self.codes :], by_code)
        return outputs


class Local(NamedTuple):
    """A log-likelihood near some weights."""

    slopes: np.ndarray
    curvature: np.ndarray
    noise: float


def _most_evident(
    local: Callable[[np.ndarray], Local], constant: np.ndarray, size: int, repeats: float
) -> np.ndarray:
    """Newton's steps for the weights, in turn with MacKay's for their penalties."""
    weights, penalties = np.zeros((size, len(constant))), np.full(size, FIRST_PENALTY * repeats)
    weights[0], used = constant, np.arange(size)
    for done in range(ROUNDS):
        slopes, curvature, noise = local(weights)
        penalties[0], sizes = PENALTIES[0], curvature.diagonal()[used]
        ridge = ROUNDING * sizes + penalties[used]
        inverse = linalg.inv(curvature[np.ix_(used, used)] + np.diag(ridge), check_finite=False)
        weights[used] += inverse @ (slopes - penalties[:, None] * weights)[used]
        if 0 < done < ROUNDS - 1:
            known = np.maximum(1 - ridge * inverse.diagonal(), 1e-9) * max(len(constant) - 1, 1)
            squares = np.square(weights[used]).sum(axis=1) + 1e-30
            penalties[used] = np.clip(repeats * noise * known / squares, *PENALTIES)
            is_idle = (penalties[used] > IDLE * sizes) & (used > 0)
            weights[used[is_idle]], used = 0, used[~is_idle]
    return weights.astype(np.float32)


def _terms(inputs: np.ndarray, codes: int, *more: np.ndarray) -> np.ndarray:
    states, actions = np.split(inputs, [inputs.shape[1] - codes], axis=1)
    parts = [np.ones((len(inputs), 1), np.float32), inputs, products(actions, states), *more]
    return np.hstack(parts, dtype=np.float32)


def moments_of(inputs: np.ndarray, values: np.ndarray, codes: int, rows: np.ndarray) -> np.ndarray:
    """The sums of products of the terms, and last of the values, over these rows."""

    def gram(block: slice) -> list[np.ndarray]:
        terms = _terms(inputs[rows[block]], codes, values[rows[block], None])
        return [terms.T @ terms]

    return summed(gram, row_blocks(len(rows)))[0]


@dataclass(frozen=True)
class Blend:
    """It predicts a mean, or the chances of its `levels`."""

    line: SparseLinear
    levels: np.ndarray | None
    center: float
    scale: float
    bounds: tuple[float, float]
    network: Category | Expectation | None = None
    share: float = 0.0  # the network's

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.mixed(*self.parts(inputs))

    def parts(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The line's and the network's means, or logarithms of chances."""
        line = self.line(inputs).astype(float) if self.share < 1 else np.zeros((len(inputs), 1))
        if self.levels is None:
            line = np.clip(self.center + self.scale * line[:, 0], *self.bounds)
        if isinstance(self.network, Category):
            return line, np.log(self.network.chances(inputs) + LEAST_CHANCE)
        return line, self.network(inputs) if self.network else 0.0

    def mixed(self, line: np.ndarray, network: np.ndarray | float) -> np.ndarray:
        mixed = (1 - self.share) * line + self.share * network
        return mixed if self.levels is None else softmax(mixed)

    def losses(self, inputs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each row's, for each of SHARES."""
        parts = self.parts(inputs)
        found = (replace(self, share=share).mixed(*parts) for share in SHARES)
        if self.levels is None:
            return np.array([np.square(values - each) for each in found])
        taken = np.arange(len(values)), np.searchsorted(self.levels, values)
        return np.array([-np.log(each[taken] + LEAST_CHANCE) for each in found])


def fit_blends(
    inputs: np.ndarray,
    values: np.ndarray,
    folds: Sequence[Fold],
    is_category: bool,
    codes: int,
    repeats: float,
    least_gain: float = 0.0,
) -> list[Blend]:
    """One for each fold. The folds hold the same rows between them. The network must also remove
    the share `least_gain` of the line's loss."""
    learner: Learning = Learning(Category if is_category else Expectation, inputs, values)
    lines = _lines(inputs, values, folds, is_category, codes, repeats)
    # Threads that would idle during a long trial begin on the other folds, in case it succeeds.
    begun = thread_count() if len(inputs) > LONG_TRIAL_ROWS else 1
    networks = spread(learner.fit, folds[:begun])

    def losses(blend: Blend, fold: Fold) -> np.ndarray:
        rows = np.flatnonzero(fold.held)
        blocks = np.array_split(rows, 1 + len(rows) // SCORED_ROWS)
        return np.hstack(
            list(thread_map(lambda own: blend.losses(inputs[own], values[own]), blocks))
        )

    first = replace(lines[0], network=networks[0])
    trial = losses(first, folds[0])
    gains = trial[0] - trial[trial.sum(axis=1).argmin()]
    noise = float(np.linalg.norm(gains - gains.mean()))
    if gains.sum() <= max(LEAST_SCORE * noise, least_gain * trial[0].sum()):
        return lines
    networks += spread(learner.fit, folds[begun:])
    blends = [replace(b, network=n) for b, n in zip(lines, networks, strict=True)]
    others = map(losses, blends[1:], folds[1:])
    share = SHARES[np.hstack([trial, *others]).sum(axis=1).argmin()]
    return [replace(each, share=share) for each in blends] if share else lines


def _lines(
    inputs: np.ndarray,
    values: np.ndarray,
    folds: Sequence[Fold],
    is_category: bool,
    codes: int,
    repeats: float,
) -> list[Blend]:
    known = values[folds[0].training | folds[0].held]
    bounds = known.min(), known.max()
    if is_category:
        levels = np.unique(known)
        numbers = np.searchsorted(levels, values)
        owns = ((inputs[fold.training], numbers[fold.training]) for fold in folds)
        lines = thread_map(
            lambda own: SparseLinear.of_levels(*own, len(levels), codes, repeats), owns
        )
        return [Blend(line, levels, 0.0, 1.0, bounds) for line in lines]
    center, scale = float(known.mean()), float(known.std()) or 1.0
    # A bit for each fold that learns from the row. Rows that are alike in that are summed once.
    kinds, scaled = sum(f.training << k for k, f in enumerate(folds)), (values - center) / scale
    sums = {
        kind: moments_of(inputs, scaled, codes, np.flatnonzero(kinds == kind))
        for kind in np.flatnonzero(np.bincount(kinds)).tolist()
        if kind
    }
    moments = (np.sum([sums[kind] for kind in sums if kind >> k & 1], 0) for k in range(len(folds)))
    lines = thread_map(lambda each: SparseLinear.of_moments(each, codes, repeats), moments)
    return [Blend(line, None, center, scale, bounds) for line in lines]
