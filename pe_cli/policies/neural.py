"""A found policy that is a small network, or with no hidden layer a linear controller."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax

from pe_cli.data.schema import Space
from pe_cli.features.inputs import FURTHEST, Inputs
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.perceptron import forward

# A column of whole numbers with up to this many levels may be a category, so each gets a flag. Of a
# column of labels, the commonest so many do.
MOST_LEVELS = 40
# A memory holds running means of the signals, which move by these shares of the way at each step.
RATES = np.array([1.0, 0.4, 0.12, 0.02])


@dataclass(frozen=True)
class Reading:
    """A network's inputs: some columns as standard scores, and then flags for levels."""

    columns: np.ndarray
    center: np.ndarray
    gain: np.ndarray
    flag_columns: np.ndarray
    flag_levels: np.ndarray

    @classmethod
    def fit(cls, states: np.ndarray, columns: np.ndarray, space: Space) -> Self:
        numbers, flags = [], []
        for column in columns.tolist():
            values, is_id = states[:, column], space.dimensions[column].discrete
            levels, counts = np.unique(values, return_counts=True)
            is_whole = not (levels % 1).any()
            if len(levels) > 2 and (is_id or (is_whole and len(levels) <= MOST_LEVELS)):
                common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
                flags += [(column, level) for level in levels[np.sort(common)]]
            numbers += [column] * (len(levels) == 2 or (len(levels) > 2 and not is_id))
        scales, flagged = Inputs.fit(states[:, numbers]), np.reshape(flags, (-1, 2)).T
        own = np.array(numbers, int)
        return cls(own, scales.center, scales.gain, flagged[0].astype(int), flagged[1])

    @property
    def sources(self) -> np.ndarray:
        """The column that each input comes from."""
        return np.append(self.columns, self.flag_columns)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        scores = (states[:, self.columns] - self.center) * self.gain
        flags = states[:, self.flag_columns] == self.flag_levels
        return np.hstack([scores.clip(-FURTHEST, FURTHEST), flags])


@dataclass(frozen=True, eq=False, kw_only=True)
class NeuralPolicy(LearnedPolicy):
    reading: Reading
    # Each ends in a row of biases. The last reads the one before it, if any, and then the inputs.
    layers: tuple[np.ndarray, ...]
    is_greedy: bool = True  # otherwise the scores of discrete actions are logits
    # Shape (2, k): the least and greatest continuous actions, which the scores −1 and 1 stand for.
    bounds: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    # For a column of many labels, (labels, actions): what each adds to the scores.
    effects: dict[int, np.ndarray] = field(default_factory=dict)

    def outputs(self, states: np.ndarray) -> np.ndarray:
        return self._from_scores(self.scores(states), states)

    def scores(self, states: np.ndarray) -> np.ndarray:
        scores = forward(self.layers, self.reading(states))
        for column, table in self.effects.items():
            ids = states[:, column].round().astype(int)
            scores += table[ids.clip(0, len(table) - 1)] * (ids >= 0)[:, None]
        return scores

    def amounts(self, scores: np.ndarray) -> np.ndarray:
        low, high = self.bounds
        return np.clip((low + high) / 2 + scores * (high - low) / 2, low, high)

    def codes(self, outputs: np.ndarray) -> np.ndarray:
        """Flags of discrete actions, or continuous ones from −1 to 1."""
        if self.actions.count:
            return outputs
        low, high = self.bounds
        return (2 * outputs - low - high) / np.where(high > low, high - low, 1)

    def _from_scores(self, scores: np.ndarray, states: np.ndarray) -> np.ndarray:
        if not self.actions.count:
            return self.amounts(scores)
        if self.is_greedy:
            return self.greedy(scores, states)
        return self._normalised(softmax(scores, axis=1), states)


@dataclass(frozen=True, eq=False, kw_only=True)
class RecurrentPolicy(NeuralPolicy):
    """Call it with the observations and a memory, which starts as None, for the outputs and the
    next memory. The memory has a row for each episode, and a row of zeros begins a new one."""

    has_memory: ClassVar[bool] = True

    def __call__(self, observations: Any, memory: Any) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        rows, is_one = self._rows(observations)
        outputs, memory = self.step(rows, memory)
        return outputs[0] if is_one else outputs, memory

    def act(self, observations: Any, memory: Any) -> tuple[Any, np.ndarray]:  # type: ignore[override]
        outputs, memory = self(observations, memory)
        return self._as_logged(outputs, None), memory

    def outputs(self, states: np.ndarray) -> np.ndarray:
        """At the first step of an episode."""
        return self.step(states, None)[0]

    def step(self, states: np.ndarray, memory: Any) -> tuple[np.ndarray, np.ndarray]:
        present = self.reading(states)
        memory = np.zeros((len(states), self.memory_width)) if memory is None else memory
        outputs = self._from_scores(forward(self.layers, np.hstack([present, memory])), states)
        return outputs, self.remembered(memory, present, outputs)

    @property
    def memory_width(self) -> int:
        return len(RATES) * (len(self.reading.sources) + self.layers[-1].shape[1] + 1)

    def remembered(self, memory: np.ndarray, present: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """The signals are its inputs, its action, and a constant whose means tell the time."""
        signals = np.hstack([present, self.codes(taken), np.ones((len(present), 1))])
        return memory + RATES.repeat(signals.shape[1]) * (np.tile(signals, len(RATES)) - memory)
