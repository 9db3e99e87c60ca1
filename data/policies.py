"""Two policies for cartpole.h5. Each maps a batch of observations to actions: 1 pushes right."""

import numpy as np


def balance(observations: np.ndarray) -> np.ndarray:
    position, velocity, angle, spin = observations.T
    return 0.03 * position + 0.1 * velocity + angle + 0.3 * spin > 0


def chase(observations: np.ndarray) -> np.ndarray:
    return observations[:, 2] > 0
