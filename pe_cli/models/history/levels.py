"""Values that rounding and bounds alone would get wrong: labels, gaps and one-hot groups."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pe_cli.models.history.coding import MOST_LEVELS

# A column's logged values are all that it can take, if even the rarest is seen this often.
LEAST_ROWS = 3
EXACT = 1e-9
# A gap among a column's values is impossible if it is this share of their spread, and so many steps
# jump across it. One that none crosses is merely unexplored.
LEAST_GAP = 0.1
LEAST_CROSSINGS = 100


class Levels:
    """A policy may look a label up, or take the place of a group's 1. So simulated ones must be
    among those logged."""

    def __init__(self, here: np.ndarray, there: np.ndarray, changing: np.ndarray) -> None:
        states, groups, flags = np.vstack([here, there]), [], []
        self.gaps: list[tuple[int, float, float]] = []
        for column in changing:
            levels, counts = np.unique(states[:, column], return_counts=True)
            is_run = not (levels % 1).any() and np.ptp(levels) < len(levels)
            if len(levels) == 2:
                flags.append(column)
            if len(levels) <= MOST_LEVELS and counts.min() >= LEAST_ROWS and not is_run:
                groups.append(np.array([column]))
            elif (levels % 1).any():
                widths = np.diff(levels)
                for gap in np.flatnonzero(widths > LEAST_GAP * states[:, column].std()):
                    low, high = levels[gap : gap + 2]
                    crossings = (here[:, column] <= low) != (there[:, column] <= low)
                    if crossings.sum() >= LEAST_CROSSINGS:
                        self.gaps.append((column, low, high))
        if len(flags) > 1:
            # Flags belong together where some sum of them never varies.
            variances, sums = np.linalg.eigh(np.corrcoef(states[:, flags].T))
            fixed = sums[:, variances < EXACT]
            count, homes = connected_components(np.abs(fixed @ fixed.T) > EXACT)
            tied = (np.array(flags)[homes == each] for each in range(count))
            groups += [each for each in tied if len(each) > 1]
        self.trees = [(each, KDTree(np.unique(states[:, each], axis=0))) for each in groups]

    def nearest(self, states: np.ndarray) -> np.ndarray:
        """It changes `states` in place."""
        for columns, tree in self.trees:
            states[:, columns] = tree.data[tree.query(states[:, columns])[1]]
        for column, low, high in self.gaps:
            own = states[:, column]
            inside = (low < own) & (own < high)
            own[inside] = np.where(own[inside] < (low + high) / 2, low, high)
        return states
