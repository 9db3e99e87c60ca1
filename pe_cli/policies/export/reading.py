"""A graph that `pe export` wrote. Its metadata says how to read any logs by name."""

import base64
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.schema import Dimension, Schema, Space
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.network import Network
from pe_cli.policies.training import SummarisedTraining
from pe_cli.system.errors import InputError

OWN_KEY = "pe"
MEMORY_IN, MEMORY_OUT = "memory_in", "memory_out"


def input_parts(space: Space) -> dict[str, slice]:
    """The graph's inputs, and where each lies in a row."""
    if not space.vocabulary:
        return {"observations": slice(0, space.logged_width)}
    return {name or "observations": place for name, place in space.places.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class Exported(LearnedPolicy):
    session: Any
    width: int

    @cached_property
    def has_memory(self) -> bool:  # type: ignore[override]
        return MEMORY_OUT in (each.name for each in self.session.get_outputs())

    @property
    def reads_observations(self) -> bool:
        return bool(self.schema.observations)

    @cached_property
    def space(self) -> Space:
        features = [Dimension("features")] * self.width
        return self.schema.observations or Space({"": (self.width,)}, features)

    def outputs(self, states: np.ndarray) -> np.ndarray:
        return self.step(states, None)[0]

    def step(self, states: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        logged, feeds = self.space.gaps.as_logged(states), {}
        for name, place in input_parts(self.space).items():
            own, labels = logged[:, place], self.space.dimensions[place.start].labels
            # The id −1, of a label that it never saw, becomes a text that is none of them.
            words = np.array([*labels, "".join(labels[-1:]) + "\0"], object)
            feeds[name] = words[own.astype(int)] if labels else own.astype(np.float32)
        wanted = [self.session.get_outputs()[0].name]
        if self.has_memory:
            shape = len(states), self.session.get_inputs()[-1].shape[1]
            feeds[MEMORY_IN] = np.zeros(shape, np.float32) if memory is None else memory
            wanted.append(MEMORY_OUT)
        outputs, *after = self.session.run(wanted, feeds)
        return outputs.astype(float), next(iter(after), None)


def as_exported(network: Network, content: bytes | None = None) -> Exported | None:
    """None for another tool's graph. `content` is a graph within its file."""
    session = network.loaded(content) if content else network.session
    if not (text := session.get_modelmeta().custom_metadata_map.get(OWN_KEY)):
        return None
    try:
        own = json.loads(text)
        actions, training, stand_in = own["actions"], own["training"], own["stand_in"]
        values = None if actions["values"] is None else np.array(actions["values"], float)
        bounds = np.array(actions["low"]), np.array(actions["high"])
        return Exported(
            actions=ActionSet(values, tuple(actions["labels"]), *bounds),
            schema=Schema.from_record(own["schema"]),
            training=training and SummarisedTraining.from_record(training),
            stand_in=stand_in and as_exported(network, base64.b64decode(stand_in)),
            session=session,
            width=own["width"],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{network.path} has damaged metadata ({error}). Export it again."
        ) from None
