"""Conversion of format-1 content to the current format. No other module knows a format-1 key."""

import re
from collections.abc import Mapping
from typing import Any

type Content = dict[str, Any]

_SVR_PARAMETERS = ["C", "epsilon", "sigma"]
# Settings that format 1 lacks, with the values that reproduce its behavior.
_ADDED_SETTINGS = {"use_planned": False, "group_duplicates": False, "ensemble": False, "use_open_orders": False}
_SCHEMA_KEYS = {
    "rules": "formats",
    "job": "case",
    "clock": "calendar",
    "slow_seconds": "censoring_horizon_seconds",
    "separator": "delimiter",
}
_TERM_KINDS = {
    "number": "numeric",
    "blank": "missing_indicator",
    "cycle": "cyclic",
    "levels": "one_hot",
    "effect": "target_encoded",
}
_TERM_KEYS = {
    "since": "reference_column",
    "fill": "fill_value",
    "centre": "center",
    "width": "scale",
    "days": "period_days",
}
_TARGET_TRANSFORM_KEYS = {"centre": "center", "width": "scale", "floor": "minimum"}
_WARM_START_KEYS = {
    "pool.parameters": "objective.parameters",
    "pool.scores": "objective.scores",
    "pool.shares": "objective.warm_starts",
    "pool.predictions": "objective.predictions",
}
_OPTIMIZER_KEYS = {
    "own_best": "personal_best",
    "own_score": "personal_best_score",
    "willing": "accepts_move",
    "told_points": "observed_points",
    "told_scores": "observed_scores",
}


def migrate_model(content: Content) -> Content:
    rules, calibration = content["rules"], content["rules"]["calibration"]
    regressor = {"kind": "svr", **{name: content[name] for name in ("kernel", "sigma", "intercept")}}
    regressor |= {name: {"array": name} for name in ("vectors", "coefficients")}
    margins = zip(calibration["margins"]["p80"], calibration["margins"]["p90"], strict=True)
    ensemble = {
        "members": [{"encoding": _migrate_encoding(rules["encoding"]), "regressor": regressor}],
        "location_weights": [1.0],
        "spread_weights": [0.0],
        "calibration": {
            "levels": [0.5, 0.8, 0.9],
            "band_centers": calibration["sizes"],
            "margins": [[0.0, *band] for band in margins],
            "mean_ratios": calibration["mean_ratios"],
        },
        "target_transform": _rename_keys(rules["scale"], _TARGET_TRANSFORM_KEYS),
    }
    domain = rules["experience"] | {"medians": _collect_medians(rules["encoding"]["terms"])}
    return {"schema": _rename_keys(rules["table"], _SCHEMA_KEYS), "domain": domain, "ensemble": ensemble}


def migrate_preprocessing(content: Content) -> Content:
    return {
        "encoding": _migrate_encoding(content["encoding"]),
        "target_transform": _rename_keys(content["scale"], _TARGET_TRANSFORM_KEYS),
        "kernel": content["kernel"],
        "space": _migrate_space(content["space"]),
        "selection": content["selection"],
    }


def migrate_run(content: Content) -> Content:
    settings = content["settings"]
    options = _pin_options(settings["optimizer_options"], settings["recipe"], [settings["optimizer"]])
    return _add_settings(content | {"settings": settings | {"optimizer_options": options}}, "settings")


def migrate_sweep(content: Content) -> Content:
    config, flags = dict(content["config"]), dict(content["flags"])
    # The last layer that had options replaced those of the others. Each table now gets its effective options.
    common_options, flag_options = _pop_options(config), _pop_options(flags)
    config["tables"] = tables = [dict(table) for table in config["tables"]]
    names = [*config.get("optimizers", ()), *(layer.get("optimizer") for layer in (config, flags, *tables))]
    for table in tables:
        if layers := [
            options for options in (common_options, _pop_options(table), flag_options) if options is not None
        ]:
            recipe = flags.get("recipe") or table.get("recipe") or config.get("recipe")
            table["optimizer_options"] = _pin_options(layers[-1], recipe, ["pso"])
    defaults = _ADDED_SETTINGS | {"optimizer_options": _pin_options({}, None, names)}
    return content | {"config": config, "flags": flags, "defaults": defaults}


def migrate_summary(summary: Any) -> Any:
    """Return a sweep's summary frame with current columns. A Parquet file carries no version."""
    return summary if "optimizer_seed" in summary else summary.assign(optimizer_seed=summary["seed"])


def migrate_result(content: Content) -> Content:
    return _add_settings(content, "settings") | {"space": _migrate_space(content["space"])}


def migrate_checkpoint(arrays: Content) -> Content:
    """The optimizer's keys are left to `migrate_optimizer_state`."""
    history = arrays["history"]
    fields = [("threshold" if name == "bar" else name, history.dtype[name]) for name in history.dtype.names]
    return _rename_keys(arrays, _WARM_START_KEYS) | {"history": history.view(fields)}


def migrate_optimizer_state(state: Mapping[str, Any]) -> Content:
    """Return `state` with current keys. Users save `Optimizer.state()` themselves, so it carries no version."""
    migrated = {}
    for key, value in state.items():
        subpopulation, name = re.fullmatch(r"(?:team(\d+)_)?(.*)", key).groups()  # type: ignore[union-attr]
        prefix = "" if subpopulation is None else f"subpopulation{subpopulation}_"
        migrated[prefix + _OPTIMIZER_KEYS.get(name, name)] = value
    return migrated


def migrate_job(content: Content) -> Content:
    return _add_settings(_rename_keys(content, {"order": "spec", "leadtime": "version"}), "spec")


def _pop_options(layer: Content) -> Content | None:
    options: Content | None = layer.pop("optimizer_options", layer.pop("optimizer-options", None))
    return options


def _pin_options(options: Content, recipe: str | None, optimizers: list[Any]) -> Content:
    """Return `options`, with the values that make `optimizers` search as they did in format 1."""
    pinned = dict(options)
    if "bat" in optimizers:  # Its velocity was unbounded. JSON has no infinity.
        pinned["bat"] = {"max_speed": 1e9} | options.get("bat", {})
    if "pso" in optimizers and recipe == "sewing":  # Any options replaced the recipe's c1 and c2.
        pinned["pso"] = {"c1": 2.0, "c2": 2.0} | options.get("pso", {})
    return pinned


def _add_settings(content: Content, key: str) -> Content:
    return content | {key: _ADDED_SETTINGS | content[key]}


def _migrate_encoding(encoding: Content) -> Content:
    return {
        "terms": [_rename_keys(term, _TERM_KEYS) | {"kind": _TERM_KINDS[term["kind"]]} for term in encoding["terms"]]
    }


def _collect_medians(terms: list[Content]) -> dict[str, float]:
    """Return the medians that fill missing values. A date's may be relative to the start, which may have none."""
    numeric_terms = [term for term in terms if term["kind"] == "number"]
    medians = {term["column"]: term["fill"] for term in numeric_terms}
    for term in numeric_terms:
        if start := term.get("since"):
            medians[term["column"]] += medians.setdefault(start, 0.0)
    return medians


def _migrate_space(space: Content) -> Content:
    return {"names": _SVR_PARAMETERS, **space}


def _rename_keys(content: Content, new_names: Mapping[str, str]) -> Content:
    return {new_names.get(key, key): value for key, value in content.items()}
