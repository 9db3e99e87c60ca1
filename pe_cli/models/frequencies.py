"""What `regressions` gives, by counting, for a table of states whose past does not matter."""

import numpy as np

from pe_cli.data.policy import distinct_rows
from pe_cli.models.question import Question
from pe_cli.models.sample import Sample

STRONG_QUANTILE = 0.95
# A column's strength is judged as if each state had this many more rows that ignore it.
PRIOR_ROWS = 10.0


class Frequencies:
    """Each array has an entry for each row of the sample."""

    def __init__(self, sample: Sample, taken: np.ndarray, question: Question) -> None:
        """`taken` numbers the rows' actions."""
        self.sample, self.taken, self.states = sample, taken, sample.state_ids[: sample.n]
        # One more row of the usual actions, lest a state seen once seem to leave no choice.
        (same, rows), usual = self._counts(self.states), np.bincount(taken)[taken] / sample.n
        self.propensities = (same + usual) / (rows + 1)
        cells = _joined(_joined(self.states, taken), sample.ages * bool(question.horizon))
        sizes, returns = np.bincount(cells), sample.returns(question)
        self.expected_returns = (np.bincount(cells, returns) / sizes)[cells]
        self.spreads = (np.bincount(cells, np.abs(returns - self.expected_returns)) / sizes)[cells]

    def strongest_column(self) -> tuple[int, float]:
        points, (same, rows) = self.sample.points[: self.sample.n], self._counts(self.states)
        strengths = {}
        for column in range(points.shape[1]):
            others = distinct_rows(points * (np.arange(points.shape[1]) != column))[0]
            without = np.divide(*self._counts(others))
            strengths[column] = strength(
                (same + PRIOR_ROWS * without) / (rows + PRIOR_ROWS), without
            )
        return max(strengths.items(), key=lambda pair: pair[1])

    def _counts(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, how many of its cell took its action, and how many its cell has."""
        pairs = _joined(cells, self.taken)
        return np.bincount(pairs)[pairs], np.bincount(cells)[cells]


def strength(informed: np.ndarray, ignorant: np.ndarray) -> float:
    """The factor between the odds of two sets of propensities that 95% of the rows do not pass."""
    first, second = (np.log(1 / each.clip(1e-4, 1 - 1e-4) - 1) for each in (informed, ignorant))
    return float(np.exp(np.quantile(np.abs(first - second), STRONG_QUANTILE)))


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
