"""A found policy whose actions' scores are linear in features: a table, or LSPI's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.schema import Dimension, Schema, Space
from pe_cli.features.base import FeatureMap
from pe_cli.features.kernel import Kernel
from pe_cli.features.onehot import OneHot
from pe_cli.policies.learned import LearnedPolicy

# The usual actions get this weight, which counts only where no other has any.
FAINT = 1e-200


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearPolicy(LearnedPolicy):
    feature_map: FeatureMap | None
    weights: np.ndarray  # (state features, actions)
    is_greedy: bool  # it takes the action of the highest score; otherwise the scores are chances
    usual: np.ndarray  # the chances in a state of which the logs say nothing

    @classmethod
    def of(
        cls,
        schema: Schema,
        actions: ActionSet,
        feature_map: FeatureMap | None,
        weights: np.ndarray,
        counts: np.ndarray | None = None,
    ) -> Self:
        """It is greedy, unless it is given the `counts` of the logged actions to fall back on."""
        usual = np.ones(actions.count) if counts is None else counts
        own: dict[str, Any] = {"weights": weights, "usual": usual / usual.sum()}
        return cls(
            schema=schema, actions=actions, feature_map=feature_map, is_greedy=counts is None, **own
        )

    def outputs(self, states: np.ndarray) -> np.ndarray:
        return self._from_scores(self.scores(states), states)

    def scores(self, states: np.ndarray) -> np.ndarray:
        feature_map = self.feature_map
        if isinstance(feature_map, Kernel):
            return feature_map.unwhitened(states) @ self.folded
        if isinstance(feature_map, OneHot):
            scores = self.weights[feature_map(states).indices[:, 0]]
            scores[feature_map.outside(states).any(axis=1)] = 0
            return scores
        return feature_map(states) @ self.weights if feature_map else states @ self.weights

    def at_features(self, features: FeatureMatrix) -> np.ndarray:
        return self._from_scores(features @ self.weights, np.empty((len(features), 0)))

    @property
    def reads_observations(self) -> bool:
        return bool(self.feature_map)

    @cached_property
    def space(self) -> Space:
        width = len(self.feature_map.names) if self.feature_map else len(self.weights)
        return self.schema.observations or Space({"": (width,)}, [Dimension("features")] * width)

    @cached_property
    def folded(self) -> np.ndarray:
        kernel = self.feature_map
        return kernel.fold(self.weights) if isinstance(kernel, Kernel) else self.weights

    def _from_scores(self, scores: np.ndarray, states: np.ndarray) -> np.ndarray:
        if self.is_greedy:
            return self.greedy(scores, states)
        return self._normalised(np.maximum(scores, 0) + FAINT * self.usual, states)
