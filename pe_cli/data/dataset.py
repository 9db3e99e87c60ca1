"""A validated data set: one or more files, held in memory when small and streamed when not."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pe_cli.data import hdf5
from pe_cli.data.columns import LARGEST_NUMBER
from pe_cli.data.header import Header, Reference
from pe_cli.data.options import DataOptions
from pe_cli.data.part import Part
from pe_cli.data.survey import Survey, survey_part
from pe_cli.data.transitions import Transitions
from pe_cli.errors import InputError
from pe_cli.features.base import Observed
from pe_cli.features.choice import build_map, parse_spec
from pe_cli.machine import free_memory

# Rows up to this size are held in memory even by algorithms that could stream them.
HELD_BYTES = 1 << 28

# Runs a function on each part, in order, on other machines.
PartMapper: TypeAlias = Callable[[Callable[[Part], Any], list[Part]], Iterable[Any]]


@dataclass(frozen=True)
class Dataset:
    options: DataOptions
    parts: list[Part]
    part_episodes: list[int]
    header: Header  # of the features, once a map has made them from observations
    survey: Survey  # likewise
    stored: Survey  # of all the rows as the files hold them
    features_chosen: bool = False  # pe picked the map, since the user named none
    mapper: PartMapper | None = None

    @property
    def n(self) -> int:
        return self.survey.counts["rows"]

    @property
    def name(self) -> str:
        return self.options.name

    @property
    def is_small(self) -> bool:
        return self.survey.size <= _room(self.options, self.mapper)

    def discount(self, given: float | None) -> float:
        """`--gamma` if given, else the files' own."""
        gamma = self.header.discount(given, self.name)
        if gamma == 1 and not self.survey.counts["terminated"]:
            raise InputError(
                f"{self.name}: gamma is 1 but no row is marked in 'terminals', so values are "
                "unbounded. Mark the terminal rows, or pass a --gamma below 1."
            )
        return gamma

    def chunks(self) -> Iterator[Transitions]:
        for part in self.parts:
            yield from part.chunks()

    def hold_out(self, fraction: float, seed: int) -> tuple["Dataset", "Dataset"]:
        """Whole episodes, drawn at random: the rest of the data, and the share kept back."""
        episodes = sum(self.part_episodes)
        if episodes < 2:
            raise InputError(f"--holdout keeps whole episodes back, but {self.name} has only one.")
        count = min(max(round(fraction * episodes), 1), episodes - 1)
        held = np.random.default_rng([seed, 1]).permutation(episodes) < count
        return self._with_episodes(~held), self._with_episodes(held)

    def _with_episodes(self, mask: np.ndarray) -> "Dataset":
        masks = np.split(mask, np.cumsum(self.part_episodes)[:-1])
        parts = [
            replace(part, episodes=mask)
            for part, mask in zip(self.parts, masks, strict=True)
            if mask.any()
        ]
        survey, _, episodes = _survey(parts, self.header.width, self.mapper)
        return replace(self, parts=parts, part_episodes=episodes, survey=survey)


def open_dataset(
    options: DataOptions, mapper: PartMapper | None = None, needs_gamma: bool = False
) -> Dataset:
    """Read and check every row, and build features if the files hold only observations."""
    spec = parse_spec(options.features) if options.features else None
    files = options.files()
    if len(files) > 1 and any(key.file for key in options.named_keys().values()):
        raise InputError("--key ROLE=FILE:PATH fits one data file. Store the dataset in each file.")
    parts = [Part(file, options, hdf5.fingerprint(file)) for file in files]
    header = _common_header(parts)
    if needs_gamma:  # before the rows, which may take minutes to read
        header.discount(None, options.name)
    stored, parts, episodes = _survey(parts, header.width, mapper, _room(options, mapper))
    dataset = Dataset(options, parts, episodes, header, stored, stored, mapper=mapper)
    _require_usable(dataset)
    if header.role != "observations":
        return dataset

    observed = Observed(
        header.dimensions, stored.low, stored.high, stored.integral, dataset.n, stored.spreading
    )
    feature_map = build_map(spec, observed, options.low, options.high)
    parts = [replace(part, feature_map=feature_map) for part in parts]
    reference = header.reference and Reference(
        feature_map(np.asarray(header.reference.states)), header.reference.values
    )
    header = replace(header, width=feature_map.width, reference=reference, feature_map=feature_map)
    survey, _, _ = _survey(parts, feature_map.width, mapper)
    return replace(dataset, parts=parts, header=header, survey=survey, features_chosen=not spec)


def _room(options: DataOptions, mapper: PartMapper | None) -> int:
    return 0 if options.chunk_rows or mapper else min(HELD_BYTES, free_memory() // 8)


def _survey(
    parts: list[Part], width: int, mapper: PartMapper | None, room: int = 0
) -> tuple[Survey, list[Part], list[int]]:
    """The total survey, the parts with their chunks held while `room` lasts, and their episodes."""
    total, surveyed, episodes = Survey.empty(width), [], []
    remote = iter(mapper(partial(survey_part, width=width), parts)) if mapper else None
    for part in parts:
        survey, held = next(remote) if remote else survey_part(part, width, room)
        if held:
            part, room = replace(part, held=tuple(held)), room - survey.size
        total.add(survey)
        surveyed.append(part)
        episodes.append(survey.counts["episodes"])
    return total, surveyed, episodes


def _common_header(parts: list[Part]) -> Header:
    """The first file's header, with any discount that the others give."""
    first = parts[0].header()
    gammas = set(first.gammas)
    for part in parts[1:]:
        header = part.header()
        names = [[dimension.name for dimension in each.dimensions] for each in (header, first)]
        if (header.role, header.width, names[0]) != (first.role, first.width, names[1]):
            raise InputError(
                f"{part.path} has {header.role} of width {header.width}, unlike the "
                f"{first.role} of width {first.width} in {parts[0].path}. Give files of one kind."
            )
        gammas.update(header.gammas)
    return replace(first, gammas=tuple(sorted(gammas)))


def _require_usable(dataset: Dataset) -> None:
    survey, name, role = dataset.stored, dataset.name, dataset.header.role
    if not dataset.n:
        raise InputError(
            f"{name} has no rows with a next state. Add next_{role}, or a last row of {role}."
        )
    if len(survey.forms) > 1:
        raise InputError(f"{name}: the features differ in form or in k. Store them all alike.")
    if role == "observations":
        return
    if not survey.seen.any():
        raise InputError(f"{name}: dataset '{role}' is zero in every row. Fill it in.")
    if (tiny := survey.seen & (survey.scales < 1 / LARGEST_NUMBER)).any():
        raise InputError(
            f"{name}: column {np.argmax(tiny)} of dataset '{role}' never exceeds "
            f"{1 / LARGEST_NUMBER:g}, too small to square. Rescale it, or set it to zero."
        )
