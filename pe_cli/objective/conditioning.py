"""Problems that double precision cannot hold. They would give a wrong answer, so they are
refused."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from pe_cli.objective.block import Block
from pe_cli.objective.rows import RowStore
from pe_cli.system.errors import InputError

# C holds squares, so a column that varies by less than this share of its size is lost in it.
LEAST_VARIATION = 3e-5
# A constant that went through float32 varies by up to this share, and by little in all.
ROUNDING_SHARE = 5e-7
ROUNDING_SIZE = 1e-5
MOST_TRACE_GAIN = 1e15


def require_resolvable_columns(rows: RowStore) -> None:
    """Refuse a column like a timestamp, where the others already give its constant part."""
    survey, recipe = rows.episodes.survey, rows.recipe
    spread = (survey.columns.high - survey.columns.low)[recipe.columns]
    is_constant = (spread <= 1e-14 * recipe.scales) | (
        spread <= np.minimum(ROUNDING_SHARE * recipe.scales, ROUNDING_SIZE)
    )
    suspects = np.flatnonzero(~is_constant & (spread < LEAST_VARIATION * recipe.scales))
    if survey.form.is_binary or rows.d == 1 or not len(suspects):
        return
    from scipy.sparse.linalg import lsqr

    sample = rows.sample.over(np.where(recipe.scales > 0, recipe.scales, 1)).csr()
    for suspect in suspects:
        others = sample[:, np.arange(rows.d) != suspect]
        target = np.abs(sample[:, [suspect]].toarray().ravel()).round()
        if target.any() and lsqr(others, target, iter_lim=500)[3] < 1e-3 * np.linalg.norm(target):
            column, space = recipe.columns[suspect], rows.episodes.header.observations
            name = f" ({space.names[column]})" if space and column < len(space.names) else ""
            raise InputError(
                f"{rows.episodes.name}: feature column {column}{name} varies by only "
                f"{spread[suspect]:.3g} around {recipe.scales[suspect]:.9g}, which is too little "
                "to tell it from the other features. Subtract its mean, or leave it out."
            )


def require_bounded_traces(rows: RowStore, blocks: Callable[[], Iterable[Block]]) -> None:
    recipe = rows.recipe
    if recipe.gamma * recipe.lam * rows.episodes.survey.ratios.high <= 1:
        return
    carried = 0.0
    for block in blocks():
        onward = recipe.gamma * recipe.lam * block.ratios * ~block.data.ends
        logs = carried + np.cumsum(np.log(np.maximum(onward, 1e-100)))
        gains = logs - np.minimum.accumulate(np.minimum(logs, 0))
        if gains.max() > math.log(MOST_TRACE_GAIN):
            safe = 1 / (recipe.gamma * rows.episodes.survey.ratios.high)
            raise InputError(
                f"{rows.episodes.name}: the ratios multiply the traces past {MOST_TRACE_GAIN:g}, "
                f"which overflows their precision. Lower `lam`: up to {safe:.2g}, they never grow."
            )
        carried = gains[-1]
