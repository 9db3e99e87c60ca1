"""All the logged rows, a few whole episodes at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pe_cli.models.sample import Sample

BATCH_ROWS = 50_000
BATCH_ENTRIES = 1 << 24


class Batch(NamedTuple):
    sample: Sample
    labels: np.ndarray  # each row's independent unit, as the roster numbers them
    folds: np.ndarray  # for each row, a fold whose models did not learn from it


def batches(learned_from: Sample) -> Iterator[Batch]:
    """A few long episodes are cut into blocks only in the sample, so there it stands for all."""
    source = learned_from.source
    if not learned_from.has_enough_episodes:
        yield Batch(learned_from, learned_from.unit_labels[learned_from.units], learned_from.homes)
        return
    homes = learned_from.homes_of(source.roster)
    for sample in Sample.in_batches(source, batch_rows(source.header.width), learned_from.seed):
        numbers = sample.episodes[sample.row_episodes]
        yield Batch(sample, source.roster.units[numbers], homes[numbers])


def batch_rows(width: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_ENTRIES // width))
