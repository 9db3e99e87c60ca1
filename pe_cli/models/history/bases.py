"""Linear bases for a policy's values, and for the ratio of its visits to the logged ones."""

import numpy as np

from pe_cli.models.history.coding import MOST_PRODUCTS, RandomFeatures, products
from pe_cli.models.history.steps import Encoder

# The numbers of random features: of the present alone, and of the history too.
VALUE_BENDS = (32, 48)
VISIT_BENDS = (96, 64)
# The value's shape changes most within about this many steps of the horizon.
CLOSING_STEPS = 3
# Flags are small, and a ridge would otherwise leave their products unbalanced.
FLAG_GAIN = 3


class Bases:
    def __init__(self, encoder: Encoder, state_codes: int) -> None:
        is_flag, action_codes = encoder.is_flag, len(encoder.actions.sources)
        self.numbers = np.flatnonzero(~is_flag)
        columns, habits = len(self.numbers), encoder.habits
        # What an action does may depend on these.
        self.modifiers = np.append(self.numbers, habits)
        room = max(MOST_PRODUCTS // max(action_codes, 1) - len(self.modifiers), 0)
        self.flags = np.flatnonzero(is_flag)[:room]
        # A pair's last features: one for each action with each flag. Many have few rows or none.
        self.cell_count = action_codes * len(self.flags)
        self.present = RandomFeatures(columns, VALUE_BENDS[0], 1)
        self.whole = RandomFeatures(state_codes, VALUE_BENDS[1], 2)
        self.present_pair = RandomFeatures(columns + action_codes, VISIT_BENDS[0], 3)
        self.whole_pair = RandomFeatures(state_codes + action_codes, VISIT_BENDS[1], 4)

    def of_states(self, states: np.ndarray) -> np.ndarray:
        bends = self.whole.bends(states), self.present.bends(states[:, self.numbers])
        return np.hstack([_ones(states), states, bends[0], _bowls(states), bends[1]])

    def of_pairs(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        whole, present = (np.hstack([each, actions]) for each in (states, states[:, self.numbers]))
        bends = self.whole_pair.bends(whole), self.present_pair.bends(present)
        both = products(actions, states.take(self.modifiers, axis=1))
        cells = products(actions, FLAG_GAIN * states.take(self.flags, axis=1))
        return np.hstack([_ones(states), whole, bends[0], _bowls(states), bends[1], both, cells])


def _ones(codes: np.ndarray) -> np.ndarray:
    return np.ones((len(codes), 1), np.float32)


def _bowls(codes: np.ndarray) -> np.ndarray:
    """Like half their squares near 0, and like their sizes far out, where squares run wild."""
    bowls = np.square(codes)
    bowls += 1
    np.sqrt(bowls, out=bowls)
    bowls -= 1
    return bowls


def phases(ages: np.ndarray, horizon: int | None) -> np.ndarray:
    """A state's features count once for each of these functions of the steps that are left."""
    if not horizon:
        return np.ones((len(ages), 1), np.float32)
    left = horizon - ages % horizon
    shapes = np.ones(len(left)), np.exp((1 - left) / CLOSING_STEPS), left / horizon
    return np.column_stack(shapes).astype(np.float32)
