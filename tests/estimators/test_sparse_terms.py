"""The search for products, the fits that start from them, and the choice among families."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from pe_cli.models.crossfit import deal_folds
from pe_cli.models.history.contests import Contest, winners
from pe_cli.models.history.heads import Mean, Softmax
from pe_cli.models.history.label_codes import LabelCodes
from pe_cli.models.history.sparse_start import likeliest_weights
from pe_cli.models.history.steps import Steps
from pe_cli.models.history.terms import selected_terms, values_of


@settings(max_examples=15)
@given(st.permutations(range(30)), st.integers(0, 99))
def test_the_true_products_are_found_among_many_inputs(order, seed):
    rng, (a, b, c, d) = np.random.default_rng(seed), order[:4]
    inputs = rng.normal(size=(2000, 30))
    x = inputs.T
    targets = rng.normal(x[a] + x[a] * x[b] + 0.5 * x[a] * x[b] * x[c] + 0.3 * x[d])

    found = selected_terms(inputs, targets)

    assert {tuple(sorted(each)) for each in [(a,), (d,), (a, b), (a, b, c)]} <= set(found)
    assert len(found) <= 7
    naive = [inputs[:, list(term)].prod(axis=1) for term in found]
    assert np.allclose(values_of(found, inputs), naive, atol=1e-4)


def test_noise_rare_events_and_constants_get_no_terms():
    rng = np.random.default_rng(0)
    inputs = rng.standard_t(3, size=(3000, 30))

    for targets in rng.normal(size=3000), 1.0 * (rng.random(3000) < 0.003), np.full(3000, 0.1):
        assert selected_terms(inputs, targets) == [()]


def test_the_weights_are_those_of_least_squares_and_of_newtons_method():
    rng = np.random.default_rng(0)
    values = np.column_stack([np.ones(5000), rng.normal(size=(5000, 2)) @ [[1, 1], [0, 0.2]]])
    labels, slopes = 1 * (rng.random(5000) < expit(values @ [-1, 2, -1])), np.zeros(3)
    for _ in range(10):
        chances = expit(values @ slopes)
        curvature = values.T * chances * (1 - chances) @ values
        slopes += np.linalg.solve(curvature, values.T @ (labels - chances))

    means = likeliest_weights(Mean(), values, 1.0 * labels)
    logits = likeliest_weights(Softmax(np.bincount(labels)), values, labels)

    assert means[:, 0] == pytest.approx(np.linalg.lstsq(values, labels)[0], abs=2e-3)
    assert logits[:, 1] - logits[:, 0] == pytest.approx(slopes, abs=0.02)


@dataclass
class Family:
    losses: np.ndarray

    def __call__(self, inputs, values, fold):
        return self


def test_families_that_tie_share_the_folds_and_a_worse_one_gets_none():
    noise = np.tile([1.0, -1.0], 200)
    worse, near, best = Family(noise + 0.2), Family(noise + 0.05), Family(0 * noise)
    contest = Contest([worse, near, best], 1, noise, deal_folds(np.arange(400), 0))

    (fits,) = winners([contest], noise[:, None])

    assert list(map(id, fits)) == list(map(id, [best, near, best, near]))


def test_only_shared_labels_with_no_order_are_coded():
    """A count is a number, and an episode's own id would only leak its future."""
    rng, rows = np.random.default_rng(0), np.arange(6000)
    labels, counts, episodes = rng.integers(50, size=6000), rng.integers(50, size=6000), rows // 10
    effects = rng.normal(size=600)
    rewards = rng.normal(effects[labels] + counts / 15 + effects[episodes])
    here = np.column_stack([counts, labels, episodes]).astype(float)
    steps = Steps(here, here, here[:, :0], rewards, rows < 0, rows % 10, False, folds=episodes % 4)

    coding = LabelCodes(steps, range(3), here[:, :0])

    assert coding.columns == [1]
    assert abs(np.corrcoef(coding(here, steps.folds)[:, 0], effects[labels])[0, 1]) > 0.95
