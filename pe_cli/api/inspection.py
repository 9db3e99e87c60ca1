"""What pe understands of a data set."""

from dataclasses import replace
from typing import Any

from pe_cli.api.session import resources
from pe_cli.api.settings import RunSettings
from pe_cli.data.episodes import Episodes
from pe_cli.features.base import FeatureMap
from pe_cli.features.spec import CLASSIC, Spec
from pe_cli.readers.dataset import Dataset
from pe_cli.readers.formats.roles import Needs
from pe_cli.results.data import DataReport, data_warnings, describe_data, feature_warnings
from pe_cli.system.errors import InputError


def inspect(data: Any, settings: RunSettings) -> tuple[DataReport, list[str]]:
    """With the warnings that a run would give."""
    spec, warnings = Spec.parse(settings.features or CLASSIC), []
    with resources():
        try:
            stored, feature_map = _read(data, settings, with_actions=True)
        except InputError as error:
            # The logging policy's own value needs no actions, so a fault in those is not fatal.
            stored, feature_map = _read(data, settings, with_actions=False)
            warnings.append(f"The actions cannot be used. {error}")
        features = stored
        if stored.header.observations:
            feature_map = spec.fit(stored, settings.low, settings.high)
            features = feature_map.encode(stored)
        described = describe_data(stored, features, feature_map)
    warnings = data_warnings(stored) + warnings
    if features is stored or settings.features:
        warnings += feature_warnings(stored, features, feature_map)
    elif described.features:
        described = replace(described, features=replace(described.features, example=True))
    needs_none = settings.horizon or any(each.one_step for each in stored.header.conventions)
    if settings.gamma is not None or stored.header.gammas or needs_none:
        described = replace(
            described, gamma=stored.discount(settings.gamma, bool(settings.horizon))
        )
    return described, warnings


def _read(
    data: Any, settings: RunSettings, with_actions: bool
) -> tuple[Episodes, FeatureMap | None]:
    needs = Needs(
        settings.needs_observations,
        with_actions,
        horizon=settings.horizon,
        action_type=settings.action_type,
    )
    dataset = Dataset.of(data, settings, needs)
    header, feature_map = dataset.header()
    return dataset.read(header), feature_map
