import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("recipe", ["auto", "shipyard"])
@pytest.mark.parametrize("identifiers", [{}, {"key": [f"A-{n}" for n in range(600)]}, {"counter": np.arange(600)}])
def test_duplicates_stay_on_one_side_of_every_split(build_with_split, undated_orders, recipe, identifiers):
    frame = pd.concat([undated_orders] * 3).sample(frac=1, random_state=0).assign(**identifiers)
    dataset, split = build_with_split(frame, target="y", recipe=recipe)
    originals = frame.index.to_numpy()
    folds = [(split.train[fit], split.train[validation]) for fit, validation in split.folds]
    for fit, validation in [(split.train, split.test), *folds]:
        assert not set(originals[fit]) & set(originals[validation])
    assert pd.Series(dataset.groups).groupby(originals).nunique().max() == 1
    assert (len(split.test), split.group) == (pytest.approx(120, abs=3), None)


@pytest.mark.parametrize(("level_count", "noise"), [(5, 0), (5, 3), (60, 30), (10**9, 3)])
def test_rows_that_agree_by_chance_do_not_change_the_split(build_with_split, level_count, noise):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, level_count, 300)
    frame = pd.DataFrame({"kind": levels / 7, "y": 1 + levels**2 % 7 + rng.integers(0, noise + 1, 300)})
    dataset, split = build_with_split(frame, target="y")
    assert dataset.groups is None
    assert split.test.tolist() == build_with_split(frame, target="y", group_duplicates=False)[1].test.tolist()
