"""All the logged rows, a few whole episodes at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pe_cli.data.whole import whole_episodes
from pe_cli.models.sample import Sample

BATCH_ROWS = 50_000
BATCH_ENTRIES = 1 << 24


class Batch(NamedTuple):
    sample: Sample
    labels: np.ndarray  # each row's independent unit, as the roster numbers them
    folds: np.ndarray  # for each row, a fold whose models did not learn from it


def batches(learned_from: Sample) -> Iterator[Batch]:
    """A few long episodes are cut into blocks only in the sample, so there it stands for all."""
    source, first = learned_from.source, 0
    if not learned_from.has_enough_episodes:
        yield Batch(learned_from, learned_from.unit_labels[learned_from.units], learned_from.homes)
        return
    homes = learned_from.homes_of(source.roster)
    for data in whole_episodes(source.chunks(), batch_rows(source.header.width)):
        numbers = first + np.cumsum(data.firsts) - 1
        sample = Sample(source, data, np.arange(first, numbers[-1] + 1), learned_from.seed)
        yield Batch(sample, source.roster.units[numbers], homes[numbers])
        first = numbers[-1] + 1


def batch_rows(width: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_ENTRIES // width))
