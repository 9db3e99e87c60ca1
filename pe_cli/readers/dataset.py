"""Everything that the user gave as data, read as one set of episodes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from pe_cli.data.annotations import AnnotationTally
from pe_cli.data.convention import Convention
from pe_cli.data.episodes import Episodes, PartMapper
from pe_cli.data.gaps import Gaps
from pe_cli.data.header import Header
from pe_cli.data.matrices import LARGEST_NUMBER
from pe_cli.data.part import Part
from pe_cli.data.schema import Dimension, Space
from pe_cli.features.base import FeatureMap
from pe_cli.readers.columns.annotations import segment_key
from pe_cli.readers.containers.arrays import is_frame
from pe_cli.readers.containers.files import data_file, find_files
from pe_cli.readers.containers.nodes import natural
from pe_cli.readers.containers.spool import Spool
from pe_cli.readers.episodes import census
from pe_cli.readers.episodes.checks import files, propensities
from pe_cli.readers.episodes.findings import Resolution
from pe_cli.readers.episodes.missing import lower_median
from pe_cli.readers.formats.roles import Needs
from pe_cli.readers.options import ReadOptions
from pe_cli.readers.source import Described, Source
from pe_cli.system.errors import InputError, listed
from pe_cli.system.machine import require_memory


@dataclass(frozen=True)
class Dataset:
    """Its rows have not been read yet."""

    patterns: list[str]  # the paths and globs, as given
    sources: list[Source]

    @classmethod
    def of(cls, data: Any, options: ReadOptions, needs: Needs, absolute: bool = False) -> "Dataset":
        """`absolute` paths suit a process that has another working directory."""
        is_one = isinstance(data, str | os.PathLike | Mapping) or is_frame(data) or _is_minari(data)
        items = [data] if is_one or not isinstance(data, Iterable) else list(data)
        if not items or data is None:
            raise InputError("No data was given. Pass `data`.")
        if absolute:
            options = replace(options, key=options.keys_from(Path.cwd()))
        spool, paths = (
            Spool(),
            [os.fspath(each) for each in items if isinstance(each, str | os.PathLike)],
        )
        sources = [
            Source(path.absolute() if absolute else path, options, needs, spool)
            for path in find_files(paths)
        ]
        for item in items:
            if _is_minari(item):
                episodes = frozenset(f"episode_{number}" for number in item.episode_indices)
                sources.append(
                    Source(data_file(item.storage.data_path), options, needs, spool, episodes)
                )
            elif isinstance(item, Mapping) or is_frame(item):
                sources.append(Source(item, options, needs, spool))
            elif not isinstance(item, str | os.PathLike):
                raise InputError(
                    "`data` must be paths, a mapping of arrays, a frame or a MinariDataset, not "
                    f"{type(item).__name__}."
                )
        if len(sources) > 1 and any(key.file for key in options.named_keys().values()):
            raise InputError(
                "A `key` of the form ROLE=FILE:PATH fits one data file. Store the dataset in "
                "each file."
            )
        for source in sources:
            source.is_alone = len(sources) == 1
        return cls(paths, sources)

    @property
    def name(self) -> str:
        return " ".join(self.patterns[:3]) + " …" * (len(self.patterns) > 3) or "The data"

    @property
    def files(self) -> list[Path]:
        """Every file that it reads."""
        keys = self.sources[0].options.named_keys().values()
        sources = (each for source in self.sources for each in (source, *source.later))
        own = [source.data for source in sources if isinstance(source.data, Path)]
        return own + [key.file for key in keys if key.file]

    def header(self, mapper: PartMapper | None = None) -> tuple[Header, FeatureMap | None]:
        """What the sources have in common, and the map that made the first one's features."""
        mapper = mapper or map
        notes = self.join_shared_episodes(mapper)
        described = list(mapper(methodcaller("describe"), self.sources))
        found, horizon = list(filter(None, described)), self.sources[0].needs.horizon
        if any(each.header.at_horizon for each in found) and any(
            each.longest_episode > (horizon or 0) for each in found
        ):  # each file has decided as if it were alone
            for source in self.sources:
                source.forget_horizon()
            described = list(mapper(methodcaller("describe"), self.sources))
        if not (found := list(filter(None, described))):
            raise InputError(
                f"{self.name} is empty: it has no rows. Store at least one transition."
            )
        empty = [
            _name(source) for source, each in zip(self.sources, described, strict=True) if not each
        ]
        notes += (f"These files hold no rows: {listed(empty, 4)}.",) if empty else ()
        self.sources[:] = [
            source for source, each in zip(self.sources, described, strict=True) if each
        ]
        if tallies := [each.propensities for each in found if each.propensities]:
            finding = propensities.mismatch(tallies, self.sources[0].options.named_keys())
            Resolution(Convention()).resolved(finding, self.name, False)
        headers = [each.header for each in found]
        first, dropped = headers[0], Counter[str]()
        for source, header in zip(self.sources, headers, strict=True):
            _require_alike(first, header, self.sources[0], source)
            dropped.update(header.dropped)
        what = f"{self.name}: dataset '{first.role}', with {first.width} features,"
        require_memory(100.0 * first.width, what, "Use fewer.")
        has_actions = all(header.actions for header in headers)
        common = replace(
            first,
            observations=_common_space([header.observations for header in headers]),
            actions=_common_space([header.actions for header in headers]) if has_actions else None,
            gammas=tuple(sorted({gamma for header in headers for gamma in header.gammas})),
            dropped=dict(dropped),
            files=sum(header.files for header in headers),
            conventions=tuple(dict.fromkeys(header.conventions[0] for header in headers)),
            notes=(*notes, *dict.fromkeys(note for header in headers for note in header.notes))[
                :12
            ],
            doubts=tuple(dict.fromkeys(doubt for header in headers for doubt in header.doubts))[:5],
            at_horizon=sum(header.at_horizon for header in headers),
            counted_once=tuple(
                name for name in first.metrics if all(name in each.counted_once for each in headers)
            ),
            segments=tuple(map(_common, zip(*(each.segments for each in headers), strict=True))),
        )
        for source in self.sources:
            source.counted_once = common.counted_once
            source.vocabulary |= {
                segment_key(each.name): each.labels for each in common.segments if each.labels
            }
        labelled = {each.name: each.labels for each in common.segments}
        for space in filter(None, (common.observations, common.actions)):
            for source in self.sources:
                source.vocabulary |= space.vocabulary
            labelled |= space.vocabulary
        if clusters := common.columns.get("cluster"):
            labelled[clusters[0]] = tuple(label for each in found for label in each.cluster_labels)
        common = replace(common, doubts=(*common.doubts, *_lookalikes(labelled)))
        return self._with_census(common, found), found[0].feature_map

    def read(self, header: Header, mapper: PartMapper | None = None) -> Episodes:
        """Check every row. Missing observations add to the header. They are only looked for once a
        row has failed, which spares whole data a pass."""
        parts = [Part(source.chunks) for source in self.sources]
        chunk_rows = self.sources[0].options.chunk_rows
        try:
            episodes = Episodes.read(self.name, header, parts, chunk_rows, mapper)
        except InputError:
            counts = (mapper or map)(methodcaller("missing_cells"), self.sources)
            if not (missing := sum(counts, Counter[int]())):
                raise
            header = self._with_gaps(header, missing, mapper or map)
            episodes = Episodes.read(self.name, header, parts, chunk_rows, mapper)
        _require_usable(episodes)
        return episodes

    def _with_census(self, header: Header, found: list[Described]) -> Header:
        if not header.actions:
            return header
        taken = census.merged([each.census for each in found])
        actions = census.as_one_action(header.actions, taken, self.sources[0].needs.action_type)
        for source in self.sources:
            source.joint = actions if actions.columns else None
        observations = header.observations and census.with_available_actions(
            header.observations, actions, taken
        )
        return replace(header, observations=observations, actions=actions)

    def _with_gaps(self, header: Header, missing: Counter[int], mapper: PartMapper) -> Header:
        """A column of words gets a label for its gaps, and one of numbers a flag."""
        space = header.observations
        assert space
        numeric = [each for each in sorted(missing) if not space.dimensions[each].labels]
        by_file = np.array(list(mapper(methodcaller("medians", numeric), self.sources)))
        gaps = Gaps(
            tuple(numeric), tuple(np.nan_to_num(list(map(lower_median, by_file.T))).tolist())
        )
        observations = space.with_gaps(gaps, missing.keys() - {*numeric})
        for source in self.sources:
            source.gaps, source.vocabulary = gaps, source.vocabulary | observations.vocabulary
        return replace(
            header,
            width=header.width + len(gaps),
            observations=observations,
            missing={space.names[column]: count for column, count in sorted(missing.items())},
        )

    def join_shared_episodes(self, mapper: PartMapper) -> tuple[str, ...]:
        """Files whose episodes run on between them become one source. Returns notes on that."""
        first, *others = self.sources
        resolution = Resolution(Convention(episode_ids=first.options.episode_ids))
        # The first file is asked alone, which spares most data sets a look at every file.
        if not others or first.options.one_step or first.options.episode_ids == "reused":
            return ()
        if not all(mapper(methodcaller("pieces"), [first])):
            return ()
        pieces = list(mapper(methodcaller("pieces"), self.sources))
        named = [
            (source, each)
            for source, each in zip(self.sources, pieces, strict=True)
            if each and len(each.ids)
        ]
        if not (finding := files.shared_ids([each for _, each in named])):
            return ()
        if not resolution.convention.episode_ids:
            resolution = resolution.resolved(finding, self.name, False)
        if resolution.convention.episode_ids == "unique":
            leader, *later = (source for source, _ in named)
            leader.run_on_into(later)
            self.sources[:] = [each for each in self.sources if each not in later]
        return resolution.notes


