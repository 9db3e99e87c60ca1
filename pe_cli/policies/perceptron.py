"""The outputs of the small neural networks that pe learns, for its models and its policies.

The last row of a layer's weights is its bias. A last layer with more rows than the layer before it
has outputs also reads the network's inputs, as a linear shortcut.
"""

from collections.abc import Sequence

import numpy as np

# Inputs go through a network in blocks whose widest layer has about this many bytes.
BLOCK_BYTES = 1 << 19


def forward(weights: Sequence[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """The network's outputs. A hidden unit gives its sum times the logistic function of that."""
    rows = 1 + BLOCK_BYTES // (inputs.itemsize * max(each.shape[1] for each in weights))
    if len(inputs) > rows:
        starts = range(0, len(inputs), rows)
        return np.vstack([forward(weights, inputs[at : at + rows]) for at in starts])
    hidden, last = inputs, weights[-1]
    for own in weights[:-1]:
        halves = hidden @ (0.5 * own[:-1])
        halves += 0.5 * own[-1]
        hidden = np.tanh(halves)
        hidden += 1
        hidden *= halves
    outputs = hidden @ last[: hidden.shape[1]] + last[-1]
    if len(last) > hidden.shape[1] + 1:
        outputs += inputs @ last[hidden.shape[1] : -1]
    return outputs
