import numpy as np
import pandas as pd
import pytest

from leadtime.dataset.description import summarize_dataset

DATE_COLUMNS = {"start": "start", "end": "end"}


def get_column_types(dataset):
    return {column.name: column.type for column in dataset.provenance.columns}


def test_identifiers_are_distinguished_from_measurements_and_categories(build, undated_orders):
    rng = np.random.default_rng(1)
    frame = undated_orders.assign(
        counter=np.arange(200) + 500,
        PartID=rng.choice(10**6, 200, replace=False),
        tag=[f"T-{n}" for n in range(200)],
        remark=[f"call the site about crane {n}" for n in range(200)],
        span=rng.choice(10**5, 200, replace=False),
        length=np.arange(200),
        no_of_workers=rng.integers(1, 9, 200),
        customer_id=rng.integers(1, 9, 200),
        description=rng.choice(["a long steel frame with holes", "a short oak door with glass"], 200),
    )
    dataset = build(frame, target="y")
    assert [get_column_types(dataset)[name] for name in ("counter", "PartID", "tag", "remark")] == [
        "identifier"
    ] * 3 + ["text"]
    assert list(dataset.features.select_dtypes(float)) == ["x", "span", "length", "no_of_workers"]
    assert list(dataset.features.select_dtypes("category")) == ["kind", "customer_id", "description"]


def test_ten_thousand_levels_are_a_category(build):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"Part No": rng.integers(0, 10_000, 40_000), "y": rng.random(40_000)})
    assert get_column_types(build(frame, target="y"))["Part No"] == "category"


def test_text_among_numbers_is_missing_and_reported(build, undated_orders):
    undated_orders["x"] = undated_orders["x"].astype(str).mask(undated_orders.index < 3, "ask")
    dataset = build(undated_orders, target="y")
    assert dataset.features["x"].isna().sum() == 3
    assert dataset.provenance.notes == [
        "Cells of 'x' that are not numbers count as missing: 3, such as 'ask' in row 1."
    ]


@pytest.mark.parametrize(
    "transform",
    [
        lambda y: y * 60,
        lambda y: (y / 24).round(1),
        lambda y: np.ceil(y / 7),
        lambda y: np.log(y),
        lambda y: (y * 37.5).mask(y.index % 5 == 0, 1),
        lambda y: [f"{minutes // 60:03.0f}:{minutes % 60:02.0f}" for minutes in y],
    ],
)
def test_transformed_target_is_excluded_unless_forced(build, undated_orders, transform):
    frame = undated_orders.assign(other=transform(undated_orders["y"]))
    assert "gives the answer away" in build(frame, target="y").provenance.columns[-1].reason
    assert list(build(frame, target="y", feature="other").features) == ["x", "kind", "other"]


def test_strong_legitimate_feature_is_kept(build, undated_orders):
    frame = undated_orders.assign(y=3 * undated_orders["x"] + np.random.default_rng(1).normal(0, 0.05, 200))
    assert "x" in build(frame, target="y").features


def test_dates_after_start_and_workday_counts_are_excluded(build, dated_orders):
    week = pd.Timedelta(days=7)
    working = np.busday_count(*(dated_orders[name].to_numpy().astype("datetime64[D]") for name in DATE_COLUMNS))
    frame = dated_orders.assign(
        invoiced=dated_orders["end"] + week, asked=dated_orders["start"] - week, working=working
    )
    assert list(build(frame, **DATE_COLUMNS).features) == ["start", "qty", "product", "asked"]


def test_only_earliest_date_is_kept_without_start_column(build, dated_orders):
    frame = dated_orders.assign(y=(dated_orders["end"] - dated_orders["start"]).dt.days).rename(columns={"end": "b"})
    assert list(build(frame, target="y").features) == ["start", "qty", "product"]


def test_columns_with_placeholders_in_open_cases_are_excluded(build, dated_orders):
    finished, rng = dated_orders["end"] < "2024-01-01", np.random.default_rng(1)
    frame = dated_orders.assign(
        end=dated_orders["end"].where(finished),
        freight=np.where(finished, rng.random(1500), np.nan),
        good=np.where(finished, rng.integers(1, 9, 1500), 0),
        status=np.where(finished, rng.choice(["late", "on time"], 1500), "open"),
        rare=np.where(rng.random(1500) < 0.03, "yes", None),
    )
    dataset = build(frame, **DATE_COLUMNS)
    assert list(dataset.features) == ["start", "qty", "product", "rare"]
    assert dataset.provenance.features_confirmed
    assert not build(frame[finished], **DATE_COLUMNS).provenance.features_confirmed


def test_known_from_keeps_only_its_nonempty_columns(build, undated_orders, write_file):
    frame = undated_orders.assign(
        absent=undated_orders["x"][::-1].to_numpy(), blank=undated_orders["kind"][::-1].to_numpy()
    )
    dataset = build(frame, target="y", known_from=write_file("X,Kind,blank\n1,a,\n"))
    assert (list(dataset.features), dataset.provenance.features_confirmed) == (["x", "kind"], True)


def test_paper_recipes_exclude_incomplete_rows_but_drop_sparse_columns(build_with_split, undated_orders):
    frame = undated_orders.assign(
        x=undated_orders["x"].mask(undated_orders.index < 10),
        seldom=undated_orders["x"].where(undated_orders.index % 4 == 0),
        rework=np.where(undated_orders.index % 9 == 0, "Y", None),
    )
    dataset, split = build_with_split(frame, target="y", recipe="shipyard")
    assert list(dataset.features) == ["x", "kind", "rework"]
    assert (summarize_dataset(dataset, split)[1].set_aside, len(split.test)) == ({"no value in 'x'": 10}, 38)
