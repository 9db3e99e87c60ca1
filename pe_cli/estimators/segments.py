"""Episodes in groups, by a column's value in their first row."""

import numpy as np

from pe_cli.data.schema import Dimension

# A number with up to this many values is a label.
FEW_VALUES = 10
# The rarer labels beyond these are taken together.
MOST_SEGMENTS = 20
MISSING, OTHERS = "(missing)", "(others)"


def segments_of(values: np.ndarray, column: Dimension) -> dict[str, np.ndarray]:
    """A mask of the episodes for each label, or for each quartile of a number."""
    is_missing = np.isnan(values)
    levels, counts = np.unique(values[~is_missing], return_counts=True)
    if column.labels or len(levels) <= FEW_VALUES:
        common = np.sort(levels[np.argsort(-counts, kind="stable")[:MOST_SEGMENTS]])
        names = [column.labels[int(each)] for each in common] if column.labels else _texts(common)
        groups = {name: values == level for name, level in zip(names, common, strict=True)}
        rest = {OTHERS: ~is_missing & ~np.isin(values, common)}
    else:
        cuts = np.unique(np.quantile(values[~is_missing], [0.25, 0.5, 0.75], method="lower"))
        places = np.where(is_missing, -1, np.searchsorted(cuts, values))
        masks = [places == place for place in np.unique(places[~is_missing])]
        ends = _texts(
            np.array([(values[each].min(), values[each].max()) for each in masks]).ravel()
        )
        spans = (
            low if low == high else f"{low} to {high}"
            for low, high in zip(ends[::2], ends[1::2], strict=True)
        )
        groups, rest = dict(zip(spans, masks, strict=True)), {}
    for name, mask in (rest | {MISSING: is_missing}).items():
        while name in groups:  # the user's own label stays the user's
            name = f"({name})"
        groups |= {name: mask} if mask.any() else {}
    return groups


def _texts(numbers: np.ndarray) -> list[str]:
    """With as few digits as tell them apart."""
    for digits in range(4, 18):
        texts = [
            f"{each:.0f}" if abs(each) < 1e15 and not each % 1 else f"{each:.{digits}g}"
            for each in numbers
        ]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts
