"""For a table: where the logs never show what a policy does, the logged actions stand in."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from pe_cli.data.actions import ActionSet
from pe_cli.data.episodes import Episodes
from pe_cli.data.transitions import Transitions
from pe_cli.features.base import FeatureMap


def with_fallback(episodes: Episodes, table: FeatureMap, actions: ActionSet | None) -> Episodes:
    """Otherwise the least-norm solution would value all of that at zero."""
    if not actions and not episodes.survey.off_policy:
        return episodes
    totals = 0
    for chunk in episodes.chunks():
        weights = np.ones(chunk.n) if chunk.ratios is None else chunk.ratios
        terms = actions.as_choices(np.asarray(chunk.actions)) if actions else weights[:, None]
        totals = totals + table(chunk.states[: chunk.n].algebra()).csr().T @ sparse.csr_array(terms)
    return episodes.encoded(partial(_mend, table, sparse.csr_array(totals)), episodes.header)


def _mend(table: FeatureMap, totals: sparse.csr_array, chunk: Transitions) -> Iterator[Transitions]:
    logged = (table(chunk.states.algebra()).csr() @ totals).toarray()
    if chunk.choices is None:
        yield replace(
            chunk,
            ratios=None
            if chunk.ratios is None
            else np.where(logged[: chunk.n, 0] > 0, chunk.ratios, 1),
        )
        return
    shown = chunk.choices * (logged > 0)
    rest = (1 - shown.sum(axis=1)) / np.maximum(logged.sum(axis=1), 1)
    yield replace(
        chunk,
        choices=shown
        + (rest * (rest > 1e-12 / np.maximum(logged.sum(axis=1), 1)))[:, None] * logged,
    )
