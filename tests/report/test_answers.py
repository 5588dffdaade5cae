"""The three answers that open a report never say more than the result does."""

import pytest

from fanobound.report.answers import build_answers
from fanobound.report.group_charts import build_grids, sort_by_time
from fanobound.report.highlights import find_leading_model
from fanobound.report.summary import list_action_lines
from fanobound.report.time_axis import TimeAxis
from tests.audits import (
    make_audit_result,
    make_error_rate,
    make_horizon_result,
    make_model_result,
    make_station_groups,
)


def get_answers(*horizons, **fields):
    audit_result = make_audit_result(*horizons, **fields)
    return list(build_answers(audit_result, find_leading_model(audit_result.horizons)).values())


def make_skilled_model(value, low, high, verdict="skilful", **fields):
    skill = {"value": value, "low": low, "high": high}
    return make_model_result(skill=skill, reference="persistence", verdict=verdict, **fields)


@pytest.mark.parametrize(
    ("model_result", "good", "better"),
    [
        (make_model_result(), "Yes", "Not with these inputs"),
        (
            make_model_result(error=make_error_rate(1), verdict="no_skill"),
            "No",
            "Not with these inputs",
        ),
        (make_skilled_model(0.5, 0.3, 0.7), "Yes", "Perhaps"),
        (make_skilled_model(0.1, -0.1, 0.3), "Not surely", "Perhaps"),
        (
            make_skilled_model(0.5, 0.3, 0.7, "beats_limit"),
            "Yes, if it is honest",
            "These inputs cannot tell",
        ),
        (make_skilled_model(-0.5, -0.7, -0.3, "improvable"), "No", "Yes"),
        (
            make_skilled_model(0.9, 0.8, 1, "inconclusive", doubt="Few."),
            *["The data cannot tell"] * 2,
        ),
    ],
)
def test_answers_follow_verdict_and_skill_interval(model_result, good, better):
    assert [answer.short for answer in get_answers(make_horizon_result(1, [model_result]))[:2]] == [
        good,
        better,
    ]


def test_answer_names_the_horizons_that_have_skill():
    good, *_ = get_answers(
        make_horizon_result("1d"),
        make_horizon_result("2d", [make_model_result(error=make_error_rate(1.2))]),
    )
    assert good.short == "Yes, at 1d"
    assert "59% lower" in good.reason
    assert "At horizon 2d, its error is 20% higher" in good.reason


def test_answers_restate_headroom_and_next_step_of_most_improvable_horizon():
    def make_horizon(lead, fraction, action):
        headroom = {"value": fraction, "low": 0.1, "high": 0.6}
        next_step = {"action": action, "text": f"Do {action}."}
        return make_horizon_result(
            lead, [make_model_result(verdict="improvable", headroom=headroom, next_step=next_step)]
        )

    _, better, first = get_answers(
        make_horizon(1, 0.2, "change_model"), make_horizon(2, 0.4, "recalibrate")
    )
    assert (
        "horizon 2, a better model could remove about 40% of its error (10% to 60%)"
        in better.reason
    )
    assert first[:2] == ("Recalibrate the forecasts", "At horizon 2: Do recalibrate.")


def test_leading_model_has_no_doubt():
    models = [
        make_model_result("leak", error=make_error_rate(0), doubt="It is the outcome."),
        make_model_result("fair"),
    ]
    assert (
        find_leading_model(
            [
                make_horizon_result(
                    1, [*models, make_model_result("poor", error=make_error_rate(0.9))]
                )
            ]
        )
        == "fair"
    )


def test_worst_group_is_named_and_drawn_first():
    rows = [make_station_groups(lead, broken=7 if lead == 38 else None) for lead in range(1, 61)]
    _, better, first = get_answers(*rows)
    assert "station 7: at horizon 38" in better.reason
    assert first.short == "Look into station 7"
    (grid,) = build_grids(rows, "m")
    values, cells = next(iter(grid.rows.items()))
    assert values == ("station 7",)
    assert [cell.group.horizon for cell in cells if cell.is_improvable] == [38]


@pytest.mark.parametrize(
    "ordered",
    [["2", "9", "10"], ["DJF", "MAM", "JJA", "SON"], ["2023-12", "2024-02"], ["May", "June"]],
)
def test_time_groups_are_sorted(ordered):
    groups = [make_horizon_result(group={"month": value}) for value in reversed(ordered)]
    assert [group.group["month"] for group in sort_by_time(groups)] == ordered


@pytest.mark.parametrize(
    ("first", "last", "label", "time"),
    [
        ("1985-01-01", "2024-12-31", "2000", "2000-01-01"),
        ("2023-11", "2024-09", "Apr 2024", "2024-04"),
        ("2024-03-01T05:00:00Z", "2024-03-02T01:00:00Z", "12:00", "2024-03-01T12:00:00Z"),
        (3, 88.5, "50", 50),
    ],
)
def test_time_axis_positions_labels(first, last, label, time):
    axis = TimeAxis([last, first])
    assert (axis.get_position(first), axis.get_position(last)) == (0, 1)
    positions = {tick.label: tick.position for tick in axis.ticks}
    assert positions[label] == pytest.approx(100 * axis.get_position(time), abs=0.01)


def test_doubt_is_reported_among_horizons_with_same_verdict():
    doubted = make_model_result(verdict="inconclusive", doubt="It skips.", explanation="It skips.")
    unsure = make_model_result(verdict="inconclusive", excess=make_error_rate(0.3))
    assert list_action_lines(
        make_audit_result(make_horizon_result(1, [doubted]), make_horizon_result(2, [unsure]))
    ) == ["“m” cannot be judged at horizons 1 and 2. At horizon 1: It skips."]
