"""What one pass over the rows finds out."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.part import Part
from pe_cli.data.roster import EPISODE_FIELDS
from pe_cli.data.transitions import Transitions

# More different whole numbers than this could be ids or amounts, so the user must say which.
MOST_ACTIONS = 1024
MOST_ACTION_IDS = 1 << 16


@dataclass
class Spread:
    """The range and first two moments of some numbers."""

    low: float = np.inf
    high: float = -np.inf
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        if not values.size:
            return cls()
        return cls(*map(float, (values.min(), values.max(), values.sum(), values @ values)))

    def __add__(self, other: "Spread") -> "Spread":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Spread(low, high, self.total + other.total, self.squares + other.squares)


@dataclass
class Columns:
    """What each column of the states holds."""

    low: np.ndarray  # over all states
    high: np.ndarray
    seen: np.ndarray  # some row's own state is non-zero there
    starts: np.ndarray  # the sum of the start states

    @classmethod
    def empty(cls, width: int) -> "Columns":
        low, high = np.full(width, np.inf), np.full(width, -np.inf)
        return cls(low, high, np.zeros(width, bool), np.zeros(width))

    @property
    def scales(self) -> np.ndarray:
        """Each column's largest magnitude."""
        return np.maximum(np.maximum(self.high, -self.low), 0)

    def add_chunk(self, chunk: Transitions) -> None:
        states = chunk.states
        states.widen_ranges(self.low, self.high)
        states[: chunk.n].mark_used(self.seen)
        starts = states[np.flatnonzero(chunk.starts)]
        if starts.is_dense:
            self.starts += starts.algebra().sum(axis=0)
        else:
            entries = starts.csr()
            np.add.at(self.starts, entries.indices, entries.data)

    def add(self, other: "Columns") -> None:
        self.low, self.high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        self.seen, self.starts = self.seen | other.seen, self.starts + other.starts


