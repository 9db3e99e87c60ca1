"""Recognising the episodes that a policy learned from, in whatever file they come back."""

import base64
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln, logsumexp

from pe_cli.data.episodes import Episodes
from pe_cli.data.schema import folded
from pe_cli.system.errors import InputError

# From a log's observations to the rows that the policy reads.
Translation = Callable[[np.ndarray], np.ndarray]
# Shared episodes count as copies if independent logs would share as many with a lower chance.
COINCIDENCE = 1e-4
# Where a greater share of episodes have a twin in training, a copy cannot be told from a twin.
MOST_TWINS = 0.02
# The columns of `fingerprints`. The first two are repeated, with rewards, from `REWARDED` on.
WHOLE, SHORTENED, COARSE, REWARDED = range(4)
# A summary keeps the fingerprints of this many episodes.
WITNESSES = 128
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Training:
    """Fingerprints, as `fingerprints` gives them."""

    used: np.ndarray  # of the episodes that it learned from
    logged: np.ndarray  # of all the episodes of its logs in order, with those that were kept back

    @classmethod
    def of(cls, used: Episodes, logged: Episodes) -> Self:
        every = fingerprints(logged)
        return cls(every if used is logged else fingerprints(used), every)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """To save with the policy."""
        return {"trained_on": self.used, "logged": self.logged}

    def summarised(self, checksum: str, rows: int, mean_reward: float) -> "SummarisedTraining":
        is_used = _paired(self.used[:, REWARDED], self.logged[:, REWARDED])
        witnesses = np.unique(self.used[:, WHOLE])[:WITNESSES]
        return SummarisedTraining(checksum, rows, mean_reward, is_used, witnesses)

    def among(self, episodes: Episodes, translation: Translation, who: str) -> np.ndarray | None:
        """A mask of the episodes that it learned from."""
        theirs = fingerprints(episodes, translation)
        # A container with no next states loses the last row of each episode that was cut off.
        mine, other = max(
            ((WHOLE, WHOLE), (SHORTENED, WHOLE), (WHOLE, SHORTENED)),
            key=lambda pair: _shared(self.used[:, pair[0]], theirs[:, pair[1]]),
        )
        used, logged = (each[each[:, mine] != 0] for each in (self.used, self.logged))
        bare = used[:, mine], logged[:, mine], theirs[:, other]
        exact = used[:, REWARDED + mine], logged[:, REWARDED + mine], theirs[:, REWARDED + other]
        # Rewards tell apart episodes that are otherwise equal, but only if none has been changed.
        is_exact_copy = _is_copy(*exact)
        is_all_old = _shared(exact[1], exact[2]) == len(theirs) and _are_distinct(exact[0])
        if is_exact_copy and (is_all_old or _shared(exact[0], exact[2]) == len(used)):
            return _paired(exact[0], exact[2])
        if not is_exact_copy and not _is_copy(*bare):
            if _are_too_alike(self.used[:, COARSE], theirs[:, COARSE]):
                raise InputError(
                    f"{who} seems to have learned from these episodes, which would flatter it: "
                    "they start and act as its own did, though their numbers are rounded "
                    "otherwise. Give only new logs, or the old ones as they were."
                )
            return np.zeros(len(theirs), bool)
        start = bare[2].tobytes().find(bare[1].tobytes())
        if start >= 0 and _is_excerpt(*bare[1:]):  # the old logs, in their order
            seen = np.zeros(len(theirs), bool)
            seen[start // theirs.itemsize :][: len(logged)] = _paired(exact[0], exact[1])
            return seen
        if not _are_distinct(bare[1]):
            raise InputError(
                f"{who} learned from some of these episodes, which would flatter it. Many episodes "
                "are alike, so pe cannot tell which. Give only new logs, or all the old ones too, "
                "in their old order."
            )
        return _paired(bare[0], bare[2])


@dataclass(frozen=True)
class SummarisedTraining:
    """What an exported graph, or the summary of a folder without fingerprints, says of its logs."""

    checksum: str
    rows: int
    mean_reward: float
    is_used: np.ndarray  # for each episode
    witnesses: np.ndarray | None = None  # the fingerprints of some that were used

    def record(self) -> dict[str, Any]:
        mask = base64.b64encode(np.packbits(self.is_used).tobytes()).decode()
        return vars(self) | {"is_used": mask, "episodes": len(self.is_used)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        bits, witnesses = (
            np.frombuffer(base64.b64decode(record["is_used"]), np.uint8),
            record["witnesses"],
        )
        is_used = np.unpackbits(bits, count=record["episodes"]) > 0
        facts = record["checksum"], record["rows"], record["mean_reward"]
        return cls(*facts, is_used, witnesses and np.array(witnesses, np.uint64))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """None, since the summary is saved too."""
        return {}

    def among(self, episodes: Episodes, translation: Translation, who: str) -> np.ndarray | None:
        """None if there is no telling."""
        survey = episodes.survey
        is_alike = (episodes.n, episodes.count) == (self.rows, len(self.is_used))
        if is_alike and f"{survey.checksum}:{survey.action_checksum}" == self.checksum:
            return self.is_used
        if self.witnesses is not None:
            theirs = fingerprints(episodes, translation)[:, WHOLE]
            if not np.isin(self.witnesses, theirs).any():
                return np.zeros(episodes.count, bool)
        if is_alike and math.isclose(
            survey.rewards.total / episodes.n, self.mean_reward, rel_tol=1e-7
        ):
            raise InputError(
                f"{who} learned from logs with these counts and this mean reward, which would "
                "flatter it, and it has no record of which episodes. Give the very file that it "
                "learned from, or new logs, or a new folder of pe improve."
            )
        return None


def fingerprints(episodes: Episodes, translation: Translation | None = None) -> np.ndarray:
    """Five hashes of each episode.

    `WHOLE` is of its states and actions in single precision. `SHORTENED` leaves out the last row if
    it was cut off, and is 0 if no row is left. `COARSE` mostly survives rounding: it is of the
    actions, and of the first state and reward to one decimal.
    """
    space = episodes.header.actions
    labels = space.dimensions[0].labels if space else ()
    # The ids of words depend on which other words a log holds, and their case may differ.
    codes = np.array([zlib.crc32(folded(label).encode()) >> 8 for label in labels])
    found, carried, age = [], np.zeros((1, 3), np.uint64), 0
    for chunk in episodes.chunks():
        states, actions = chunk.states[: chunk.n], np.asarray(chunk.actions)
        if translation and episodes.header.observations:
            values = sparse.csr_array(translation(states.algebra()))
        else:
            values = states.csr()
        rewarded = sparse.hstack([sparse.csr_array(chunk.rewards[:, None]), values], "csr")
        steps = np.arange(chunk.n)
        ages = steps - np.maximum.accumulate(np.where(chunk.firsts, steps, -age))
        taken = np.column_stack([ages + 1, codes[actions.astype(int)] if labels else actions])
        taken = _row_hashes(sparse.csr_array(taken))
        bare, exact = (_mixed(_mixed(taken) + _row_hashes(each)) for each in (values, rewarded))
        coarse = _mixed(taken + chunk.firsts * _mixed(_row_hashes(rewarded, decimals=1)))
        hashes = np.column_stack([bare, coarse, exact])
        totals = carried + np.cumsum(hashes, axis=0)
        ends = np.flatnonzero(chunk.ends)
        sums = np.diff(totals[ends], axis=0, prepend=np.zeros_like(carried))
        shortened = sums - hashes[ends] * ~chunk.terminals[ends, None]
        found.append(np.column_stack([sums[:, 0], shortened[:, 0], sums[:, 1:], shortened[:, 2]]))
        carried, age = totals[-1:] - sums.sum(axis=0), ages[-1] + 1
    return np.concatenate(found)


def _row_hashes(matrix: sparse.csr_array, decimals: int | None = None) -> np.ndarray:
    values = matrix.data if decimals is None else matrix.data.round(decimals)
    with np.errstate(over="ignore"):
        bits = (values.astype(np.float32) + 0).view(np.uint32).astype(np.uint64)
    entries = _mixed(bits | matrix.indices.astype(np.uint64) << np.uint64(32)) * (bits != 0)
    return np.diff(np.append(np.uint64(0), np.cumsum(entries))[matrix.indptr])


def _mixed(keys: np.ndarray) -> np.ndarray:
    """Every bit of a key sways every bit of the result. Folders store these, so it is fixed."""
    for _ in range(3):
        keys = (keys ^ (keys >> np.uint64(31))) * GOLDEN
    return keys


def _counts(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    ordered = np.sort(keys)
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted)


def _shared(mine: np.ndarray, theirs: np.ndarray) -> int:
    """The most episodes that can be paired off with an equal one."""
    kinds, counts = np.unique(mine[mine != 0], return_counts=True)
    return int(np.minimum(counts, _counts(theirs, kinds)).sum())


def _paired(mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """A mask of `theirs`, with the first so many of each kind as `mine` has."""
    order = np.argsort(theirs, kind="stable")
    copies_before = np.empty(len(theirs), np.int64)
    copies_before[order] = np.arange(len(theirs)) - np.searchsorted(theirs[order], theirs[order])
    return copies_before < _counts(mine, theirs)


def _are_distinct(keys: np.ndarray) -> bool:
    return len(np.unique(keys)) >= (1 - MOST_TWINS) * len(keys)


def _is_copy(used: np.ndarray, logged: np.ndarray, given: np.ndarray) -> bool:
    """Whether the `given` episodes hold more of the `used` ones than chance explains."""
    return bool(_shared(used, given)) and (
        _is_excerpt(logged, given)
        or _are_too_alike(used, given)
        or (_shared(logged, given) == len(logged) and _are_too_alike(logged, given))
    )


def _is_excerpt(mine: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether one log holds the other in order, and that is too long a run to be chance."""
    short, long = sorted((mine, theirs), key=len)
    if short.tobytes() not in long.tobytes():
        return False
    surprise = -np.log(_counts(long, short) / len(long)).sum()
    # Sorted logs have long runs of equal episodes, which show nothing.
    changes = np.count_nonzero(np.diff(short)) / len(short)
    return bool(surprise * changes > math.log(len(long) / COINCIDENCE))


def _are_too_alike(mine: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether they share more episodes than two independent logs of one world would.

    In independent logs, each of a kind's n episodes is `mine` with one chance, so the kind's
    overlap min(k, n − k) has a binomial k. Chernoff's bound then limits the chance of the total.
    """
    shared, sizes = _shared(mine, theirs), np.unique(np.append(mine, theirs), return_counts=True)[1]
    has_no_twins = all(len(np.unique(each)) == len(each) for each in (mine, theirs))
    if has_no_twins and 2 * shared >= min(len(mine), len(theirs)):
        return True
    total = len(mine) + len(theirs)
    share, slopes = len(mine) / total, np.geomspace(1e-3, 30, 40)[:, None]
    # The sum of the k is fixed, so adding or subtracting it leaves the event as it is. One of the
    # three gives the tightest bound, by which of the logs holds the other.
    tilts = np.array([[0], [1], [-1]])
    log_bounds = -slopes * (shared + tilts.T * len(mine))
    for n, kinds in zip(*np.unique(sizes, return_counts=True), strict=True):
        k = np.arange(n + 1)
        log_chances = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        log_chances += k * math.log(share) + (n - k) * math.log1p(-share)
        gains = np.minimum(k, n - k) + tilts * k
        by_slope = [logsumexp(log_chances + slope * gains, axis=1) for slope in slopes[:, 0]]
        log_bounds += kinds * np.array(by_slope)
    # That the sum is fixed also divides the bound by the binomials' chance of that sum.
    fixed_sum = math.log1p(2 * math.pi * share * (1 - share) * total) / 2
    return bool(log_bounds.min() + fixed_sum < math.log(COINCIDENCE))
