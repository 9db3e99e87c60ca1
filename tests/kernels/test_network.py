"""The compiled training of a network, against its twin in plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pe_cli.models.layers import WEIGHT_DECAY, Training
from pe_cli.policies.perceptron import forward


def naive_gradients(weights, inputs, targets):
    reads, bends, hidden = [], [], inputs
    for own in weights:
        shortcut = inputs[:, : len(own) - 1 - hidden.shape[1]]
        reads.append(np.column_stack([hidden, shortcut, np.ones(len(inputs))]))
        sums = reads[-1] @ own
        gates = 1 / (1 + np.exp(-sums))
        hidden = sums * gates
        bends.append(gates + hidden * (1 - gates))
    slopes, found = (sums - targets) / len(inputs), []
    for layer in reversed(range(len(weights))):
        found.insert(0, reads[layer].T @ slopes)
        if layer:
            slopes = (slopes @ weights[layer].T)[:, : bends[layer - 1].shape[1]] * bends[layer - 1]
    return sums, found


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 3), st.booleans())
def test_updates_match_their_twin(seed, width, outputs, has_shortcut):
    rng = np.random.default_rng(seed)
    shapes = (width + 1, 19), (20, 5), (6 + width * has_shortcut, outputs)
    network = Training([rng.normal(0, 0.4, shape) for shape in shapes], 30)
    inputs, targets = (
        rng.normal(size=(50, width)).astype(np.float32),
        rng.normal(size=(50, outputs)),
    )
    for update in range(1, 8):
        rows, weights = rng.integers(50, size=30), network.weights
        before = [
            [each.astype(float) for each in arrays]
            for arrays in zip(network.states, network.lefts, network.rights, strict=True)
        ]
        expected, gradients = naive_gradients(weights, inputs[rows], targets[rows])
        found = network.outputs(inputs, rows)
        assert found == pytest.approx(expected, abs=1e-4)
        assert forward(weights, inputs[rows]) == pytest.approx(expected, abs=1e-4)

        network.descend(found - targets[rows], 0.01, 5)

        for layer, (gradient, (state, left, right)) in enumerate(
            zip(gradients, before, strict=True)
        ):
            momentum = 0.9 * state[2] + 0.1 * gradient
            squares = state[3] + ((left[1].T @ gradient @ right[1]) ** 2 - state[3]) / update
            moves = (left[1].T @ momentum @ right[1] / (np.sqrt(squares) + 1e-9)).clip(-1, 1)
            own = state[0] - 0.01 * (WEIGHT_DECAY * state[0] + left[1] @ moves @ right[1].T)
            # Along an axis that no gradient has, rounding alone gives the direction.
            assert (
                np.abs(network.weights[layer] - own).mean()
                < 1e-3 * 0.01 + 0.01 * (squares < 1e-8).mean() ** 0.5
            )
            assert network.averages[layer] == pytest.approx(
                0.8 * state[1] + 0.2 * network.weights[layer], abs=1e-6
            )
            spread = left[0] + (update % 2 == 0) * 0.05 * (gradient @ gradient.T - left[0])
            assert network.lefts[layer][0] == pytest.approx(spread, abs=1e-4, rel=1e-3)
