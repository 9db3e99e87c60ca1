"""Which actions were possible at a step. Its columns are part of the observation."""

from dataclasses import dataclass

import numpy as np

FLAG_WORDS = {"true": 1, "yes": 1, "y": 1, "t": 1, "false": 0, "no": 0, "n": 0, "f": 0}


@dataclass(frozen=True)
class Availability:
    columns: tuple[int, ...]  # their places in a row of observations
    appended: tuple[str, ...] = ()  # the parts that the user's own observation does not have
    # The action that each column is for. A lone column is a flag, whose 0 forces this action.
    # They are written as `ActionSet.names` has them, and are unknown if no actions were read.
    actions: tuple[str, ...] = ()

    @property
    def is_flag(self) -> bool:
        return len(self.columns) == 1


def flag_values(values: np.ndarray, labels: tuple[str, ...]) -> np.ndarray:
    """Ids of words such as yes and no, as 1 and 0. Any other word is NaN."""
    if not labels:
        return values
    meanings = [FLAG_WORDS.get(label.lower(), np.nan) for label in labels]
    places = np.clip(np.nan_to_num(values, nan=-1).round(), -1, len(labels) - 1)
    return np.append(meanings, np.nan)[places.astype(np.int64)]
