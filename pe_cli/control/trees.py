"""Growing a decision tree. Each test is chosen together with the best pair below it, so a tree of
depth 2 is the best over the candidate tests, as in policytree (Zhou, Athey and Wager, 2023)."""

import math
from dataclasses import dataclass

import numpy as np

from pe_cli.data.schema import Space
from pe_cli.policies.rule import Branch, Leaf, Test

THRESHOLDS = 32
# Whole numbers with up to this many levels may be categories, so sets of them are tried too. A
# threshold reads better, so they are kept only if one separates the targets SET_LEAD times as well.
MOST_CATEGORIES = 40
SET_LEAD = 1.5
# Looking ahead takes rows × tests² × actions products. The tests are thinned to stay near this.
MOST_WORK = 2e10
LEAST_TESTS = 48
MOST_TESTS = 400
MOST_ROWS = 60_000
# A leaf has at least this share of the rows, and this many.
LEAST_SHARE = 0.005
LEAST_ROWS = 5
# A test must add this share of what the best action at every row would.
LEAST_WORTH = 0.002


@dataclass(frozen=True)
class Grower:
    """`targets` are each discrete action's gain, or else the continuous actions to imitate."""

    states: np.ndarray
    targets: np.ndarray
    is_discrete: bool
    space: Space

    def tree(self, depth: int) -> Branch | Leaf:
        rows = np.arange(len(self.states))[:: 1 + len(self.states) // MOST_ROWS]
        terms = self._terms(rows)
        most = self._worth(terms.T).sum() - self._worth(terms.sum(axis=0))
        return self._grown(
            rows, depth, max(LEAST_ROWS, LEAST_SHARE * len(rows)), LEAST_WORTH * most
        )

    def _terms(self, rows: np.ndarray) -> np.ndarray:
        """The targets, and a column of ones to count the rows by."""
        targets = self.targets[rows]
        if self.is_discrete:
            targets = targets - targets.max(axis=1, keepdims=True)
        else:
            targets = (targets - self.targets.mean(axis=0)) / (self.targets.std(axis=0) + 1e-300)
        return np.column_stack([targets, np.ones(len(rows))])

    def _worth(self, sums: np.ndarray) -> np.ndarray:
        """Of leaves with these sums of terms, along the first axis."""
        if self.is_discrete:
            return sums[:-1].max(axis=0)
        return np.square(sums[:-1]).sum(axis=0) / np.maximum(sums[-1], 1)

    def _split_worth(self, passed: np.ndarray, whole: np.ndarray, least: float) -> np.ndarray:
        is_sound = np.minimum(passed[-1], whole[-1] - passed[-1]) >= least
        return np.where(is_sound, self._worth(passed) + self._worth(whole - passed), -np.inf)

    def _grown(self, rows: np.ndarray, depth: int, least: float, price: float) -> Branch | Leaf:
        leaf, terms = self._leaf(rows), self._terms(rows)
        tests = self._tests(rows, terms, least) if depth and len(rows) >= 2 * least else []
        if not tests:
            return leaf
        states, whole = self.states[rows], terms.sum(axis=0)
        passes = np.array([test(states) for test in tests], np.float32)
        passed = terms.T @ passes.T
        worths = self._split_worth(passed, whole[:, None], least)
        if depth > 1:
            both = np.array([(passes * each) @ passes.T for each in terms.T.astype(np.float32)])
            sides = (both, passed), (passed[:, None] - both, whole[:, None] - passed)
            deeper = [
                np.maximum(
                    self._split_worth(inner, own[..., None], least).max(axis=1) - price,
                    self._worth(own),
                )
                for inner, own in sides
            ]
            # Of two orders of the same tests, the one whose first says more alone.
            worths = np.where(worths > -np.inf, deeper[0] + deeper[1], -np.inf) + 1e-3 * (
                worths.clip(self._worth(whole)) - self._worth(whole)
            )
        best = int(worths.argmax())
        if worths[best] <= self._worth(whole) + price:
            return leaf
        is_passed = passes[best] > 0
        below = [self._grown(rows[own], depth - 1, least, price) for own in (is_passed, ~is_passed)]
        return Branch(tests[best], *below)

    def _leaf(self, rows: np.ndarray) -> Leaf:
        means = self.targets[rows].mean(axis=0)
        if self.is_discrete:
            return Leaf(tuple(means.tolist()))
        low, high = self.targets.min(axis=0), self.targets.max(axis=0)
        slack = (high - low) / 400
        ranges = zip(np.maximum(means - slack, low), np.minimum(means + slack, high), strict=True)
        return Leaf(tuple(roundest(*each) for each in ranges))

    def _tests(self, rows: np.ndarray, terms: np.ndarray, least: float) -> list[Test]:
        """Those of the columns that promise most, thinned evenly if there are too many."""
        whole, by_column = terms.sum(axis=0), []
        for column in range(self.states.shape[1]):
            tests, passed = self._of_column(column, self.states[rows, column], terms)
            # A column may matter only below another test. Then it still moves the targets' means.
            counts = passed[-1].clip(1, whole[-1] - 1)
            shifts = np.square(passed[:-1] - np.outer(whole[:-1], counts / whole[-1])).sum(axis=0)
            promises = shifts / (counts * (whole[-1] - counts))
            is_cut = np.array([not each.levels for each in tests], bool)
            if is_cut.any() and promises.max() < SET_LEAD * promises[is_cut].max():
                tests, passed = tests[: is_cut.sum()], passed[:, is_cut]
            worths = self._split_worth(passed, whole[:, None], least)
            if tests and worths.max() > -np.inf:
                by_column.append((promises[: len(tests)].max(), tests, int(worths.argmax())))
        room = int(np.clip(math.sqrt(MOST_WORK / terms.size), LEAST_TESTS, MOST_TESTS))
        by_column = sorted(by_column, key=lambda each: -each[0])[: room // 8]
        stride = math.ceil(sum(len(tests) for _, tests, _ in by_column) / room)
        return [each for _, tests, best in by_column for each in tests[best % stride :: stride]]

    def _of_column(
        self, column: int, values: np.ndarray, terms: np.ndarray
    ) -> tuple[list[Test], np.ndarray]:
        """Its tests, and (terms, tests): the sums over the rows that pass each."""
        levels, places = np.unique(values, return_inverse=True)
        sums = np.array([np.bincount(places, each) for each in terms.T])
        dimension, tests, passed = self.space.dimensions[column], [], []
        is_flag = column >= self.space.logged_width
        is_id = is_flag or bool(dimension.labels) or (dimension.discrete and len(levels) > 2)
        if not is_id:
            totals = sums.cumsum(axis=1)
            for cut in _cuts(sums[-1]):
                # The roundest number nearby, which may move the cut a little.
                reach = len(values) / THRESHOLDS / 3 * (len(levels) > THRESHOLDS)
                first, last = np.searchsorted(totals[-1], totals[-1, cut] + [-reach, reach])
                high = np.nextafter(np.float32(levels[min(last + 1, len(levels) - 1)]), -np.inf)
                tests.append(Test(column, roundest(levels[first], max(float(high), levels[first]))))
                passed.append(totals[:, max(tests[-1].passes(levels).sum() - 1, 0)])
        if is_id or (2 < len(levels) <= MOST_CATEGORIES and not (levels % 1).any()):
            for members in _sets(sums) if not is_flag else [levels == 1]:
                if 0 < members.sum() < len(levels):
                    members = members if is_flag or members.mean() <= 0.5 else ~members
                    tests.append(Test(column, levels=tuple(levels[members].tolist())))
                    passed.append(sums[:, members].sum(axis=1))
        return tests, np.reshape(passed, (-1, len(sums))).T


def _cuts(counts: np.ndarray) -> np.ndarray:
    """The levels after which to cut, with about equal numbers of rows between."""
    if len(counts) <= THRESHOLDS:
        return np.arange(len(counts) - 1)
    cuts = np.searchsorted(counts.cumsum(), np.linspace(0, counts.sum(), THRESHOLDS + 1)[1:-1])
    return np.unique(cuts[cuts < len(counts) - 1])


def _sets(sums: np.ndarray) -> list[np.ndarray]:
    """Masks of levels: each alone if they are few, those that favour each action, and those that
    come first along the main direction in which their targets differ."""
    counts, means = sums[-1], sums[:-1] / sums[-1]
    centred = means - sums[:-1].sum(axis=1, keepdims=True) / counts.sum()
    direction = np.linalg.eigh((centred * counts) @ centred.T)[1][:, -1]
    order = np.argsort(direction @ centred)
    sets = [np.isin(np.arange(len(counts)), order[: cut + 1]) for cut in _cuts(counts[order])]
    sets += [means.argmax(axis=0) == action for action in range(len(means))]
    return sets + list(np.eye(len(counts), dtype=bool) if len(counts) <= THRESHOLDS else [])


def roundest(low: float, high: float) -> float:
    """The number between them with the fewest digits."""
    if low <= 0 <= high:
        return 0.0
    if low % 1 == 0 and high < low + 1:
        return float(low)
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 16))
    return next((each for each in rounded if low <= each <= high), float(low))
