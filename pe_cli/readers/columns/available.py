"""The parts of an observation that say which actions were possible."""

import numpy as np

from pe_cli.data.availability import flag_values
from pe_cli.readers.columns.dense import Matrix, SideBySide


class Available:
    def __init__(self, states: SideBySide, parts: tuple[str, ...]) -> None:
        places = states.places()
        self.columns = tuple(np.r_[tuple(places[part] for part in parts)].tolist())
        own = (states.parts[part] for part in parts)
        self.parts = [Matrix(each.array, each.rows_last, takes_text=True) for each in own]

    def read(self, start: int, stop: int, needed: np.ndarray) -> np.ndarray:
        blocks = []
        for part in self.parts:
            values = flag_values(part.stored(start, stop), part.array.labels)
            remedy = "Whether an action was available is 0 or 1, or yes or no: fill it in."
            blocks.append(part.cleaned(values, np.isin(values, (0, 1)), start, needed, remedy) == 1)
        return np.hstack(blocks)

    def forces(self, start: int, stop: int, needed: np.ndarray) -> np.ndarray:
        """For each row, whether only one action was possible."""
        flags = self.read(start, stop, needed)
        return flags.sum(axis=1) == (flags.shape[1] > 1)
