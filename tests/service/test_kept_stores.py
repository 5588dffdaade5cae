import json
import shutil

import pytest

from support.calls import AUDITS, expect_success, fetch_all_items, wait_until_finished
from support.servers import run_server
from tests.service.keep_store import STORES


def contains_json(actual, expected):
    """Return whether `actual` contains `expected`. A later version may add fields."""
    if isinstance(expected, dict):
        return all(
            name in actual and contains_json(actual[name], value)
            for name, value in expected.items()
        )
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(contains_json, actual, expected))
    return actual == expected


@pytest.mark.parametrize("archive", sorted(STORES.iterdir()), ids=lambda archive: archive.stem)
def test_store_of_earlier_release_opens_and_finishes_queued_job(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with run_server(tmp_path) as server, server.client(expected["key"]) as http:
        for path, expected_json in expected["replies"].items():
            assert contains_json(expect_success(http.get(path)), expected_json), path
        (model,) = expected["replies"][f"{AUDITS}/{expected['audit']}"]["result"]["horizons"][0][
            "models"
        ]
        (summary,) = fetch_all_items(http, AUDITS, tag="run:kept", verdict=model["verdict"])
        assert summary["models"] == [{"name": model["name"], "verdicts": {model["verdict"]: 1}}]
        assert http.get(f"{AUDITS}/{expected['audit']}/report").status_code == 200
        assert (
            wait_until_finished(http, AUDITS, {"id": expected["queued"]})["status"] == "succeeded"
        )