def _is_minari(data: Any) -> bool:
    return hasattr(data, "episode_indices") and hasattr(data, "storage")


def _name(source: Source) -> str:
    return str(source.data) if isinstance(source.data, Path) else "the data"


def _require_alike(first: Header, other: Header, first_source: Source, source: Source) -> None:
    names = [header.observations.names if header.observations else [] for header in (first, other)]
    folded = [[name.lower() for name in each] for each in names]
    if (first.role, first.width, folded[0]) != (other.role, other.width, folded[1]):
        parts = [f" ({listed(each, 4)})" * bool(each) for each in names]
        raise InputError(
            f"{_name(source)} has {other.role} of width {other.width}{parts[1]}, unlike the "
            f"{first.role} of width {first.width}{parts[0]} in {_name(first_source)}. Give files "
            "of one kind."
        )
    if ("weights" in first.columns) != ("weights" in other.columns):
        having, lacking = (first_source, source)[:: 1 if "weights" in first.columns else -1]
        raise InputError(
            f"{_name(having)} has sampling weights, but {_name(lacking)} has none. Add them, as 1 "
            "if all of its episodes were kept, or pass `key='weights=none'`."
        )
    if first.has_ratios != other.has_ratios:
        having, lacking = (first_source, source)[:: 1 if first.has_ratios else -1]
        raise InputError(
            f"{_name(having)} has ratios or target probabilities, but {_name(lacking)} has none. "
            "Add them, as ratios of 1 if the target policy logged it, or leave it out."
        )


