"""A few products of inputs that surely predict something, found by forward selection.

The search is that of MARS (Friedman, 1991): a new term is any input, times a term or an input that
was found before. With no hinges, a term's trend carries on beyond the logs.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import chdtrc, chdtri

# A term is the numbers of the inputs that it multiplies. The empty one is the constant.
Term = tuple[int, ...]

MOST_TERMS = 24
MOST_FACTORS = 3
# A term must lower the squared error by this many standard errors.
SURE_SCORE = 4.0
# Each round scores all terms roughly, the best CANDIDATES exactly, and adds up to ROUND_TERMS.
CANDIDATES = 24
ROUND_TERMS = 3
# Each further factor costs about this share of a term's score, so that ties go to the simpler.
FACTOR_COST = 0.1
# Of many targets, only this many principal components are looked at.
MOST_TARGETS = 4
# Less than this share of a term, or of the targets, is rounding.
ROUNDING = 1e-4


def values_of(terms: Sequence[Term], inputs: np.ndarray) -> np.ndarray:
    """Shape (terms, rows)."""
    from pe_kernels.prediction import multiply_columns

    values = np.empty((len(terms), len(inputs)), np.float32)
    multiply_columns(_padded(tuple(terms)), np.ascontiguousarray(inputs, np.float32), values)
    return values


@lru_cache(1024)
def _padded(terms: tuple[Term, ...]) -> np.ndarray:
    rows = [term + (-1,) * (MOST_FACTORS - len(term)) for term in terms]
    return np.array(rows, np.int64).reshape(-1, MOST_FACTORS)


def selected_terms(inputs: np.ndarray, targets: np.ndarray) -> list[Term]:
    """The constant, and then those that predict any column of `targets`."""
    terms: list[Term] = [()]
    if not (left := _principal(targets)).size:
        return terms
    inputs = np.ascontiguousarray(inputs, np.float32)
    squares, least = np.square(inputs), chdtri(len(left), chdtrc(1, SURE_SCORE**2))
    basis = np.full((1, len(inputs)), len(inputs) ** -0.5, np.float32)  # of the terms, orthonormal
    while len(terms) <= MOST_TERMS and (candidates := _promising(terms, inputs, squares, left)):
        values, found = values_of(candidates, inputs), len(terms)
        floors = ROUNDING * np.einsum("ij,ij->i", values, values)
        values -= values @ basis.T @ basis
        costs = 1 + FACTOR_COST * np.array([len(each) for each in candidates])
        for _ in range(ROUND_TERMS):
            sizes = np.einsum("ij,ij->i", values, values)
            gains = np.square(values @ left.T) / np.where(sizes > floors, sizes, np.inf)[:, None]
            best = int((gains.sum(axis=1) / costs).argmax())
            direction, errors = values[best] / np.sqrt(sizes[best] + 1e-30), np.square(left)
            # The noise where the term is large counts, unless that is less than the usual.
            noise = np.maximum(errors @ np.square(direction), errors.mean(axis=1))
            if (gains[best] / np.maximum(noise, ROUNDING**2)).sum() < least:
                break
            terms.append(candidates[best])
            basis = np.vstack([basis, direction])
            left -= np.outer(left @ direction, direction)
            values -= np.outer(values @ direction, direction)
        if len(terms) == found:
            break
    return terms


def _principal(targets: np.ndarray) -> np.ndarray:
    """Shape (components, rows), each with a variance of 1."""
    centred = (targets - targets.mean(axis=0)).reshape(len(targets), -1)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variances > max(ROUNDING * variances[-1], 1e-24))[-MOST_TARGETS:]
    return ((axes[:, kept] / np.sqrt(variances[kept])).T @ centred.T).astype(np.float32)


def _promising(
    terms: list[Term], inputs: np.ndarray, squares: np.ndarray, left: np.ndarray
) -> list[Term]:
    """The new terms that correlate best with what is `left` of the targets."""
    factors = {(factor,) for term in terms for factor in term}
    parents = sorted(factors.union(term for term in terms if len(term) < MOST_FACTORS))
    values = values_of(parents, inputs)
    scores = sum(np.square((values * each) @ inputs) for each in left)
    scores /= np.square(values) @ squares + 1e-9
    places = np.divmod(np.argsort(-scores, axis=None)[: 3 * CANDIDATES], inputs.shape[1])
    products = (
        tuple(sorted((*parents[parent], factor)))
        for parent, factor in np.transpose(places).tolist()
        if factor not in parents[parent]
    )
    return [each for each in dict.fromkeys(products) if each not in terms][:CANDIDATES]
