"""Columns that an analysis adds to the steps: weights, clusters, metrics and segments."""

import hashlib
import re
from collections.abc import Sequence

import numpy as np

from pe_cli.data.schema import Dimension
from pe_cli.readers.columns.dense import Column, Matrix, Rewards, Vector, require_rows
from pe_cli.readers.containers.cells import text_of, written_times
from pe_cli.readers.containers.nodes import Node, natural
from pe_cli.readers.formats.layout import Layout
from pe_cli.readers.formats.names import INDEXED
from pe_cli.readers.formats.roles import parts_of
from pe_cli.system.errors import InputError

TRUTH = ("False", "True")


class Weights(Vector):
    noun = "sampling weight"

    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        values = super().read(start, stop, needed)
        remedy = "A sampling weight cannot be negative: correct it, or pass `key='weights=none'`."
        return self.cleaned(values, values >= 0, start, needed, remedy)


class Clusters(Vector):
    """A cluster's number is a hash of its label, so that files agree without meeting."""

    noun = "cluster"

    def __init__(self, node: Node) -> None:
        super().__init__(node, takes_text=True)

    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        values, labels = self.stored(start, stop), self.array.labels
        remedy = "Every episode needs a cluster. Give one that stands alone a label of its own."
        values = self.cleaned(values, ~np.isnan(values), start, needed, remedy)
        distinct, places = np.unique(values, return_inverse=True)
        texts = (labels[int(each)] if labels else text_of(each) for each in distinct.tolist())
        hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
        return np.frombuffer(b"".join(hashes), "<i8")[places]


class Segments(Matrix):
    """One number or label a row, or NaN. A name such as observations[2] picks one of several."""

    def __init__(self, name: str, node: Node, labels: Sequence[str] | None) -> None:
        """`labels` are those of all the files, once they are known."""
        super().__init__(node, rows_last=False, takes_text=True)
        if self.rows == 1 < self.width:  # a row vector, as MATLAB stores it
            super().__init__(node, rows_last=True, takes_text=True)
        picked = re.fullmatch(INDEXED, name) if self.width > 1 else None
        self.column = int(picked[2]) if picked else 0
        if self.width > 1 and not (picked and self.column < self.width):
            raise InputError(
                f"{self.label} has {self.width} numbers a row. Name one, counting from 0, as in "
                f"`by='{picked[1] if picked else name}[0]'`."
            )
        self.words: dict[float, str] = {}  # for numbers that stand for truth values or for dates
        if self.array.dtype == bool or (labels == TRUTH and not self.array.labels):
            self.words = dict(enumerate(TRUTH))
        elif self.array.tick:
            ticks = np.unique(self.stored(0, self.rows))
            ticks = ticks[~np.isnan(ticks)]
            self.words = dict(
                zip(ticks.tolist(), written_times(ticks, self.array.tick), strict=True)
            )
        own = {*self.array.labels, *self.words.values()}
        labels = tuple(labels or sorted(own, key=natural))
        self.dimension = Dimension.worded(name, labels) if labels else Dimension(name)
        if labels and not self.words:
            self.require_text(labels)
            self.number_labels(labels)

    def read(self, start: int, stop: int, needed: np.ndarray | None = None) -> np.ndarray:
        self.may_have_gaps = np.ones(self.width, bool)
        values = super().read(start, stop, needed)[:, self.column]
        if not self.words:
            return values
        places = {label: place for place, label in enumerate(self.dimension.labels)}
        numbers = {float(number): places.get(word, np.nan) for number, word in self.words.items()}
        distinct, picks = np.unique(values, return_inverse=True)
        return np.array([numbers.get(each, np.nan) for each in distinct.tolist()], float)[picks]


class Annotations:
    def __init__(
        self, layout: Layout, leader: Column, vocabulary: dict[str, tuple[str, ...]]
    ) -> None:
        kinds = {"weights": ("weights", Weights), "clusters": ("cluster", Clusters)}
        # These are the same on all of an episode's rows. They go by their field in `Transitions`.
        self.constants: dict[str, Vector] = {
            field: kind(array)
            for field, (role, kind) in kinds.items()
            if (array := layout.array(role))
        }
        self.metrics: dict[str, Vector] = {
            name: Rewards(node) for name, node in parts_of(layout.found, "metrics").items()
        }
        self.segments = [
            Segments(name, node, vocabulary.get(segment_key(name)))
            for name, node in parts_of(layout.found, "segments").items()
        ]
        for column in (*self.constants.values(), *self.metrics.values()):
            require_rows(column, (leader.rows,), leader)
        for segments in self.segments:  # a part of the observation may have a last state too
            require_rows(segments, (leader.rows, leader.rows + 1), leader)


def segment_key(name: str) -> str:
    """In a vocabulary. As a part of the observation, the same column may have other labels."""
    return f"segments of {name}"