def _common_space(spaces: list[Space | None]) -> Space | None:
    """The first, with the labels of them all."""
    first = spaces[0]
    if first is None:
        return None
    by_name = [{each.name: each for each in space.dimensions} for space in spaces if space]
    dimensions = [_common([own[name] for own in by_name if name in own]) for name in first.names]
    moved = next((space.file_order for space in spaces if space and space.file_order), None)
    return replace(first, dimensions=dimensions, file_order=moved)


def _common(dimensions: Sequence[Dimension]) -> Dimension:
    labels = tuple(sorted({label for each in dimensions for label in each.labels}, key=natural))
    return Dimension.worded(dimensions[0].name, labels) if labels else dimensions[0]


def _lookalikes(labelled: dict[str, tuple[str, ...]]) -> Iterator[str]:
    """They stay apart, since A and a may well be two things."""
    for name, labels in labelled.items():
        seen: dict[str, str] = {}
        for label in labels:
            if (
                other := seen.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
            ) != label:
                yield (
                    f"'{other}' and '{label}' were read as two labels of {name}. If they are one, "
                    "spell them alike."
                )
                break


def _require_usable(episodes: Episodes) -> None:
    survey, name, role = episodes.survey, episodes.name, episodes.header.role
    if not episodes.n:
        raise InputError(
            f"{name} has no rows with a next state. Add next_{role}, or a last row of {role}."
        )
    if not survey.counts["starts"]:
        raise InputError(
            f"{name} holds no episode's first step, so it has no start state to value."
        )
    if (weights := episodes.header.columns.get("weights")) and not AnnotationTally.of(
        episodes
    ).weights.total:
        raise InputError(
            f"{name}: the sampling weight '{weights[0]}' is zero in every episode. Fill it in, or "
            "pass `key='weights=none'`."
        )
    if len(survey.forms) > 1:
        raise InputError(f"{name}: the features differ in form or in k. Store them all alike.")
    if role == "observations":
        return
    if not survey.columns.seen.any():
        raise InputError(f"{name}: dataset '{role}' is zero in every row. Fill it in.")
    if (tiny := survey.columns.seen & (survey.columns.scales < 1 / LARGEST_NUMBER)).any():
        raise InputError(
            f"{name}: column {np.argmax(tiny)} of dataset '{role}' never exceeds "
            f"{1 / LARGEST_NUMBER:g}, too small to square. Rescale it, or set it to zero."
        )
