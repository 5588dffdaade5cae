import re

import pytest
from pydantic import ValidationError

from fanobound.systems.requests import KolmogorovRequest, RosslerRequest


def get_error_message(request_class, **fields):
    with pytest.raises(ValidationError) as raised:
        request_class(**fields)
    return raised.value.errors()[0]["msg"]


def test_default_grid_is_converged():
    assert [KolmogorovRequest(reynolds=reynolds).side for reynolds in (40, 100)] == [48, 64]


def test_long_runs_and_paper_grid_are_accepted():
    assert RosslerRequest(duration=1e6).row_count == 10**7
    assert KolmogorovRequest(duration=1e5, trajectories=64).side == 64
    assert KolmogorovRequest(grid=256).side == 256


@pytest.mark.parametrize(
    ("request_class", "fields", "field"),
    [
        (KolmogorovRequest, {"grid": 32}, "grid"),
        (KolmogorovRequest, {"grid": 64, "reynolds": 500, "duration": 10}, "grid"),
        (KolmogorovRequest, {"grid": 16, "reynolds": 1, "forcing_wavenumber": 8}, "grid"),
        (KolmogorovRequest, {"reynolds": 10_000, "duration": 10}, "reynolds"),
        (KolmogorovRequest, {"reynolds": 2000, "duration": 10}, "reynolds"),
        (KolmogorovRequest, {"reynolds": 10_000, "duration": 10, "grid": 256}, "reynolds"),
        (KolmogorovRequest, {"reynolds": 10_000, "duration": 10, "grid": 64}, "reynolds"),
        (KolmogorovRequest, {"duration": 1e6}, "duration"),
        (KolmogorovRequest, {"duration": 1e9}, "duration"),
        (KolmogorovRequest, {"duration": 1e5, "grid": 256, "trajectories": 4}, "duration"),
        (KolmogorovRequest, {"duration": 1e5, "forcing_wavenumber": 1}, "duration"),
        (RosslerRequest, {"duration": 1e6, "step": 0.01}, "duration"),
    ],
)
def test_error_message_suggests_valid_value(request_class, fields, field):
    message = get_error_message(request_class, **fields)
    suggested = re.search(rf"{field} of at (?:least|most) ([\d,]*\d)", message)[1]
    value = int(suggested.replace(",", ""))
    assert getattr(request_class(**fields | {field: value}), field) == value


@pytest.mark.parametrize(
    ("request_class", "fields", "expected"),
    [
        (RosslerRequest, {"duration": 0.1}, "at least two steps"),
        (RosslerRequest, {"horizons": [0.25]}, "0.25 is not a multiple of step=0.1"),
        (RosslerRequest, {"horizons": [20], "duration": 10}, "shorter than the duration"),
        (RosslerRequest, {"horizons": range(1, 50), "duration": 1e6}, "at most 20 horizons"),
        (KolmogorovRequest, {"grid": 100}, "should be 16, 24"),
        (KolmogorovRequest, {"duration": 1, "trajectories": 6}, "at most 5 trajectories"),
        (KolmogorovRequest, {"spin_up": 1e6}, "shorter spin_up"),
        (KolmogorovRequest, {"snapshot_step": 1}, "needs snapshots"),
        (KolmogorovRequest, {"snapshots": "velocity", "snapshot_step": 0.05}, "multiple of step"),
        (KolmogorovRequest, {"snapshots": "velocity", "snapshot_step": 0.1}, "20,000 snapshots"),
    ],
)
def test_error_message_names_cause(request_class, fields, expected):
    assert expected in get_error_message(request_class, **fields)
