"""What identifies a run, and the model that a resumed run goes on with."""

import hashlib
from typing import Any

from pe_cli.api.job import Earlier
from pe_cli.api.settings import RunSettings
from pe_cli.estimators.choice import Design
from pe_cli.estimators.setup import Setup
from pe_cli.features.base import FeatureMap
from pe_cli.features.spec import Spec
from pe_cli.features.stored import coding_fields, coding_from, map_fields, map_from
from pe_cli.objective.problem import Problem
from pe_cli.solvers.registry import resolve
from pe_cli.store.json_files import plain_values
from pe_cli.store.older import REVISION, classic_map_request


def asked_identity(settings: RunSettings, setup: Setup) -> dict[str, Any]:
    """The part that is known before there is a model. A default that is spelled out is no
    change."""
    takes_inner = "inner" in settings.algorithm.takes
    return plain_values(
        {
            "command": "run",
            "obs_keys": settings.obs_keys,
            "row_axis": settings.row_axis,
            "drop_after_terminal": bool(settings.drop_after_terminal),
            "chunk_rows": settings.chunk_rows,
            "holdout": settings.holdout,
            "seed": settings.seed,
            "gamma": setup.question.gamma,
            "horizon": setup.question.horizon,
            "minimize": settings.minimize,
            "confounding": settings.confounding,
            "metric": settings.metric or None,
            "by": settings.by or None,
            "policy": setup.policy and setup.stored.survey.action_checksum,
            "algo": resolve(settings.algo),
            "step": settings.step,
            "dual_step": settings.dual_step,
            "inner": settings.inner or (2 * setup.training.n if takes_inner else None),
            "descents": settings.descents or 1,
            "select": settings.select or "greedy",
            "decay": settings.decay,
            "order": settings.row_order,
            "log_every": settings.log_every,
            **REVISION,
        }
    )


def model_identity(
    setup: Setup, problem: Problem, feature_map: FeatureMap | None
) -> dict[str, Any]:
    return {
        "features": feature_map and feature_map.spec,
        "low": feature_map and feature_map.low.tolist(),
        "high": feature_map and feature_map.high.tolist(),
        "lam": problem.lam,
        "reg": problem.reg,
        "data": f"{setup.stored.survey.checksum}:{problem.width}",
        "init": hashlib.sha256(problem.start.tobytes() + problem.columns.tobytes()).hexdigest(),
    }


def model_request(settings: RunSettings) -> list[Any]:
    return plain_values(
        [settings.features, settings.low, settings.high, settings.lam, settings.reg]
    )


def design_record(design: Design, settings: RunSettings) -> dict[str, Any]:
    """For a checkpoint, so that a later release that would choose otherwise can still resume."""
    return {
        "request": model_request(settings),
        "map": design.feature_map and map_fields(design.feature_map),
        "lam": design.lam,
        "reg": design.reg,
        "ridge": design.ridge,
        "coding": design.coding and coding_fields(design.coding),
        "choice": plain_values(design.choice),
    }


def earlier_design(earlier: Earlier, setup: Setup, settings: RunSettings) -> Design | None:
    """The model of a checkpoint or a summary, unless the settings now ask for another."""
    identity = earlier.identity
    if not str(identity.get("data")).startswith(setup.stored.survey.checksum):
        return None
    if record := (earlier.checkpoint or {}).get("design"):
        if record["request"] != model_request(settings):
            return None
        feature_map, coding = (
            record["map"] and map_from(record["map"]),
            record["coding"] and coding_from(record["coding"]),
        )
        return Design(
            feature_map, record["lam"], record["reg"], record["ridge"], coding, record["choice"]
        )
    if not (request := classic_map_request(identity)) or not setup.stored.header.observations:
        return None
    features, low, high = (getattr(settings, name) or each for name, each in request.items())
    return setup.fixed(Spec.parse(features).fit(setup.training, low, high))
