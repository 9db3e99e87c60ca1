"""What one pass over the rows finds out. Surveys of chunks and of files add up."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from pe_cli.data.matrices import KHot, form_name, scipy_form, stored_entries
from pe_cli.data.part import Part
from pe_cli.data.transitions import Transitions


@dataclass
class Spread:
    """The range and first two moments of some numbers."""

    low: float = np.inf
    high: float = -np.inf
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        return cls(*map(float, (values.min(), values.max(), values.sum(), values @ values)))

    def __add__(self, other: "Spread") -> "Spread":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Spread(low, high, self.total + other.total, self.squares + other.squares)


@dataclass
class Survey:
    low: np.ndarray  # by column, over all states
    high: np.ndarray
    seen: np.ndarray  # by column: some row's own state is non-zero there
    starts: np.ndarray  # the sum of the episodes' first states
    # Of dense states, Σx and Σx² by column: over the rows, then over next states at timeouts.
    powers: np.ndarray | float = 0.0
    counts: Counter[str] = field(default_factory=Counter)
    rewards: Spread = field(default_factory=Spread)
    ratios: Spread = field(default_factory=Spread)
    forms: set[tuple[str, int]] = field(default_factory=set)  # with k, where it is fixed
    integral: bool = True  # every dense entry is a whole number
    checksum: str = ""

    @classmethod
    def empty(cls, width: int) -> "Survey":
        low, high = np.full(width, np.inf), np.full(width, -np.inf)
        return cls(low, high, np.zeros(width, bool), np.zeros(width))

    @property
    def scales(self) -> np.ndarray:
        """Each column's largest magnitude."""
        return np.maximum(np.maximum(self.high, -self.low), 0)

    @property
    def form(self) -> str:
        """Of the states, once they are known to have only one."""
        ((form, _),) = self.forms
        return form

    @property
    def truncated(self) -> int:
        return self.counts["episodes"] - self.counts["terminated"]

    @property
    def spreading(self) -> float:
        """How fast, per step, the worst dense column spreads outwards until it is cut off."""
        n = self.counts["rows"]
        (total, squares), (cut_total, cut_squares) = np.asarray(self.powers)
        mean = total / n
        variance = squares / n - mean**2
        excess = cut_squares - 2 * mean * cut_total + self.truncated * (mean**2 - variance)
        varies = variance > 1e-12 * mean**2
        return float((excess[varies] / variance[varies]).max(initial=0)) / (2 * n)

    @property
    def off_policy(self) -> bool:
        return not self.ratios.low == self.ratios.high == 1

    @property
    def size(self) -> int:
        """The bytes that the rows take in memory."""
        entry = max({"k-hot": 4, "dense": 8, "csr": 12}[form] for form, _ in self.forms)
        return (
            entry * self.counts["entries"] + (22 if self.off_policy else 14) * self.counts["rows"]
        )

    def add_chunk(self, chunk: Transitions) -> None:
        states, n = chunk.states, chunk.n
        self.counts.update(
            rows=n,
            states=states.shape[0],
            entries=stored_entries(states),
            episodes=int(chunk.ends.sum()),
            terminated=int(chunk.terminals.sum()),
        )
        self.starts += scipy_form(states[np.flatnonzero(chunk.starts)]).sum(axis=0)
        self.rewards += Spread.of(chunk.rewards)
        self.ratios += Spread(1, 1, n, n) if chunk.ratios is None else Spread.of(chunk.ratios)
        self.forms.add(
            (form_name(states), states.indices.shape[1] if isinstance(states, KHot) else 0)
        )
        if isinstance(states, KHot):
            self.seen[states.indices[:n]] = True
            self.high[self.seen] = self.high[states.indices[n:]] = 1
            arrays = [states.indices]
        elif isinstance(states, np.ndarray):
            np.minimum(self.low, states.min(axis=0), out=self.low)
            np.maximum(self.high, states.max(axis=0), out=self.high)
            if not self.seen.all():
                self.seen |= states[:n].any(axis=0)
            self.integral = self.integral and bool((states == np.floor(states)).all())
            cut_off = states[chunk.successors[chunk.ends & ~chunk.terminals]]
            self.powers += np.array(
                [(x.sum(axis=0), np.einsum("ij,ij->j", x, x)) for x in (states[:n], cut_off)]
            )
            arrays = [states]
        else:
            np.minimum.at(self.low, states.indices, states.data)
            np.maximum.at(self.high, states.indices, states.data)
            self.seen[states.indices[: states.indptr[n]]] = True
            arrays = [states.data, states.indices, states.indptr]
        arrays += [chunk.successors, chunk.rewards, chunk.terminals, chunk.ends]
        self._hash(*arrays, b"" if chunk.ratios is None else chunk.ratios)

    def add(self, other: "Survey") -> None:
        self.low, self.high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        self.seen, self.starts = self.seen | other.seen, self.starts + other.starts
        self.powers = self.powers + other.powers
        self.counts.update(other.counts)
        self.rewards += other.rewards
        self.ratios += other.ratios
        self.forms |= other.forms
        self.integral &= other.integral
        self._hash(other.checksum.encode())

    def _hash(self, *buffers: np.ndarray | bytes) -> None:
        digest = hashlib.sha256(self.checksum.encode())
        for buffer in buffers:
            digest.update(buffer if isinstance(buffer, bytes) else buffer.data)
        self.checksum = digest.hexdigest()


def survey_part(part: Part, width: int, room: int = 0) -> tuple[Survey, list[Transitions]]:
    """Read, and so validate, all of a file. Its chunks come back if they fit in `room` bytes."""
    survey = Survey.empty(width)
    survey.counts["files"] = 1
    held: list[Transitions] = []
    for chunk in part.chunks(survey.counts):
        survey.add_chunk(chunk)
        held = [*held, chunk] if survey.size <= room else []
    return survey, held
