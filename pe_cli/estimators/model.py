"""All that is needed to value a new state."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.schema import FEW_LABELS, Schema
from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import FeatureMap
from pe_cli.policies.learned import LearnedPolicy


@dataclass(frozen=True)
class ActionModel:
    """What a model of action values has besides."""

    actions: ActionSet
    coding: ActionCoding
    state_theta: np.ndarray
    state_seen: np.ndarray


@dataclass(frozen=True)
class Predictions:
    values: np.ndarray
    unseen: np.ndarray  # the row rests on features that training never saw, or lies past the bounds
    # (rows, actions) for discrete actions, with NaN where the logs say nothing. For continuous
    # ones, (rows, 1) if the actions were given.
    action_values: np.ndarray | None = None
    outputs: np.ndarray | None = None  # an improved policy's probabilities, or continuous actions


@dataclass(frozen=True)
class Model:
    theta: np.ndarray
    w: np.ndarray | None
    seen: np.ndarray  # the features that some training row had
    feature_map: FeatureMap | None
    reads_observations: bool  # it was trained on observations, not on a file's own features
    status: str
    schema: Schema = field(default_factory=Schema)
    limits: tuple[float, float] = (-math.inf, math.inf)  # predictions are kept within these
    acting: ActionModel | None = None
    picture: dict[str, Any] | None = None  # some predictions, and what they were judged against
    policy: LearnedPolicy | None = None
    keys: dict[str, str] = field(default_factory=dict)  # the paths that training read, by role

    @property
    def state_width(self) -> int:
        return len(self.acting.state_theta if self.acting else self.theta)

    def predict(
        self,
        states: FeatureMatrix,
        are_observations: bool,
        taken: np.ndarray | None = None,
        is_blank: np.ndarray | None = None,
    ) -> Predictions:
        """A blank row has no value, and nor has a state with a label that training never saw."""
        found = self._predict(states, are_observations, taken)
        is_unknown = np.zeros(len(states), bool) if is_blank is None else is_blank
        if are_observations and (space := self.schema.observations) and space.vocabulary:
            is_new = space.has_unknown_label(states.algebra())
            found.unseen[is_new] = True
            # Among very many labels, new ones are to be expected, and a policy still acts on them.
            is_few = [0 < len(each.labels) <= FEW_LABELS for each in space.dimensions]
            is_new = (states.algebra()[:, is_few] < 0).any(axis=1) if self.policy else is_new
            is_unknown = is_unknown | is_new
        found.unseen[is_unknown] = True
        for figures in (found.values, found.action_values, found.outputs):
            if figures is not None:
                figures[is_unknown] = np.nan
        return found

    def _predict(
        self, states: FeatureMatrix, are_observations: bool, taken: np.ndarray | None
    ) -> Predictions:
        features, outside, acting = states, np.zeros(len(states), bool), self.acting
        if are_observations and self.feature_map:
            features = self.feature_map(states.algebra())
            outside |= self.feature_map.outside(states.algebra()).any(axis=1)
        theta, seen = (acting.state_theta, acting.state_seen) if acting else (self.theta, self.seen)
        values, unseen = np.clip(features @ theta, *self.limits), features.touches(~seen) | outside
        outputs = self._outputs(states, features, are_observations)
        if not acting or not (acting.actions.count or taken is not None):
            return Predictions(values, unseen, outputs=outputs)
        coding, blocks = acting.coding, features @ acting.coding.by_block(self.theta)
        if not acting.actions.count and taken is not None:
            by_action = (blocks * coding.numbers(taken)).sum(axis=1, keepdims=True)
        else:
            by_action = blocks @ coding.codes.T
            is_known = (
                abs(features.algebra()) @ coding.by_block(1.0 * self.seen) @ np.abs(coding.codes.T)
                > 0
            )
            by_action[~is_known] = np.nan
        by_action = np.clip(by_action, *self.limits)
        if outputs is not None and acting.actions.count:
            values = np.clip((outputs * np.nan_to_num(by_action)).sum(axis=1), *self.limits)
        return Predictions(values, unseen, by_action, outputs)

    def _outputs(
        self, states: FeatureMatrix, features: FeatureMatrix, are_observations: bool
    ) -> np.ndarray | None:
        """A policy with a memory has no answer to a state alone."""
        if not (policy := self.policy) or policy.has_memory:
            return None
        return (
            policy.outputs(states.algebra()) if are_observations else policy.at_features(features)
        )
