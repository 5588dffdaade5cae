import numpy as np
import pandas as pd
import pytest

from fanobound import audit
from fanobound.estimators import histogram
from support.families import generate_red_noise


def compute_expected_minimum_error(frame, lead, lags):
    cells = (frame[["x", "y"]] - frame[["x", "y"]].min()) / (0.5 * frame[["x", "y"]].std(ddof=0))
    inputs = [np.floor(cells).reindex(frame.index - lead - lag).to_numpy() for lag in [0, *lags]]
    pairs = pd.DataFrame(np.hstack(inputs)).assign(event=(frame.level >= 1.5).to_numpy())
    pairs = pairs[(frame.index - lead).isin(frame.index)]
    counts = pairs.groupby(list(pairs.columns[:-1]), dropna=False).event.agg(["sum", "size"])
    return np.minimum(counts["sum"], counts["size"] - counts["sum"]).sum() / len(pairs)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("lags", [[], [2]])
@pytest.mark.parametrize("sampled", [False, True])
def test_minimum_error_matches_pandas_groupby(gaps, lags, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(histogram, "MIN_SAMPLE_ROWS", 1000)
    rng = np.random.default_rng(0)
    x, y = generate_red_noise(rng, 2, 20_000)
    frame = pd.DataFrame({"x": x, "y": np.where(rng.random(len(y)) < 0.05, np.nan, y)})
    frame = frame.assign(level=x + y, t=frame.index)[rng.random(len(x)) >= 0.1 * gaps]

    result = audit(
        frame.reset_index(drop=True),
        time="t",
        event={"column": "level", "threshold": 1.5},
        observables=["x", "y"],
        history=lags,
        horizons=[0, 1, 7],
        estimator="histogram",
        precision=0.5,
    )

    for row in result.horizons:
        expected = compute_expected_minimum_error(frame, row.horizon, lags)
        assert row.observed.minimum_error.value == pytest.approx(expected, abs=1e-12)
        assert lags or row.observed.warning is None


@pytest.mark.parametrize("miss_cost", [1, 200])
def test_sparse_cells_give_inconclusive_verdict(miss_cost):
    columns = np.random.default_rng(0).standard_normal((7, 20_000))
    (row,) = audit(
        dict(zip("abcdefg", columns, strict=True)),
        event={"column": "g", "sigma": 2},
        observables=list("abcdef"),
        models=[{"name": "m", "column": "a", "kind": "value", "horizon": 0}],
        estimator="histogram",
        precision=0.1,
        miss_cost=miss_cost,
    ).horizons

    assert row.observed.minimum_error.normalized < 0.05
    assert row.observed.minimum_error.normalized_high > 0.95
    assert row.observed.challenger_error.normalized > 0.95
    assert row.models[0].verdict == "inconclusive"
    assert "too sparse" in row.models[0].explanation


def test_outlier_and_forty_observables_need_no_dense_grid():
    columns = np.random.default_rng(0).standard_normal((40, 6)) * 1e-9
    columns[:, -1] = 1e300
    table = {f"x{i}": column for i, column in enumerate(columns)}
    (row,) = audit(
        table | {"event": [0, 0, 0, 0, 0, 1]},
        event={"column": "event"},
        observables=list(table),
        horizons=[0],
        estimator="histogram",
        precision=1e-6,
    ).horizons
    assert row.observed.minimum_error.value == 0


def test_held_out_frequencies_exclude_the_gap():
    # Each cell is a segment of 100 rows, so only adjacent rows can predict its outcome.
    segment = (np.arange(20_000) + 50) // 100
    request = {"event": {"column": "event"}, "observables": ["segment"], "estimator": "histogram"}
    table = {"segment": np.char.add("s", segment.astype(str)), "event": segment % 4 == 1}
    (row,) = audit(table, request, horizons=[100], precision=1, row_order=True).horizons
    assert row.observed.minimum_error.normalized == 0
    assert row.observed.challenger_error.normalized == 1
