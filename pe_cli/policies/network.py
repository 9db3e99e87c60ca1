"""A policy that is an ONNX graph: feeding it observations, and running it."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pe_cli.data.schema import matching
from pe_cli.policies.headings import STATE_NAMES
from pe_cli.policies.recurrence import memory_pairs
from pe_cli.system.errors import InputError, listed, missing_extra

RANDOM_OPERATORS = re.compile(rb"RandomNormal|RandomUniform|Multinomial|Bernoulli")
# Inputs that RLlib and others add to every graph, whether or not it has a memory.
EXTRA_INPUT = re.compile(
    r"state_in(s|_\d+)?$|seq_lens|is_training|episode_start|prev_(action|reward)", re.I
)
NUMBERED_INPUT = re.compile(r"(input|in|arg|args|x|obs|observation|onnx::\w+?)[._:]?\d*", re.I)
DTYPES = {"float": "float32", "double": "float64"}


@dataclass
class Memory:
    """Of one set of episodes."""

    session: Any
    states: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)  # by each batch's start


@dataclass
class Network:
    path: Path
    output: str | None = None  # the first, unless one is named

    @cached_property
    def samples(self) -> bool:
        return bool(RANDOM_OPERATORS.search(self.path.read_bytes()))

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """What the columns of a classifier's scores stand for, as its graph lists them."""
        if b"ai.onnx.ml" not in self.path.read_bytes():
            return ()
        try:
            import onnx
        except ImportError:
            raise missing_extra(f"The policy {self.path}", "onnx", "onnx") from None
        graph = onnx.load(self.path).graph
        constants = {each.name: each for each in graph.initializer}
        for node in reversed(graph.node):  # an ensemble's own come after its members'
            lists = [each for each in node.attribute if each.name.startswith("classlabels_")]
            found = [label for each in lists for label in (*each.ints, *each.strings)]
            if node.op_type == "ArrayFeatureExtractor" and node.input[0] in constants:
                found = onnx.numpy_helper.to_array(constants[node.input[0]]).ravel().tolist()
            if found:
                return tuple(e.decode() if isinstance(e, bytes) else str(e) for e in found)
        return ()

    @cached_property
    def session(self) -> Any:
        return self._session(0)

    @property
    def outputs(self) -> list[str]:
        return [each.name for each in self.session.get_outputs()]

    @property
    def output_name(self) -> str:
        if self.output and self.output not in self.outputs:
            raise InputError(
                f"{self.path} has no output '{self.output}'. It has: {listed(self.outputs)}."
            )
        return self.output or self.outputs[0]

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "output": self.output}

    def run(
        self,
        parts: dict[str, np.ndarray],
        rng: np.random.Generator,
        fillers: dict[str, float] | None = None,
        memory: Memory | None = None,
    ) -> Any:
        """An array, or a list of dictionaries. Inputs that are no observation get their `fillers`,
        or zeros, or what the `memory` holds. That is then brought up to date."""
        inputs, feeds, pairs = self.session.get_inputs(), self._feeds(parts), self._pairs(parts)
        session, rows = memory.session if memory else self.session, len(next(iter(parts.values())))
        order = np.arange(rows)
        if self.samples and not memory:
            # ONNX Runtime seeds a graph as it loads it. A graph that holds its own seed then draws
            # the same numbers each time, so the rows must not meet them in the same order.
            session, order = self._session(int(rng.integers(1 << 31))), rng.permutation(rows)
        # An export often fixes the batch size, usually at 1.
        size = next(iter(next(each for each in inputs if each.name in feeds).shape), None)
        states = [each for each in inputs if each.name in pairs and len(each.shape) > 1]
        if not isinstance(size, int):
            is_fixed = any(all(isinstance(n, int) for n in each.shape) for each in states)
            size = 1 if is_fixed else rows
        extras = {
            each.name: _filled(each, size, (fillers or {}).get(each.name, 0))
            for each in inputs
            if each.name not in feeds
        }
        results, wanted = [], [self.output_name, *(pairs.values() if memory else ())]
        for start in range(0, rows, size):
            own = order[np.arange(start, start + size) % rows]
            batch = {name: part[own] for name, part in feeds.items()} | extras
            try:
                result, *after = session.run(
                    wanted, batch | (memory.states.get(start, {}) if memory else {})
                )
            except Exception as error:  # its errors share no base class
                raise InputError(f"{self.path} failed on these observations: {error}") from None
            if memory:
                memory.states[start] = dict(zip(pairs, after, strict=True))
            result = np.atleast_1d(result)
            results.append(result[None] if size == 1 < len(result) else result)
        answers = np.concatenate(results)
        return answers[np.argsort(order)] if len(answers) >= rows else answers

    def new_memory(self, rng: np.random.Generator) -> Memory:
        return Memory(self._session(int(rng.integers(1 << 31))) if self.samples else self.session)

    def is_recurrent(self, parts: dict[str, np.ndarray]) -> bool:
        """An input that matters, and that neither the observation nor an output feeds, is refused.
        RLlib gives every graph an input for a state, which may be a dummy."""
        rng, pairs = np.random.default_rng, self._pairs(parts)
        extras = [each.name for each in self.session.get_inputs() if _is_extra(each, parts)]
        usual = self.run(parts, rng(0))
        live = [e for e in extras if not np.array_equal(usual, self.run(parts, rng(0), {e: 1}))]
        if unfed := [each for each in live if each not in pairs]:
            raise InputError(
                f"{self.path} reads {listed(unfed)}, which is no part of the observation, and "
                "which none of its outputs gives. Export its next state as an output, or wrap the "
                "graph in a function that takes a memory."
            )
        return any(name in live or name != "state_ins" for name in pairs)

    def _pairs(self, parts: dict[str, np.ndarray]) -> dict[str, str]:
        """The inputs that are its memory, and the output that feeds each."""
        first, *others = self.session.get_inputs()
        further = [each for each in self.session.get_outputs() if each.name != self.output_name]
        if not (others and further):
            return {}
        spare = [
            each
            for each in others
            if not _part_for(each.name, parts)
            and (each.name.startswith("state_in") or not _is_extra(each, parts))
        ]
        named = {_part_for(each.name, parts) for each in (first, *others)}
        width = sum(part[0].size for part in parts.values())
        return memory_pairs(spare, further, _width(first) == width or set(parts) <= named)

    def loaded(self, content: bytes) -> Any:
        """A session of another graph, which this one's metadata holds."""
        return self._session(0, content)

    def _session(self, seed: int, content: bytes | None = None) -> Any:
        try:
            import onnxruntime
        except ImportError:
            raise missing_extra(f"The policy {self.path}", "onnx", "onnxruntime") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if self.samples:
            onnxruntime.set_seed(seed)
        try:
            return onnxruntime.InferenceSession(
                content or str(self.path), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors share no base class
            raise InputError(
                f"{self.path} is not a network that ONNX Runtime can load: {error}"
            ) from None

    def reads_all(self, parts: dict[str, np.ndarray], others: tuple[str, ...]) -> bool:
        """Whether it has an input for one of the `others`, or one as wide as all the parts."""
        inputs, width = self.session.get_inputs(), sum(each[0].size for each in parts.values())
        return _width(inputs[0]) == width or any(_part_for(e.name, parts) in others for e in inputs)

    def _feeds(self, parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Inputs take the parts of their names. They go by position only if they have none."""
        inputs = [
            each
            for each in self.session.get_inputs()
            if not _is_extra(each, parts) and each.name not in self._pairs(parts)
        ]
        sources = [_part_for(each.name, parts) for each in inputs]
        flat = [part.reshape(len(part), -1) for part in parts.values()]
        is_whole = len(inputs) == 1 and (
            not sources[0] or _width(inputs[0]) not in (None, parts[sources[0]][0].size)
        )
        if is_whole and len(parts) > 1:
            self._require_alike(inputs[0], parts)
            pieces = [np.hstack(flat)]
        elif is_whole or all(sources):
            pieces = [parts[name or next(iter(parts))] for name in sources]
        elif list(parts) == [""] and sum(_width(each) or 1 for each in inputs) == flat[0].shape[1]:
            pieces = np.hsplit(flat[0], np.cumsum([_width(each) or 1 for each in inputs])[:-1])
        elif len(inputs) == len(parts) and not any(sources) and _go_in_turn(inputs, parts):
            pieces = list(parts.values())
        else:
            raise InputError(
                f"{self.path} takes the inputs {listed(each.name for each in inputs)}, but an "
                f"observation has {listed(name or 'one array' for name in parts)}. Name the "
                "columns as the inputs are named, and choose them with `obs_keys`."
            )
        return {
            each.name: self._fitted(piece, each) for each, piece in zip(inputs, pieces, strict=True)
        }

    def _require_alike(self, wanted: Any, parts: dict[str, np.ndarray]) -> None:
        for name, part in parts.items():
            if part.dtype.kind == "U" and _kind(wanted) != "string":
                raise InputError(
                    f"{self.path} takes numbers, but '{name}' holds words like '{part.flat[0]}'. "
                    "Export the encoder with the network, or log the numbers that it was given."
                )

    def _fitted(self, part: np.ndarray, wanted: Any) -> np.ndarray:
        kind = _kind(wanted)
        self._require_alike(wanted, {wanted.name: part})
        if kind == "string" and part.dtype.kind == "f" and not (part % 1).any():
            part = part.astype(np.int64)
        if "int" in kind and (part % 1).any():
            raise InputError(
                f"{self.path} takes whole numbers in '{wanted.name}', unlike the logs'."
            )
        shape = [size if isinstance(size, int) else -1 for size in wanted.shape[1:]]
        try:
            part = part.astype(str).astype(object) if kind == "string" else part.astype(kind)
            return part.reshape(len(part), *shape) if wanted.shape else part
        except (TypeError, ValueError):
            raise InputError(
                f"{self.path} takes {kind} of shape {wanted.shape}, but the observations have "
                f"shape {part.shape}."
            ) from None


def _kind(wanted: Any) -> str:
    kind = wanted.type.removeprefix("tensor(").rstrip(")")
    return DTYPES.get(kind, kind)


def _width(wanted: Any) -> int | None:
    sizes = wanted.shape[1:]
    return int(np.prod(sizes)) if all(isinstance(size, int) for size in sizes) else None


def _is_extra(wanted: Any, parts: dict[str, np.ndarray]) -> bool:
    return bool(EXTRA_INPUT.match(wanted.name)) and not _part_for(wanted.name, parts)


def _filled(wanted: Any, rows: int, filler: float) -> np.ndarray:
    """Its first axis of any size is the batch's."""
    open_sizes = iter([rows])
    shape = [size if isinstance(size, int) else next(open_sizes, 1) for size in wanted.shape]
    value = {"seq_lens": 1, "is_training": 0}.get(wanted.name.partition(":")[0], filler)
    return np.full(shape, value, _kind(wanted))


def _part_for(name: str, parts: dict[str, np.ndarray]) -> str | None:
    """skl2onnx writes a column's spaces and signs as underscores, and obs_size may be size."""
    spelled = {re.sub(r"\W", "_", part): part for part in parts if part}
    for stem in ("", *(f"{each}_" for each in STATE_NAMES)):
        if found := matching(stem + re.sub(r"\W", "_", name), spelled):
            return spelled[found]
    return None


def _go_in_turn(inputs: list[Any], parts: dict[str, np.ndarray]) -> bool:
    """Whether one side is only numbered, so that its names contradict nothing."""
    is_tuple = all(name.startswith("_index_") for name in parts)
    return is_tuple or all(NUMBERED_INPUT.fullmatch(each.name) for each in inputs)
