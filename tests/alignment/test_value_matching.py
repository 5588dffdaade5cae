"""Values are compared by meaning, whatever their precision, magnitude or spelling."""

import numpy as np
import pandas as pd
import pytest

from fanobound import AuditSpec, InputError, audit
from fanobound.alignment.audit_data import AuditData
from fanobound.tables.load import load
from fanobound.tables.options import ReadOptions

NOISE = np.random.default_rng(0).standard_normal((2, 400))
VALUE_MODEL = {"name": "m", "kind": "value", "column": "f", "horizon": 0}


def align_table(table, model=VALUE_MODEL, event=None, **fields):
    """Return the pairs of the first horizon, and the notes by code."""
    event = {"column": "y"} | (event or {"threshold": 1})
    data = AuditData(AuditSpec.from_fields(fields, event=event, models=[model]), load(table), {})
    notes = {note.code: note.message for note in data.diagnostics}
    return data.build_pairs(data.targets[0], data.horizons[0])[0], notes


@pytest.mark.parametrize("single", ["y", "f", "level", None])
@pytest.mark.parametrize("operator", [">=", ">", "<=", "<"])
def test_tie_is_compared_at_coarser_precision(single, operator):
    table = pd.DataFrame({"y": [0.1 + 0.2, 0.7], "f": [0.3, 0.1 * 7], "level": [0.3, 0.7]})
    table = table.astype({single: "f4"} if single else {})
    pairs, _ = align_table(table, event={"threshold": "level", "operator": operator})
    expected = [operator.endswith("=")] * 2
    assert pairs.outcomes.is_event.tolist() == pairs.forecasts[0].alert.tolist() == expected


def test_repeated_outcomes_may_differ_by_rounding_error_only():
    table = {"t": [1, 1, 2, 2], "y": [1, 1 - 1e-15, 0, 1e-15], "f": [0] * 4}
    assert align_table(table, time="t")[0].outcomes.is_event.tolist() == [True, False]
    with pytest.raises(InputError, match="two different values"):
        align_table(table | {"y": [1, 1 - 1e-9, 0, 0]}, time="t")


def test_equal_count_events_get_equal_probabilities():
    table = {"y": [0, 1, 3], "a": [0, 0, 1], "b": [0, 1, 2], "c": [1, 2, 4]}
    model = {"name": "m", "kind": "quantiles", "quantiles": {0.1: "a", 0.5: "b", 0.9: "c"}}
    first, second = (
        align_table(table, model | {"horizon": 0}, event)[0].forecasts[0]
        for event in ({"threshold": 1}, {"threshold": 0, "operator": ">"})
    )
    assert first.values.tolist() == second.values.tolist()
    assert first.alert.tolist() == [False, True, True]


def test_quantile_event_among_ties_is_noted():
    event = {"quantile": 0.95}
    assert not align_table({"y": NOISE[0], "f": NOISE[1]}, event=event)[1]
    _, notes = align_table({"y": np.arange(400) % 10 // 7, "f": NOISE[1]}, event=event)
    assert "makes 30.0%" in notes["tied_quantile"]


@pytest.mark.parametrize("scale", [1e-200, 1e160])
def test_extreme_magnitude_is_rejected(scale):
    table = {"y": NOISE[0], "f": NOISE[1], "x": NOISE[0] * scale}
    for fields in ({"event": {"column": "x", "sigma": 1}}, {"observables": ["x"]}):
        with pytest.raises(InputError, match=r"'x' has values near .* rescale"):
            align_table(table, **fields)


def test_sigma_threshold_does_not_overflow_on_outlier():
    table = {"y": np.append(NOISE[0, 1:], 1e160), "f": NOISE[1]}
    pairs, _ = align_table(table, event={"sigma": 3}, missing=[])
    assert pairs.outcomes.event_rows.tolist() == [399]


def test_levels_are_read_by_value():
    levels = ["0", "0.1", "0.9", "1", "0.0", "0.100", "9e-1", "1.0"]
    table = {"t": np.repeat([1, 2], 4), "y": [0.5] * 8, "level": levels, "f": [-9, 0, 2, 99] * 2}
    model = VALUE_MODEL | {"kind": "quantiles", "level_column": "level"}
    pairs, notes = align_table(table, model, time="t")
    assert list(pairs.forecasts[0].model.quantiles) == [0.1, 0.9]
    assert pairs.forecasts[0].values == pytest.approx([0.5, 0.5])
    assert list(notes) == ["levels_skipped"]


@pytest.mark.parametrize(("other", "expected"), [("02", None), ("US", "NA")])
def test_null_token_among_padded_numbers_is_blank(tmp_path, other, expected):
    (path := tmp_path / "sites.csv").write_text(f"site,y\n01,1\n{other},2\nNA,3\n")
    assert load(path).read_column("site").to_pylist() == ["01", other, expected]


def test_repairs_and_expansions_are_noted():
    table = {"y": [1, 2, 3], "e_sd": [1, 1, 1]} | {f"e_{n}": [n, n, -n] for n in range(20)}
    ensemble = {"name": "m", "kind": "ensemble", "members": "e_*", "horizon": 0}
    assert (
        "21 members of model 'm' are 'e_sd'" in align_table(table, ensemble)[1]["pattern_expanded"]
    )
    model = {"name": "m", "kind": "quantiles", "quantiles": {0.1: "e_1", 0.9: "e_2"}, "horizon": 0}
    _, notes = align_table(table, model, row_order=True, observables=["e_1"], history=[2, 3])
    assert notes["quantiles_crossed"].startswith("In 1 forecasts")
    assert notes["lag_too_long"].startswith("history lists 3:")


def test_absent_name_error_lists_read_options(tmp_path):
    rows = "".join(f"{n} {n % 3}.5 {n % 4}.5\n" for n in range(30))
    (path := tmp_path / "gauge.txt").write_text("North Bank Gauge\n" + rows)
    with pytest.raises(InputError, match=r"no column 'y'.*encoding='utf-8'.*header_line=1"):
        align_table(path)
    with pytest.raises(InputError, match=r"no row has 'x'.*header_line=1"):
        audit(path, event={"column": "Bank"}, observables="Gauge", horizons=0, where={"North": "x"})
    table = load(path, ReadOptions(header_line=0))
    assert table.read_column("column_1").to_pylist() == [*range(30)]


@pytest.mark.parametrize(
    "versions", [[2, 1, None, 1], ["2024-02-01", "2024-01-09", None, "2024-01-09"]]
)
def test_as_of_selects_latest_version_of_each_row(versions):
    table = {"t": [1] * 4, "s": [*"aaab"], "v": versions, "y": [5, 0, 7, 3], "f": [0] * 4}
    pairs, _ = align_table(table, time="t", series="s", as_of="v")
    assert (pairs.target.quantity.tolist(), pairs.timeline.dropped["repeated"]) == ([5, 3], 2)
    with pytest.raises(InputError, match="as_of"):
        align_table(table, time="t", series="s")
