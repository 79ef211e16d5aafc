import pickle

import pytest

import leadtime


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("The table has no column 'hours'.", []),
        ("`end` requires `start`.", ["end", "start"]),
        ('Set `as_of`, or `split="random"`, or `overwrite=True`.', ["as_of", "split", "overwrite"]),
        ('`date_format` is ambiguous. Set `date_format="%d/%m/%Y"`.', ["date_format"]),
        ("Finish the run with `leadtime resume run`.", []),
    ],
)
def test_settings_lists_distinct_references_in_order(message, expected):
    assert leadtime.LeadtimeError(message).settings == expected


def test_settings_survive_pickling():
    """Ray pickles an exception that a task raises."""
    error = pickle.loads(pickle.dumps(leadtime.InputError("`end` requires `start`.")))
    assert (type(error), error.settings) == (leadtime.InputError, ["end", "start"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"target": "hours", "population": 1}, ["population"]),
        ({"end": "hours"}, ["end", "start"]),
        ({"target": "hours", "feature": "width", "drop": "width"}, ["feature", "drop"]),
        ({"target": "hours", "backend": "local", "address": "auto"}, ["address", "backend"]),
    ],
)
def test_api_error_names_settings_without_flags(orders, settings, expected):
    with pytest.raises(leadtime.InputError) as raised:
        leadtime.inspect(orders, **settings)
    assert raised.value.settings == expected
    assert "--" not in str(raised.value)


def test_used_output_directory_error_names_out(orders, run_directory, fast_settings):
    with pytest.raises(leadtime.InputError) as raised:
        leadtime.tune(orders, target="hours", out=run_directory, **fast_settings)
    assert raised.value.settings == ["out"]