@dataclass
class Survey:
    """Surveys of files add up. They may share one `columns`, which then needs no adding."""

    columns: Columns
    counts: Counter[str] = field(default_factory=Counter)
    rewards: Spread = field(default_factory=Spread)
    last_rewards: Spread = field(default_factory=Spread)  # of the terminal rows
    other_rewards: Spread = field(default_factory=Spread)
    ratios: Spread = field(default_factory=Spread)
    actions: Spread = field(default_factory=Spread)
    behavior: Spread = field(default_factory=Spread)  # of probabilities
    forms: set[tuple[type[FeatureMatrix], int]] = field(default_factory=set)  # with k, if fixed
    widest_row: int = 0
    longest_episode: int = 0
    integral: bool = True  # every dense entry is a whole number
    integral_actions: bool = True
    action_values: set[float] = field(default_factory=set)  # until they prove not to be few ids
    checksum: str = ""
    action_checksum: str = ""
    _open_episode: int = 0  # its rows so far

    @property
    def form(self) -> type[FeatureMatrix]:
        """Of the states, once they are known to have only one."""
        ((form, _),) = self.forms
        return form

    @property
    def truncated(self) -> int:
        return self.counts["episodes"] - self.counts["terminated"]

    @property
    def off_policy(self) -> bool:
        return not self.ratios.low == self.ratios.high == 1

    @property
    def size(self) -> int:
        """The bytes that the rows take in memory."""
        entry, counts = max(form.entry_bytes for form, _ in self.forms), self.counts
        row = 22 if self.off_policy else 14
        return entry * counts["entries"] + row * counts["rows"] + 8 * counts["action_entries"]

    def add_chunk(self, chunk: Transitions, with_checksum: bool) -> None:
        states, n, ends = chunk.states, chunk.n, np.flatnonzero(chunk.ends)
        self.counts.update(
            rows=n,
            states=len(states),
            entries=states.entries,
            episodes=len(ends),
            starts=int(np.count_nonzero(chunk.starts)),
            terminated=int(np.count_nonzero(chunk.terminals)),
        )
        lengths = np.diff(ends, prepend=-1 - self._open_episode, append=n - 1)
        self.longest_episode = max(self.longest_episode, int(lengths.max()))
        self._open_episode = int(lengths[-1])
        self.columns.add_chunk(chunk)
        seen = slice(None) if chunk.censored is None else ~chunk.censored
        rewards, terminals = chunk.rewards[seen], chunk.terminals[seen]
        self.rewards += Spread.of(rewards)
        self.last_rewards += Spread.of(rewards[terminals])
        self.other_rewards += Spread.of(rewards[~terminals])
        described = [getattr(chunk, name) for name in EPISODE_FIELDS]
        self.counts["censored"] += n - len(rewards)
        self.counts["described_rows"] += n * any(each is not None for each in described)
        self.ratios += Spread(1, 1, n, n) if chunk.ratios is None else Spread.of(chunk.ratios)
        self.forms.add((type(states), states.widest_row if states.is_binary else 0))
        self.widest_row = max(self.widest_row, states.widest_row)
        if states.is_dense:
            self.integral = self.integral and _is_whole(states.algebra())
        if chunk.actions is not None:
            self.counts["action_entries"] += chunk.actions.size
            self.actions += Spread.of(chunk.actions.ravel())
            self.integral_actions = self.integral_actions and _is_whole(chunk.actions)
            self._add_action_values(
                set(np.unique(chunk.actions).tolist()) if self.integral_actions else set()
            )
        if chunk.choices is not None:
            self.counts["action_entries"] += chunk.choices.size
        if chunk.behavior is not None:
            self.counts["rows_with_behavior"] += n
            self.behavior += Spread.of(np.exp(chunk.behavior))
        if with_checksum:  # checkpoints hold it, so what goes into it must never change
            rows = chunk.successors, chunk.rewards, chunk.terminals, chunk.ends
            optional = chunk.ratios, chunk.midway, chunk.censored, chunk.metrics, *described
            self.checksum = _hash(self.checksum, *states.buffers, *rows, *optional)
            self.action_checksum = _hash(self.action_checksum, chunk.actions, chunk.choices)

    def add(self, other: "Survey") -> None:
        if other.columns is not self.columns:
            self.columns.add(other.columns)
        self.counts.update(other.counts)
        self.rewards += other.rewards
        self.last_rewards += other.last_rewards
        self.other_rewards += other.other_rewards
        self.ratios += other.ratios
        self.actions += other.actions
        self.behavior += other.behavior
        self.forms |= other.forms
        self.widest_row = max(self.widest_row, other.widest_row)
        self.longest_episode = max(self.longest_episode, other.longest_episode)
        self.integral &= other.integral
        self.integral_actions &= other.integral_actions
        self._add_action_values(other.action_values)
        self.checksum = _hash(self.checksum + other.checksum)
        self.action_checksum = _hash(self.action_checksum + other.action_checksum)

    def _add_action_values(self, values: set[float]) -> None:
        if not self.integral_actions:
            self.action_values.clear()
        elif len(self.action_values) <= MOST_ACTION_IDS:
            self.action_values |= values


def survey_part(
    part: Part, width: int, columns: Columns | None = None, room: int = 0
) -> tuple[Survey, list[Transitions]]:
    """Read, and so validate, all of a part. Its chunks come back if they fit in `room` bytes."""
    survey = Survey(columns or Columns.empty(width))
    survey.counts["files"] = 1
    held: list[Transitions] = []
    for chunk in part.chunks(survey.counts):
        survey.add_chunk(chunk, with_checksum=not part.is_derived and part.episodes is None)
        held = [*held, chunk] if survey.size <= room else []
    return survey, held


def _is_whole(values: np.ndarray) -> bool:
    return all((rows == np.floor(rows)).all() for rows in (values[:64], values))


def _hash(before: str, *arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256(before.encode())
    for array in arrays:
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()
