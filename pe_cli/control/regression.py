"""Networks that are fitted to given scores, or to the logged actions."""

from dataclasses import dataclass

import numpy as np

from pe_cli.models.crossfit import Fold
from pe_cli.models.history.heads import Head
from pe_cli.models.history.network import HeadedNetwork


@dataclass
class Squares:
    """The head for least squares on several outputs."""

    initial: np.ndarray

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = outputs - targets
        return np.square(errors).sum(axis=1) / 2, errors

    def draw(self, outputs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return outputs


def trained(head: Head, inputs: np.ndarray, targets: np.ndarray, fold: Fold) -> list[np.ndarray]:
    """Its layers. The fold's held rows say when to stop."""
    rows = np.flatnonzero(fold.training), np.flatnonzero(fold.held)
    network = HeadedNetwork(head, inputs.astype(np.float32), targets, *rows, seed=fold.number or 0)
    return [each.astype(float) for each in network.weights]


def regressed(inputs: np.ndarray, targets: np.ndarray, fold: Fold) -> list[np.ndarray]:
    center = targets[fold.training].mean(axis=0)
    scale = float((targets - center).std()) or 1.0
    *hidden, last = trained(Squares(0 * center), inputs, (targets - center) / scale, fold)
    return [*hidden, np.vstack([scale * last[:-1], scale * last[-1] + center])]
