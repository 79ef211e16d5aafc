"""The names of a model's output columns."""

from collections.abc import Collection, Iterable

DEFAULT_QUANTILES = {"p80": 0.8, "p90": 0.9}
DURATION_COLUMNS = ("prediction", "mean", *DEFAULT_QUANTILES)


def format_quantile_name(level: float) -> str:
    """Return "p95" for 0.95, and "p97.5" for 0.975."""
    return f"p{level * 100:.7g}"


def map_finish_columns(quantile_names: Iterable[str]) -> dict[str, str]:
    """Return each finish date column, and the duration column that it adds to the start."""
    return {"finish": "prediction", **{f"finish_{name}": name for name in quantile_names}}


def rename_inputs(input_names: Iterable[str], output_names: Collection[str]) -> list[str]:
    """Return `input_names`, with the suffix `_input` on each name that is also in `output_names`."""
    names = list(input_names)
    for index, name in enumerate(names):
        if name in output_names:
            renamed = f"{name}_input"
            while renamed in names:
                renamed += "_"
            names[index] = renamed
    return names
