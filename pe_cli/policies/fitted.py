"""A policy that is a fitted scikit-learn or LightGBM model. Neither library is imported."""

from typing import Any

import numpy as np

from pe_cli.data.schema import matching
from pe_cli.policies.available import own_parts
from pe_cli.policies.frames import Columns
from pe_cli.policies.function import Function
from pe_cli.policies.logged import Logged
from pe_cli.system.errors import InputError, listed


def is_model(given: Any) -> bool:
    can_fit = hasattr(given, "fit") or hasattr(given, "feature_name")  # a Booster has no `fit`
    return can_fit and hasattr(given, "predict") and not callable(given)


def model_behind(given: Any, logged: Logged) -> Any:
    """The model of a `predict`, if the observation has its columns, which then go by name."""
    owner: Any = getattr(given, "__self__", None)
    if not is_model(owner) or given != owner.predict or not (names := _fitted_names(owner)):
        return None
    return owner if all(_sources(names, logged.table("").names)) else None


def model_policy(name: str, model: Any, logged: Logged) -> Function:
    table, space = logged.table(name), logged.episodes.header.observations
    answers, names = logged.answers(name), _fitted_names(model)
    if not names:
        width = sum(map(len, own_parts(table.headings, space).values()))
        if (fitted := _fitted_width(model) or width) != width:
            raise InputError(
                f"{table.who} was fitted on {fitted} columns with no names, but the observation "
                f"has {width}: {listed(table.names)}. List its columns, in order, with `obs_keys`."
            )
    sources = _sources(names, table.names)
    if absent := [f"'{each}'" for each, source in zip(names, sources, strict=True) if not source]:
        raise table.lacks(listed(absent))
    declared = _declared_categories(model)

    def predict(inputs: Any) -> np.ndarray:
        outputs = np.asarray(model.predict(inputs))
        is_score = outputs.dtype.kind == "f" and outputs.size == len(inputs)
        if logged.actions.count and is_score and (fractions := outputs[outputs % 1 > 0]).size:
            raise InputError(
                f"{table.who} predicts {fractions[0]:.6g}, which is not one of the logs' discrete "
                "actions, and pe does not round it. Give a function that turns the prediction into "
                "an action, or pass `action_type='continuous'` if the actions are amounts."
            )
        return outputs

    def by_name(frame: Any) -> np.ndarray:
        frame = frame[sources].set_axis(names, axis=1)
        if count := len(getattr(_booster(model), "pandas_categorical", None) or ()):
            # LightGBM needs the same columns to be categories as when it was fitted.
            worded = list(frame.select_dtypes(exclude=["number", "bool"]))
            categories = worded if len(worded) == count else {*worded, *declared} & {*names}
            frame = frame.astype(dict.fromkeys(categories, "category"))
        return predict(frame)

    def by_position(parts: Columns) -> np.ndarray:
        parts = own_parts(parts, space)
        kind = object if space and any(map(space.labels_of, parts)) else float
        blocks = [each.reshape(len(each), -1).astype(kind) for each in parts.values()]
        return predict(np.hstack(blocks))

    if names:
        return Function(name, by_name, logged.actions, space, answers, table=table)
    return Function(name, by_position, logged.actions, space, answers, takes_parts=True)


def _sources(names: list[str], columns: list[str]) -> list[str | None]:
    """LightGBM writes a space as an underscore, which `matching` sees through."""
    others = [each for each in columns if each not in names]
    return [each if each in columns else matching(each, others) for each in names]


def _fitted_names(model: Any) -> list[str]:
    names = getattr(model, "feature_names_in_", None)
    if names is None and _steps(model):  # a pipeline asks only its first, even if skipped
        return _fitted_names(_steps(model)[0])
    if names is None:
        names = booster.feature_name() if (booster := _booster(model)) else ()
    names = list(map(str, names))
    # For an array LightGBM makes names up, and for a frame made from one it takes the numbers.
    is_made_up = all(name in (f"Column_{at}", str(at)) for at, name in enumerate(names))
    return [] if is_made_up and _booster(model) else names


def _fitted_width(model: Any) -> int | None:
    if hasattr(model, "num_feature"):
        return model.num_feature()
    return getattr(model, "n_features_in_", None)


def _steps(model: Any) -> list[Any]:
    """Those of a pipeline that do something."""
    return [step for _, step in getattr(model, "steps", ()) if step not in (None, "passthrough")]


def _booster(model: Any) -> Any:
    """The LightGBM Booster that makes the model's predictions, if one does."""
    if hasattr(model, "best_estimator_"):
        return _booster(model.best_estimator_)
    if steps := _steps(model):
        return _booster(steps[-1])
    booster = getattr(model, "booster_", model)
    return booster if hasattr(booster, "feature_name") else None


def _declared_categories(model: Any) -> list[str]:
    """The columns that LightGBM splits as categories, which may hold numbers."""
    if not (booster := _booster(model)):
        return []
    places = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
    names = booster.feature_name()
    return [names[at] for at in places or () if isinstance(at, int)]
