"""A policy's answer with a column for each part of a joint action, as that action's labels."""

import numpy as np

from pe_cli.data.joint import joint_labels
from pe_cli.data.schema import Space, matching
from pe_cli.policies.frames import Columns
from pe_cli.system.errors import InputError, listed


def as_joint(given: Columns | np.ndarray, space: Space | None, who: str) -> Columns | np.ndarray:
    """Any other answer comes back as it is."""
    if not (space and (columns := space.columns)):
        return given
    if isinstance(given, dict):
        found = [[matching(name, given) for name in own] for own in (columns.names, columns.parts)]
        if not any(map(any, found)):
            return given
        if not (sources := next(filter(all, found), None)):
            raise InputError(
                f"{who} has the columns {listed(given)}, but the logs' actions are "
                f"{listed(columns.names)}. Give each of those."
            )
        blocks = (given[name] for name in filter(None, sources))
        cells = [cell for block in blocks for cell in block.reshape(len(block), -1).T]
    else:
        cells = list(given.reshape(len(given), -1).T) if given.ndim > 1 else []
        moved = [columns.places[name].start for name in columns.file_order or ()]
        if len(cells) == len(moved) and not np.array_equal(cells, [cells[at] for at in moved]):
            raise columns.order_error(f"{who} gives its actions by position", "key='actions=")
    if len(cells) != len(columns.names):
        return given
    if not any(each.dtype.kind == "f" and np.nan_to_num(each % 1).any() for each in cells):
        return joint_labels(space, cells)
    if all(set(each) == {0, 1} and each.count(1) == 1 for each in space.combinations):  # one-hot
        return dict(zip(joint_labels(space, list(np.eye(len(cells)))).tolist(), cells, strict=True))
    raise InputError(
        f"{who} gave fractions, but the logs' actions are whole numbers. If they are amounts, such "
        "as doses, pass `action_type='continuous'`."
    )
