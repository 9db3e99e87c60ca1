"""Minari: a group an episode, whose observations and infos have one row more than its steps."""

import json
from collections.abc import Iterator
from pathlib import Path

import h5py

from pe_cli.data import hdf5
from pe_cli.data.source import Source, inside
from pe_cli.data.table import Table
from pe_cli.errors import InputError


def recognise(file: h5py.File) -> str | None:
    return "minari" if hdf5.numbered(file, "episode_") else None


def tables(source: Source) -> Iterator[Table]:
    source.space = _observation_space(source.file)
    for name in hdf5.numbered(source.file, "episode_"):
        episode = hdf5.child(source.file, name)
        found = source.by_name(episode)
        source.add_logged_behavior(found, episode)
        yield source.table(found, inside(name))


def _observation_space(file: h5py.File) -> str | None:
    """The space's JSON: a root attribute before Minari 0.5, then in metadata.json."""
    path = Path(file.filename).with_name("metadata.json")
    if (space := hdf5.attribute(file, "observation_space")) or not path.exists():
        return space
    try:
        return json.loads(path.read_bytes()).get("observation_space")
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore or remove it.") from None
