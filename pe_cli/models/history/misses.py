"""Places where a few logged steps all went otherwise than the simulators say, as at a thin wall.

So few rows hardly move a smooth fit, and a correction of first order charges a policy for one such
step. Yet it may be stopped there for good. The logs fit a world just as well in which every step
near those rows fails as they did, so a policy is run in that world too.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import bdtrc

from pe_cli.features.kernel import squared_distances
from pe_cli.models.history.rollouts import Outcome
from pe_cli.models.ridge import ridge_weights

# The largest errors of each kind are misses: these shares of the rows, up to this number.
SHARES = (0.0025, 0.01)
MOST_MISSES = 500
# In usual moves: an error below the first is no miss, and one above the second is a jump.
LEAST_ERROR = 0.25
JUMP = 3.0
# A miss is tied to its place if more of its neighbours err alike than chance explains. Where steps
# are noisy, only the very nearest count, since a risk that varies from place to place is no wall.
NEIGHBOURS = (8, 32, 128)
LEAST_COSINE = 0.5
FALSE_ALARMS = 0.2
# A real number that stays as it was, or stops at a recurring value, has met something. That holds
# while fewer than this share of the rows do so, which rules rounding out.
MOST_STUCK = 0.05
# A step is at a miss if fewer logged rows are nearer than the first share of those COUNTED. Where
# the logs are as thin as for THIN_SHARE of their own rows, the second share will do.
NEARER_SHARES = (0.0005, 0.005)
COUNTED = 4000
THIN_SHARE = 0.03
THIN_RANK = 3


class Forecasts(NamedTuple):
    """Logged steps, and what a simulator that never saw them expected."""

    here: np.ndarray
    actions: np.ndarray  # coded
    there: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    heading: np.ndarray  # the expected next observation
    reward_errors: np.ndarray
    ending_errors: np.ndarray


class Misses:
    def __init__(self, logged: Forecasts, scale: np.ndarray, is_smooth: bool) -> None:
        """`scale` has each column's spread. A noisy world's rewards and endings are left to the
        correction, which is exact in them to first order."""
        moves, intended = ((each - logged.here) / scale for each in (logged.there, logged.heading))
        self.scale, self.stride = scale, float(np.sqrt(np.square(moves).sum(axis=1).mean())) or 1.0
        # A simulator may have half learned a wall. A plain linear fit shows what a step that stuck
        # had tried, and that one which the simulator wrongly stopped met nothing.
        terms = np.column_stack([np.ones(len(moves)), logged.here / scale, logged.actions])
        plain, is_stuck = (
            terms @ ridge_weights(terms, moves, ~logged.ended, [1e-6])[0],
            _stuck(logged),
        )
        intended[is_stuck] = plain[is_stuck]
        logged = logged._replace(heading=logged.here + intended * scale)
        errors = moves - intended
        squares, losses = np.square(errors).sum(axis=1), -(errors * intended).sum(axis=1)
        is_real = ((errors * (moves - plain)).sum(axis=1) > squares / 2) & ~logged.ended
        # The simulators keep to the logged range, so no step gets through a wall at its edge.
        is_real &= ~(is_stuck & _at_an_edge(logged.there))
        is_stuck &= is_real & (losses > squares / 4)
        is_jump = squares > (JUMP * self.stride) ** 2
        is_held_back = losses > np.square(intended).sum(axis=1) / 2
        kinds = [errors / self.stride * (is_real & (is_held_back | is_jump))[:, None]]
        if is_smooth:
            kinds.append(np.maximum(logged.ending_errors, 0)[:, None])
            kinds.append(logged.reward_errors[:, None] / (logged.rewards.std() or 1))
        points = self._points(logged.here, logged.actions, logged.heading)
        tree, counts = KDTree(points, balanced_tree=False), NEIGHBOURS[: None if is_smooth else 1]
        found = [_tied_to_a_place(each, tree, counts) for each in kinds]
        found[0] = np.union1d(found[0], _thinned(np.flatnonzero(is_stuck)))
        rows = np.concatenate(found)
        self.logged, self.points = Forecasts(*(each[rows] for each in logged)), points[rows]
        self.is_move = np.arange(len(rows)) < len(found[0])
        self.is_barrier = self.is_move & ~is_jump[rows]
        self.counted = points[np.random.default_rng(0).permutation(len(points))[:COUNTED]]
        usual = KDTree(self.counted).query(self.counted[: COUNTED // 4], [THIN_RANK + 1])[0]
        self.thin_square = np.quantile(usual, 1 - THIN_SHARE) ** 2

    def __bool__(self) -> bool:
        return bool(len(self.points))

    def repeated(self, here: np.ndarray, actions: np.ndarray, outcome: Outcome) -> Outcome | None:
        """The outcomes of some simulated steps, had those near a miss gone as that did. None if
        no step is near one."""
        points, logged = self._points(here, actions, outcome.observations), self.logged
        squares = squared_distances(points, self.points)
        # A barrier stops only a like action, that would get further than the logged step did.
        forward = (logged.heading - logged.there) / self.scale**2
        passes = outcome.observations @ forward.T > (logged.there * forward).sum(axis=1)
        sizes = np.outer(*(np.linalg.norm(each, axis=1) for each in (actions, logged.actions)))
        is_alike = actions @ logged.actions.T >= LEAST_COSINE * sizes
        squares[self.is_barrier & ~(passes & is_alike)] = np.inf
        nearest, least, fails = squares.argmin(axis=1), squares.min(axis=1), ~outcome.ended
        # A few rows rule most steps out, and the rest need all.
        few = squared_distances(points, self.counted[: COUNTED // 20])
        fails &= (few < least[:, None]).mean(axis=1) <= 5 * NEARER_SHARES[1]
        squares = squared_distances(points[fails], self.counted)
        is_thin = (squares < self.thin_square).sum(axis=1) < THIN_RANK
        nearer = (squares < least[fails, None]).mean(axis=1)
        is_at = (nearer <= NEARER_SHARES[0]) & self.is_barrier[nearest[fails]]
        fails[fails] = is_at | (is_thin & (nearer <= NEARER_SHARES[1]))
        if not fails.any():
            return None
        is_moved = fails & self.is_move[nearest]
        return Outcome(
            np.where(fails, logged.ended[nearest], outcome.ended),
            np.where(is_moved[:, None], logged.there[nearest], outcome.observations),
            np.where(fails, logged.rewards[nearest], outcome.rewards),
        )

    def _points(self, here: np.ndarray, actions: np.ndarray, heading: np.ndarray) -> np.ndarray:
        """Where a step heads says most of what its action does, so the action counts for little."""
        return np.hstack([here / self.scale, heading / self.scale, actions * self.stride / 4])


def _stuck(logged: Forecasts) -> np.ndarray:
    """Marks the rows at which some real-valued column stuck."""
    is_stuck = np.zeros(len(logged.here), bool)
    for before, after in zip(logged.here.T, logged.there.T, strict=True):
        # Episodes that retrace one path repeat their values too, but each from the same one.
        values, places = np.unique(after, return_inverse=True)
        counts = np.bincount(np.unique(places + 1j * before).real.astype(int), None, len(values))
        own = ((before == after) | (counts[places] > 2)) & ~logged.ended
        is_stuck |= own & (own.sum() < MOST_STUCK * (~logged.ended).sum())
    return is_stuck


def _at_an_edge(states: np.ndarray) -> np.ndarray:
    states = states[:, (states % 1 != 0).any(axis=0) & (np.ptp(states, axis=0) > 0)]
    return ((states == states.min(axis=0)) | (states == states.max(axis=0))).any(axis=1)


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // MOST_MISSES]


def _tied_to_a_place(errors: np.ndarray, tree: KDTree, neighbours: tuple[int, ...]) -> np.ndarray:
    """The rows with large `errors` whose neighbours have such errors too."""
    sizes, found = np.linalg.norm(errors, axis=1), np.zeros(len(errors), bool)
    largest = np.argsort(-sizes)[: min(int(SHARES[-1] * len(sizes)), MOST_MISSES)]
    if not len(largest := largest[sizes[largest] > LEAST_ERROR]):
        return largest
    nearest = tree.query(tree.data[largest], min(neighbours[-1] + 1, len(sizes)))[1][:, 1:]
    for share in SHARES:
        rows, directions = largest[: int(share * len(sizes))], np.zeros_like(errors)
        own = directions[rows] = errors[rows] / sizes[rows, None]
        is_alike = np.einsum("ij,ikj->ik", own, directions[nearest[: len(rows)]]) > LEAST_COSINE
        rates = (own @ own.T > LEAST_COSINE).sum(axis=1) / len(sizes)
        for count in neighbours:
            chances = bdtrc(is_alike[:, :count].sum(axis=1) - 1, count, rates)
            found[rows] |= chances * len(rows) < FALSE_ALARMS
    return np.flatnonzero(found)
