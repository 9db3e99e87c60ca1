"""The actions that logs hold, and what a policy's choices among them look like."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.data.survey import MOST_ACTION_IDS, MOST_ACTIONS
from pe_cli.system.errors import InputError


@dataclass(frozen=True)
class ActionSet:
    """A policy's choices at a state are one row. For discrete actions that has the probability of
    each, and last of any other. For continuous ones it has one or more sampled actions in turn."""

    values: np.ndarray | None  # the discrete actions, sorted
    labels: tuple[str, ...]
    low: np.ndarray  # the bounds that the logs declare, by dimension
    high: np.ndarray

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        space, survey = episodes.header.actions, episodes.survey
        if space is None:
            raise InputError(
                f"{episodes.name} has no actions, which another policy's value needs. Add them, "
                "or name them with `key='actions=PATH'`."
            )
        first, values = space.dimensions[0], None
        low, high = np.array([(each.low, each.high) for each in space.dimensions]).T
        if space.are_ids is False:
            return cls(None, (), low, high)
        most = MOST_ACTION_IDS if space.are_ids else MOST_ACTIONS
        if len(low) == 1 and first.discrete:
            values = np.arange(
                min(first.low, survey.actions.low), max(first.high, survey.actions.high) + 1
            )
        elif (
            len(low) == 1
            and (space.are_ids or np.isinf(low))
            and 0 < len(survey.action_values) <= most
        ):
            values = np.array(sorted(survey.action_values))
            if values[0] >= 0 and values[-1] < MOST_ACTIONS:  # ids, of which some were never taken
                values = np.arange(values[-1] + 1)
        return cls(values, first.labels, low, high)

    @property
    def count(self) -> int:
        """Of discrete actions, or 0."""
        return 0 if self.values is None else len(self.values)

    @property
    def width(self) -> int:
        return len(self.low)

    @property
    def names(self) -> list[str]:
        """Of the discrete actions, as text."""
        return list(map(str, self.shown(np.arange(self.count)).tolist())) if self.count else []

    def numbers(self, actions: np.ndarray) -> np.ndarray:
        """Each discrete action's place among `values`, or `count` if it has none."""
        values = np.append(self.values if self.values is not None else [], np.inf)
        places = np.searchsorted(values, actions.ravel())
        return np.where(values[places] == actions.ravel(), places, self.count)

    def as_choices(self, actions: np.ndarray) -> np.ndarray:
        """The choices of a policy that takes exactly these actions."""
        if not self.count:
            return actions
        return self._certain(self.numbers(actions))

    def draw(self, choices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One action from each row of choices, as choices again."""
        if not self.count:
            return choices[:, : self.width]
        totals = choices.cumsum(axis=1)
        picks = (totals < totals[:, -1:] * rng.random((len(totals), 1))).sum(axis=1)
        return self._certain(picks)

    def _certain(self, numbers: np.ndarray) -> np.ndarray:
        choices = np.zeros((len(numbers), self.count + 1))
        choices[np.arange(len(numbers)), numbers] = 1
        return choices

    def shown(self, numbers: np.ndarray) -> np.ndarray:
        """Discrete actions as they were logged."""
        return np.array(self.labels or np.asarray(self.values).astype(np.int64))[numbers]
