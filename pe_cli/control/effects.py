"""How much each action gains at each state, from noisy scores: a stack of regressions.

Each member is cross-fitted, and non-negative least squares on their out-of-fold predictions weighs
them, as in the super learner (van der Laan, Polley and Hubbard, 2007). Every member is linear or a
small network, so their sum is one network.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import nnls

from pe_cli.control.regression import regressed
from pe_cli.models.crossfit import Fold
from pe_cli.policies.neural import MOST_LEVELS, NeuralPolicy
from pe_cli.policies.perceptron import forward
from pe_cli.system.threads import thread_map

# As shares of the rows.
RIDGES = (1e-3, 0.3, 3.0)
# A garrote keeps a column as far as its squared t-score passes each of these.
GARROTES = (1.0, 4.0, 10.0)


class Fitted(NamedTuple):
    policy: NeuralPolicy  # its scores are the gains
    out_of_fold: np.ndarray  # (rows, actions)


@dataclass(frozen=True)
class Effects:
    blank: NeuralPolicy
    states: np.ndarray
    folds: list[Fold]
    relevant: np.ndarray  # the columns that the networks read

    def fit(self, scores: np.ndarray, modelled: np.ndarray) -> Fitted:
        """`modelled` are an outcome model's out-of-fold predictions of the `scores`."""
        inputs = self.blank.reading(self.states)
        center, means = inputs.mean(axis=0), _shrunk_means(scores)
        inputs, targets = inputs - center, scores - scores.mean(axis=0)
        is_read = np.isin(self.blank.reading.sources, self.relevant)
        few, modelled = inputs[:, is_read] + center[is_read], modelled - modelled.mean(axis=0)
        sums = [_moments(inputs[fold.held], targets[fold.held]) for fold in self.folds]
        total: list = [sum(each) for each in zip(*sums, strict=True)]
        lines = [self._lines(*(a - b for a, b in zip(total, own, strict=True))) for own in sums]
        networks = list(thread_map(lambda fold: regressed(few, targets, fold), self.folds))

        dimensions = self.blank.space.dimensions
        wide = [at for at, each in enumerate(dimensions) if len(each.labels) > MOST_LEVELS]
        members = np.zeros((len(lines[0]) + 2 + len(wide), *targets.shape), np.float32)
        for fold, line, network in zip(self.folds, lines, networks, strict=True):
            members[: len(line), fold.held] = inputs[fold.held] @ line
            members[len(line), fold.held] = forward(network, few[fold.held])
            for place, column in enumerate(wide, len(line) + 2):
                table = self._by_label(column, targets, fold.training)
                members[place, fold.held] = table[self.states[fold.held, column].astype(int)]
        members[len(lines[0]) + 1] = modelled
        weights = _stacked(members, targets)
        of_lines, (of_networks, of_model), of_labels = np.split(
            weights, len(lines[0]) + np.r_[0, 2]
        )

        slopes = np.tensordot(of_lines, self._lines(*total), 1)
        parts = [(of_networks / len(networks), each) for each in networks if of_networks]
        parts += [(of_model, regressed(few, modelled, self.folds[0]))] if of_model else []
        layers = _summed(np.vstack([slopes, means - center @ slopes]), parts, is_read)
        tables = {
            column: weight * self._by_label(column, targets, slice(None))
            for column, weight in zip(wide, of_labels, strict=True)
            if weight
        }
        policy = replace(self.blank, layers=layers, effects=tables)
        return Fitted(policy, means + np.tensordot(weights, members, 1))

    def _lines(
        self, gram: np.ndarray, moments: np.ndarray, squares: float, rows: int
    ) -> np.ndarray:
        """(fits, inputs, actions): ridge regressions, and garrotes (Breiman, 1995) that shrink each
        column by its own evidence."""
        rows, unit = max(rows, 1), np.eye(len(gram))
        inverses = [np.linalg.inv(gram + share * rows * unit) for share in RIDGES]
        fits, noise = (
            [each @ moments for each in inverses],
            squares / rows / moments.shape[1] or 1.0,
        )
        _, groups, sizes = np.unique(self.blank.reading.sources, False, True, True)
        variances = noise * ((inverses[0] @ gram) * inverses[0]).sum(axis=1)
        found, chance = (np.bincount(groups, e) for e in ((fits[0] ** 2).mean(axis=1), variances))
        for score in GARROTES:
            # Many coefficients together are less likely to be large by chance.
            needed = 1 + (score - 1) / np.sqrt(sizes * max(moments.shape[1] - 1, 1))
            scales = np.sqrt(np.maximum(found - needed * chance, 0) / sizes)[groups, None]
            fits.append(
                scales * np.linalg.solve(scales * gram * scales.T + noise * unit, scales * moments)
            )
        return np.array(fits)

    def _by_label(self, column: int, targets: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """Each label's mean, shrunk by empirical Bayes."""
        ids, size = self.states[rows, column].astype(int), self.blank.space.dimensions[column].high
        counts, noise = np.bincount(ids, minlength=int(size) + 1), targets[rows].var() or 1.0
        sums = np.column_stack([np.bincount(ids, each, len(counts)) for each in targets[rows].T])
        excess = (sums**2).mean(axis=1).sum() - len(ids) * noise
        spread = max(excess / max(counts @ (counts - 1), 1), 1e-6 * noise)
        return sums / (counts[:, None] + noise / spread)


def _moments(inputs: np.ndarray, targets: np.ndarray) -> tuple:
    return inputs.T @ inputs, inputs.T @ targets, np.square(targets).sum(), len(inputs)


def _shrunk_means(scores: np.ndarray) -> np.ndarray:
    """So that a seldom tried action does not win by its noise."""
    means, noises = scores.mean(axis=0), scores.var(axis=0) / len(scores)
    spread = max(means.var() - noises.mean(), means.var() / 4) + 1e-300
    return means * (spread / (spread + noises)) * (spread + noises.min()) / spread


def _stacked(members: np.ndarray, targets: np.ndarray) -> np.ndarray:
    precisions = 1 / (targets.std(axis=0) + 1e-300)
    precisions = (precisions / precisions.max()) if targets.std(axis=0).all() else 1.0
    terms = (members * precisions).reshape(len(members), -1)
    gram, moments = terms @ terms.T, terms @ (targets * precisions).ravel()
    root = np.linalg.cholesky(gram + (1e-6 * gram.trace() + 1e-300) * np.eye(len(gram)))
    return nnls(root.T, np.linalg.solve(root, moments))[0]


def _summed(
    line: np.ndarray, networks: list[tuple[float, list[np.ndarray]]], is_read: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The layers of one network: a linear map, plus weighted networks of the inputs `is_read`."""
    if not networks:
        return (line,)
    places, line = np.append(is_read, True), line.copy()
    firsts, *middles, _ = zip(*(layers for _, layers in networks), strict=True)
    first = np.zeros((len(line), sum(each.shape[1] for each in firsts)))
    first[places] = np.hstack(firsts)
    hidden = [
        np.vstack([block_diag(*(e[:-1] for e in own)), np.hstack([e[-1] for e in own])])
        for own in middles
    ]
    lasts = []
    for weight, layers in networks:
        own, shortcut = np.split(weight * layers[-1], [layers[-2].shape[1]])
        line[places] += shortcut
        lasts.append(own)
    return first, *hidden, np.vstack([*lasts, line])
