"""Choosing the model that is fitted and saved, where the user fixes none."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pe_cli.estimators import ranking
from pe_cli.estimators.study import Study
from pe_cli.estimators.trials import Trial
from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import FeatureMap, Frame
from pe_cli.features.classic import ROWS_PER_FEATURE, classic_choice
from pe_cli.features.inputs import Inputs
from pe_cli.features.onehot import OneHot
from pe_cli.features.spec import Bounds, Spec, frame_of
from pe_cli.features.tiles import Tiles

MOST_PLAIN_FEATURES, MOST_RECORDED, FEW_LEVELS = 900, 12, 8


@dataclass(frozen=True)
class Design:
    """The model to fit."""

    feature_map: FeatureMap | None  # None for the data's own features
    lam: float
    reg: float
    ridge: float = 0.0
    coding: ActionCoding | None = None  # for action values
    choice: dict[str, Any] | None = None  # what was tried, if the model was chosen
    trials: list[Trial] = field(default_factory=list)  # for another policy's value to build on
    validation: np.ndarray | None = None  # the winner's held-out predictions, and their targets


def choose(
    study: Study, lam: float | None, reg: float, takes_ridge: bool, low: Bounds, high: Bounds
) -> Design:
    """Kernel features need a ridge and a direct solve. Without those, tiles and polynomials do."""
    choices = study.sample.data.choices
    if study.has_table_map:
        table = Spec(OneHot, {}).fit(study.episodes, low, high)
        coding = study.coding(table, table.width) if study.actions else None
        return Design(table, lam or 0.0, reg, 0.0, coding, _record([], "discrete states"))
    if not takes_ridge or low or high:
        return _plain(study, lam or 0.0, reg, low, high)
    trials = study.panel(choices) if study.is_off_policy else study.state_trials
    best = trials[0]
    record = _record(trials, "held-out TD error" if study.is_off_policy else "held-out returns")
    own_lam = best.lam if lam is None else lam
    return Design(
        best.family.feature_map,
        own_lam,
        reg,
        best.ridge,
        best.family.coding,
        record,
        trials * study.is_off_policy,
        best.validation,
    )


def _plain(study: Study, lam: float, reg: float, low: Bounds, high: Bounds) -> Design:
    frame, choices = frame_of(study.episodes, low, high), study.sample.data.choices
    observed = frame.observed
    # Outliers must not stretch the bounds.
    usual = np.clip(
        [observed.low, observed.high], *Inputs.fit(study.states, observed.dimensions).bounds
    )
    bounds = [
        own if given else np.where(observed.discrete, own, tight)
        for own, given, tight in zip((frame.low, frame.high), (low, high), usual, strict=True)
    ]
    maps: dict[str, FeatureMap] = {}
    rows = min(
        observed.rows, ROWS_PER_FEATURE * MOST_PLAIN_FEATURES // (1 + 2 * bool(study.actions))
    )
    levels = np.array([len(np.unique(column[:2000])) for column in study.states.T])
    is_varied = levels > FEW_LEVELS
    for share in (1, 3, 9, 27):
        smaller = Frame(
            replace(observed, low=usual[0], high=usual[1], rows=rows // share),
            bounds[0],
            bounds[1],
            study.episodes,
        )
        kind, settings = classic_choice(smaller, study.episodes)
        if kind is Tiles and is_varied.any() and not is_varied.all():
            # A constant or a flag fills only one or two of its bins, so the rest can have more.
            cells = (
                rows / share / ROWS_PER_FEATURE / settings["tilings"] / levels[~is_varied].prod()
            )
            settings["bins"] = max(settings["bins"], min(int(cells ** (1 / is_varied.sum())), 50))
        feature_map = kind.build(smaller, settings)
        maps[feature_map.spec] = feature_map
    own_lam = 0.0 if study.is_off_policy else lam
    trials = [
        study.family(each, choices).trials((own_lam,), (0.0,), reg)[0] for each in maps.values()
    ]
    if study.is_off_policy:
        trials = sorted(
            (ranking.by_td_errors([trial]) for trial in trials), key=lambda each: each.error
        )
    else:
        trials = ranking.by_returns(trials, study.limits)
    best = trials[0].family.feature_map
    coding = study.coding(best, best.width) if study.actions else None
    return Design(
        best,
        lam,
        reg,
        0.0,
        coding,
        _record(trials, "held-out TD error" if study.is_off_policy else "held-out returns"),
        validation=trials[0].validation,
    )


def _record(trials: list[Trial], by: str) -> dict[str, Any]:
    """The best trial of each map and λ."""
    picks: dict[tuple[int, float], Trial] = {}
    for trial in trials:
        picks.setdefault((id(trial.family), trial.lam), trial)
    rows = trials[0].family.sample.n if trials else 0
    return {
        "by": by,
        "count": len(trials),
        "rows": rows,
        "tried": [each.record() for each in picks.values()][:MOST_RECORDED],
    }
