"""What a generator returns."""

from dataclasses import dataclass, field
from typing import Any

from pe_cli.features.base import FeatureMap


@dataclass(frozen=True)
class Generated:
    datasets: dict[str, Any]  # arrays, dense or CSR, by their names in the file format
    attributes: dict[str, Any] = field(default_factory=dict)
    feature_map: FeatureMap | None = None

    def __str__(self) -> str:
        datasets = self.datasets
        episodes = (datasets["terminals"] | datasets["timeouts"]).sum()
        text = f"{len(datasets['rewards'])} rows, {episodes} episodes"
        known = datasets.get("reference/features")
        return text if known is None else f"{text}, {known.shape[1]} features"
