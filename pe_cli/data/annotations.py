"""What the weights, clusters, losses and metrics of a data set come to."""

import numpy as np

from pe_cli.data.episodes import Episodes
from pe_cli.data.survey import Spread
from pe_cli.data.tally import Tally
from pe_cli.data.transitions import Transitions

ROLES = ("weights", "cluster", "censored", "metrics", "segments")


class AnnotationTally(Tally):
    def __init__(self, metrics: int, segments: int) -> None:
        self.weights, self.lost = Spread(), 0  # of the episodes
        self.clusters: set[int] = set()
        self.metrics = [Spread()] * metrics
        self.segments = [Spread()] * segments  # of the episodes' first rows
        self.segment_gaps = np.zeros(segments, np.int64)

    @staticmethod
    def of(episodes: Episodes) -> "AnnotationTally":
        """Data with no such columns is not read again."""
        header = episodes.header
        empty = AnnotationTally(len(header.metrics), len(header.segments))
        if not header.columns.keys() & ROLES:
            return empty
        return episodes.filled(episodes.expect(AnnotationTally, lambda: empty))

    def add(self, chunk: Transitions) -> None:
        firsts = chunk.firsts
        if chunk.weights is not None:
            self.weights += Spread.of(chunk.weights[firsts])
        if chunk.clusters is not None:
            self.clusters.update(chunk.clusters[firsts].tolist())
        if chunk.censored is not None:
            self.lost += int(chunk.censored.sum())
        for place, values in enumerate(() if chunk.metrics is None else chunk.metrics.T):
            self.metrics[place] += Spread.of(values)
        for place, values in enumerate(() if chunk.segments is None else chunk.segments[firsts].T):
            self.segments[place] += Spread.of(values[~np.isnan(values)])
            self.segment_gaps[place] += np.isnan(values).sum()
