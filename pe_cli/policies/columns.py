"""A policy whose choices are stored beside the logs, row for row."""

from pathlib import Path

import numpy as np

from pe_cli.data.policy import Policy
from pe_cli.data.transitions import Transitions
from pe_cli.policies.answers import Answers
from pe_cli.readers.containers.files import open_container
from pe_cli.readers.containers.nodes import Array
from pe_cli.readers.options import Key
from pe_cli.system.errors import InputError


class Stored(Policy):
    """Its choices were read with the rows, at each state and then at each next state."""

    can_act = False

    def __init__(self, name: str, here: slice, there: slice, answers: Answers) -> None:
        if here.stop - here.start != there.stop - there.start:
            raise InputError(
                f"The policy {name} has two datasets of different widths. Store both alike."
            )
        self.name, self.here, self.there, self.answers = name, here, there, answers

    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        raise InputError(
            f"The policy {self.name} is stored row for row, so it cannot act on new states."
        )

    def in_chunk(self, chunk: Transitions, rng: np.random.Generator) -> np.ndarray:
        extras, apart = np.asarray(chunk.extras), chunk.successors >= chunk.n
        following = extras[apart, self.there][np.argsort(chunk.successors[apart])]
        stored = np.concatenate([extras[:, self.here], following])
        return self.answers.kept_in(chunk, self.answers.choices(stored, len(stored)))


def stored_keys(name: str, path: Path, group: str) -> dict[str, Key]:
    """Where the policy's two datasets are, for the readers to carry along."""
    with open_container(path) as root:
        for kind in ("probs", "actions"):
            paths = [f"{group.strip('/')}/{each}".lstrip("/") for each in (kind, f"next_{kind}")]
            if all(nodes := list(map(root.find, paths))):
                if any(isinstance(node, Array) and node.dtype.kind in "OSU" for node in nodes):
                    raise InputError(
                        f"{path}: a policy that is stored row for row cannot hold words. Give a "
                        "function or a table, or number the actions in it and in the logs."
                    )
                return {f"{name}: {each}": Key(f"/{each}", path.absolute()) for each in paths}
        raise InputError(
            f"{path} has no group '{group}' with actions and next_actions, or probs and "
            f"next_probs. {root.listing()}"
        )
