"""A found policy that is a decision tree, and its text."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pe_cli.data.schema import MISSING_LABEL
from pe_cli.policies.learned import LearnedPolicy, first_best

INDENT = "    "


@dataclass(frozen=True)
class Test:
    """Whether a column is one of the `levels`, or with none of those at most the `threshold`."""

    column: int
    threshold: float = 0.0
    levels: tuple[float, ...] = ()

    def __call__(self, states: np.ndarray) -> np.ndarray:
        return self.passes(states[:, self.column])

    def passes(self, values: np.ndarray) -> np.ndarray:
        if self.levels:
            return np.isin(values, self.levels)
        # In single precision, so that a logged 0.3 is at most 0.3 however it was stored.
        return values.astype(np.float32) <= np.float32(self.threshold)


@dataclass(frozen=True)
class Leaf:
    scores: tuple[float, ...]  # of the discrete actions, or else the continuous one itself


@dataclass(frozen=True)
class Branch:
    test: Test
    passed: "Branch | Leaf"
    failed: "Branch | Leaf"


def tree_from(record: dict[str, Any]) -> Branch | Leaf:
    """The reverse of `asdict`."""
    if "scores" in record:
        return Leaf(tuple(record["scores"]))
    test = Test(**record["test"] | {"levels": tuple(record["test"]["levels"])})
    return Branch(test, tree_from(record["passed"]), tree_from(record["failed"]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(LearnedPolicy):
    """It prints as nested ifs, with the logs' own names and labels."""

    tree: Branch | Leaf
    # A lone column has the name of its role. These are the logs' own names for such.
    aliases: dict[str, str] = field(default_factory=dict)

    def outputs(self, states: np.ndarray) -> np.ndarray:
        scores = _scores(self.tree, states)
        return self.greedy(scores, states) if self.actions.count else scores

    def __str__(self) -> str:
        return "\n".join(self._lines(self.tree))

    def _lines(self, node: Branch | Leaf) -> list[str]:
        if isinstance(node, Leaf):
            return [self._action(node)]
        passed, failed = self._lines(node.passed), self._lines(node.failed)
        lines = [f"if {self._condition(node.test)}:", *(INDENT + each for each in passed)]
        if isinstance(node.failed, Branch):
            return [*lines, f"else {failed[0]}", *failed[1:]]
        return [*lines, "else:", INDENT + failed[0]]

    def _action(self, leaf: Leaf) -> str:
        parts = self.schema.actions.names if self.schema.actions else ["action"]
        parts = [self.aliases.get(each, each) for each in parts]
        if not self.actions.count:
            return ", ".join(f"{n} = {v:.6g}" for n, v in zip(parts, leaf.scores, strict=True))
        is_joint = bool(self.schema.actions and self.schema.actions.columns)
        order = np.argsort(-np.array(leaf.scores), kind="stable").tolist()
        order.insert(0, order.pop(order.index(first_best(np.array([leaf.scores]))[0])))
        first, *others = (str(self.names[e]) if is_joint else repr(self.names[e]) for e in order)
        text = first if is_joint else f"{parts[0]} = {first}"
        if (available := self.space.available) and not available.is_flag:
            return f"{text}; if that is not available, the first that is of {', '.join(others)}"
        if available and self.actions.names[order[0]] != available.actions[0]:
            return f"{text}, where {self.space.names[available.columns[0]]} allows"
        return text

    def _condition(self, test: Test) -> str:
        dimension, gaps = self.space.dimensions[test.column], self.space.gaps
        name, labels = self.aliases.get(dimension.name, dimension.name), dimension.labels
        if test.column >= self.space.logged_width:
            return name  # of a flag, which says what is missing
        if not test.levels:
            text = f"{name} <= {test.threshold:.8g}"
        else:
            shown = [
                f"{each:.15g}" if not labels else _label(labels[int(each)]) for each in test.levels
            ]
            text = f"{name} is {'one of ' * (len(shown) > 1)}{', '.join(shown)}"
        stand_in = dict(zip(gaps.columns, gaps.stand_ins, strict=True)).get(test.column)
        if stand_in is not None and test.passes(np.array(stand_in)):
            return f"{text}, or is missing"
        return text


def _label(label: str) -> str:
    return "missing" if label == MISSING_LABEL else repr(label)


def _scores(node: Branch | Leaf, states: np.ndarray) -> np.ndarray:
    if isinstance(node, Leaf):
        return np.tile(node.scores, (len(states), 1))
    passes = node.test(states)[:, None]
    return np.where(passes, _scores(node.passed, states), _scores(node.failed, states))
