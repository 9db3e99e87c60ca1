"""A policy that pe found, in the form in which it is stored and called."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.joint import by_column
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.schema import Schema, Space
from pe_cli.system.errors import InputError

if TYPE_CHECKING:
    from pe_cli.policies.training import SummarisedTraining, Training

# Actions whose values differ by less than this share are tied, and the first of them is taken.
TIE = 1e-9
# So that where none of its actions is available, those that are get equal chances.
LEAST_SHARE = 1e-250


def first_best(scores: np.ndarray) -> np.ndarray:
    best = reduce(np.maximum, scores.T)[:, None]
    return (scores >= best - TIE * np.abs(best)).argmax(axis=1)


def named_outputs(outputs: np.ndarray, headings: list[str]) -> dict[str, np.ndarray] | np.ndarray:
    """So that other logs, which may order the actions otherwise, read them rightly."""
    return dict(zip(headings, outputs.T, strict=True)) if headings else outputs


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnedPolicy(ABC):
    """Call it with m observations for (m, actions) probabilities, or for (m, k) continuous actions.
    One observation alone gives one such row."""

    has_memory: ClassVar[bool] = False

    actions: ActionSet
    schema: Schema = field(default_factory=Schema)
    training: "Training | SummarisedTraining | None" = field(default=None, repr=False)
    # What the same search found without some of the episodes. Those can judge it instead.
    stand_in: "LearnedPolicy | None" = field(default=None, repr=False)

    def __call__(self, observations: Any) -> np.ndarray:
        rows, is_one = self._rows(observations)
        return self.outputs(rows)[0] if is_one else self.outputs(rows)

    def act(self, observations: Any, rng: np.random.Generator | None = None) -> Any:
        """An action as it was logged, or an array of them for a batch. Without `rng`, the
        likeliest. Actions in several columns come as a dictionary by column."""
        return self._as_logged(self(observations), rng)

    @abstractmethod
    def outputs(self, states: np.ndarray) -> np.ndarray:
        """Probabilities or continuous actions. `states` has a flat row for each."""

    def step(self, states: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        """The outputs and the next memory, from one that starts as None."""
        return self.outputs(states), None

    def at_features(self, features: FeatureMatrix) -> np.ndarray:
        raise InputError("The policy reads observations, but these are features.")

    def own_rows(self, states: np.ndarray, space: Space | None, who: str) -> np.ndarray:
        """The states of a log whose observations are `space`, as `outputs` takes them."""
        if (space and not self.reads_observations) or (self.schema.observations and not space):
            own, theirs = ("features", "observations")[:: 1 if space else -1]
            raise InputError(f"{who} was trained on {own}, but these logs have {theirs}.")
        if space:
            return self.space.translated(states, space, who)
        return self.space.rows_of(states, who)[0]

    @property
    def reads_observations(self) -> bool:
        return True

    @property
    def space(self) -> Space:
        """Of what it reads."""
        assert self.schema.observations
        return self.schema.observations

    @cached_property
    def names(self) -> list[Any]:
        """Of the discrete actions, or of a continuous one's parts, in the order of its outputs."""
        if not self.actions.count and self.schema.actions:
            return self.schema.actions.names
        return self.actions.shown(np.arange(self.actions.count)).tolist()

    @property
    def headings(self) -> list[str]:
        """Of its outputs, as a policy's answer would have them. An array's parts have none."""
        if self.actions.count:
            return [f"{'' if self.actions.labels else 'p_'}{each}" for each in self.names]
        return self.names if self.schema.actions and self.schema.actions.has_names else []

    def greedy(self, scores: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Probabilities that put all on the best of the available actions."""
        if self.space.available:
            scores = np.where(self.space.allowed(states, self.actions.names), scores, -np.inf)
        return 1.0 * (first_best(scores)[:, None] == np.arange(scores.shape[1]))

    def _normalised(self, shares: np.ndarray, states: np.ndarray) -> np.ndarray:
        if self.space.available:
            shares = (shares + LEAST_SHARE) * self.space.allowed(states, self.actions.names)
        return shares / shares.sum(axis=1, keepdims=True)

    def _rows(self, observations: Any) -> tuple[np.ndarray, bool]:
        rows, is_one = self.space.rows_of(observations, "The policy")
        if not np.isfinite(rows).all():
            raise InputError("The policy was given an observation that is not finite.")
        return rows, is_one

    def _as_logged(self, outputs: np.ndarray, rng: np.random.Generator | None) -> Any:
        if not self.actions.count:
            return outputs
        if outputs.ndim == 1:
            numbers = np.array(rng.choice(len(outputs), p=outputs) if rng else outputs.argmax())
        else:
            numbers = (self.actions.draw(outputs, rng) if rng else outputs).argmax(axis=1)
        if (space := self.schema.actions) and space.columns:
            columns = by_column(space, numbers).items()
            return {name: each if numbers.ndim else each.item() for name, each in columns}
        return self.actions.shown(numbers) if numbers.ndim else self.names[int(numbers)]
