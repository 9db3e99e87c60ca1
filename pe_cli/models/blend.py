"""A sparse linear model and a network, mixed by their held-out loss.

On a few thousand rows a network is noisy, and stopping it early flattens its slopes. A doubly
robust estimate inherits both. A linear model has neither fault, so the network gets only the weight
that it earns, and is not fitted to the other folds if it earns none on the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from pe_cli.models.crossfit import Fold, cross_fit
from pe_cli.models.history.coding import products
from pe_cli.models.history.conditionals import Category, Expectation, Learning
from pe_cli.models.history.heads import softmax
from pe_cli.system.threads import thread_map

ROUNDS = 8
GRAM_ROWS = 20_000
# In rows: the penalty that every slope starts with, and the range that it may move in.
FIRST_PENALTY = 1.0
PENALTIES = 1e-3, 1e9
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
# The network's chances are kept this far from 0, for their logarithms.
LEAST_CHANCE = 1e-9


class SparseLinear:
    """Least squares, or with `levels` a softmax. Each slope's ridge maximises the evidence (MacKay,
    1992), which drops idle inputs and hardly shrinks the rest."""

    def __init__(
        self,
        inputs: np.ndarray,
        values: np.ndarray,
        levels: np.ndarray | None,
        codes: int,
        repeats: float,
    ) -> None:
        """The last `codes` inputs are an action's, and also multiply the others. Each
        independent row is there about `repeats` times."""
        self.codes, terms = codes, self._terms(inputs, codes)
        targets = (values[:, None] == levels if levels is not None else values[:, None]).astype(
            np.float32
        )
        weights, stride = np.zeros((terms.shape[1], targets.shape[1])), 1 + len(terms) // GRAM_ROWS
        weights[0] = targets.mean(axis=0) if levels is None else np.log(targets.sum(axis=0) + 0.5)
        penalties, some = np.full(len(weights), FIRST_PENALTY * repeats), terms[::stride]
        gram = None if levels is not None else (terms.T @ terms).astype(float)
        for done in range(ROUNDS):
            outputs = terms @ weights.astype(np.float32)
            if gram is None:
                outputs, noise = softmax(outputs), 1.0
                # No direction of the softmax curves more than this.
                bends = 2 * stride * (outputs * (1 - outputs))[::stride].max(axis=1, keepdims=True)
                curvature = (some.T @ (bends * some)).astype(float)
            else:
                curvature, noise = gram, float(np.square(targets - outputs).mean())
            penalties[0] = PENALTIES[0]
            ridge = 1e-6 * curvature.diagonal() + penalties
            inverse = linalg.inv(curvature + np.diag(ridge), check_finite=False)
            weights += inverse @ (terms.T @ (targets - outputs) - penalties[:, None] * weights)
            if done:
                known = np.maximum(1 - ridge * inverse.diagonal(), 1e-9) * max(
                    targets.shape[1] - 1, 1
                )
                penalties = np.clip(
                    repeats * noise * known / (np.square(weights).sum(axis=1) + 1e-30), *PENALTIES
                )
        self.weights = weights.astype(np.float32)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._terms(inputs, self.codes) @ self.weights

    @staticmethod
    def _terms(inputs: np.ndarray, codes: int) -> np.ndarray:
        states, actions = np.split(inputs, [inputs.shape[1] - codes], axis=1)
        return np.hstack([np.ones((len(inputs), 1), np.float32), inputs, products(actions, states)])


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
        """Their sum, for each of SHARES."""
        parts = self.parts(inputs)
        found = (replace(self, share=share).mixed(*parts) for share in SHARES)
        if self.levels is None:
            return np.array([np.square(values - each).sum() for each in found])
        return np.array(
            [-np.log(each[values[:, None] == self.levels] + LEAST_CHANCE).sum() for each in found]
        )


def fit_blends(
    inputs: np.ndarray,
    values: np.ndarray,
    folds: Sequence[Fold],
    is_category: bool,
    codes: int,
    repeats: float,
) -> list[Blend]:
    """One for each fold. The folds hold the same rows between them."""
    known = values[folds[0].training | folds[0].held]
    levels = np.unique(known) if is_category else None
    center, scale = (0.0, 1.0) if is_category else (float(known.mean()), float(known.std()) or 1.0)
    learner: Learning = Learning(Category if is_category else Expectation, inputs, values)

    def fit(fold: Fold) -> Blend:
        own = values[fold.training] if is_category else (values[fold.training] - center) / scale
        line = SparseLinear(inputs[fold.training], own, levels, codes, repeats)
        return Blend(line, levels, center, scale, (known.min(), known.max()))

    def losses(blends: Sequence[Blend]) -> np.ndarray:
        return np.sum(
            [b.losses(inputs[f.held], values[f.held]) for b, f in zip(blends, folds, strict=False)],
            axis=0,
        )

    lines = list(thread_map(fit, folds))
    first = replace(lines[0], network=learner.fit(folds[0]))
    if not losses([first]).argmin():
        return lines
    networks = cross_fit(learner, folds[1:]).fits
    blends = [first, *(replace(b, network=n) for b, n in zip(lines[1:], networks, strict=True))]
    share = SHARES[losses(blends).argmin()]
    return [replace(each, share=share) for each in blends] if share else lines
