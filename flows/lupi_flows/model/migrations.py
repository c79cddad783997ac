"""Bringing a model of an older format up to today's. Its nested parts are already built."""

import re
from dataclasses import replace
from typing import Any

from lupi_catalogs import IMAGING_DEFINITIONS, Recipe
from lupi_core.evaluation.explanation import Portrait, Prototype
from lupi_core.model.decider import Decider
from lupi_core.model.scaled import Scaled
from lupi_flows.targets import kind_of
from lupi_flows.targets.classes import Classes, ClassRecord

# What may compare text, or needs brackets today.
_FOLLOWS_SKYSERVER = re.compile(r"(?i)[=<>&|]|[/%]\s*\+?\s*-|\b(like|in|between|when|nullif)\b")


def from_format_1_or_2(old: dict[str, Any]) -> dict[str, Any]:
    """Those formats kept the scaler and calibration beside the classifier, and more in `origin`."""
    origin, scaler, classifier = dict(old["origin"]), old["scaler"], old["classifier"]
    # Format 1 allowed unnamed features. They get the names that scikit-learn would give.
    features = old["features"] or scaler.get_feature_names_out().tolist()
    # It had no recipe, and derived the SDSS features that a table lacked.
    implied = {"label": origin.get("label"), "id": origin.get("id"), "derive": IMAGING_DEFINITIONS}
    cleaning = origin.pop("cleaning", {"sentinels": [], "ranges": {}})
    recipe = Recipe(**origin.pop("recipe", implied) | {"features": features, "cleaning": cleaning})
    recipe.define = {name: _as_it_was_meant(sql) for name, sql in recipe.define.items()}
    recipe.where = recipe.where and _as_it_was_meant(recipe.where)
    if old.get("raw"):
        estimator = Decider(classifier, old["class_values"], old["calibration"])
    else:
        scaled = Scaled(scaler, classifier, old["calibration"])
        scaled.check_fitted_arrays()
        estimator = Decider(scaled, old["class_values"])
    estimator.check_fitted_arrays()
    region, portrait = old["familiarity"], origin.pop("portrait", None)
    return {
        "recipe": recipe,
        "target": kind_of(recipe).like(Classes(old["classes"])),
        "estimator": estimator,
        "familiarity": replace(region, spread=scaler.scale_) if region.spread is None else region,
        "origin": origin,
        "record": ClassRecord(old["purity"], old["response"]) if old.get("purity") else None,
        "portrait": portrait and _portrait(portrait, features),
        "trained_ids": old.get("trained_ids"),
    }


def _as_it_was_meant(expression: str) -> str:
    """Those formats compared text as it is spelled, and grouped operators as DuckDB does."""
    return f"exact({expression})" if _FOLLOWS_SKYSERVER.search(expression) else expression


def _portrait(old: dict[str, Any], features: list[str]) -> Portrait:
    n_rows = sum(each["rows"] for each in old["prototypes"]) or 1
    prototypes = [
        Prototype(**{"share": each["rows"] / n_rows, "typical": each["position"]} | each)
        for each in old["prototypes"]
    ]
    return Portrait(
        relevances=[old["relevances"][name] for name in features], prototypes=prototypes
    )
