"""Filters of lists and history, which never read a full request or result."""

from collections import Counter
from datetime import datetime, timedelta, timezone

from support.calls import AUDITS, SPEC, expect_problem, expect_success, fetch_all_items, run_job


def make_two_model_request(dataset):
    """Return an audit request with a perfect model and a model that is noise."""
    model = {"kind": "value", "horizon": 0}
    models = [
        model | {"name": f"{name} {dataset}", "column": column}
        for name, column in (("perfect", "level"), ("noise", "other"))
    ]
    return SPEC | {"dataset": dataset, "horizons": [0], "models": models}


def test_audit_list_filters_by_verdict_model_and_gate(http, dataset):
    job = run_job(http, AUDITS, make_two_model_request(dataset) | {"gate": {"min_skill": 0.5}})
    perfect, noise = job["result"]["horizons"][0]["models"]
    assert perfect["verdict"] != noise["verdict"]
    (item,) = fetch_all_items(http, AUDITS, dataset=dataset)
    assert item["models"] == [
        {"name": model["name"], "verdicts": {model["verdict"]: 1}} for model in (perfect, noise)
    ]
    assert (item["request"], item["left_out"]) == (job["request"], [])
    assert (item["gate"], item["dataset_name"]) == ("fail", "table")

    def is_matched(**filters):
        return fetch_all_items(http, AUDITS, dataset=dataset, **filters) == [item]

    assert is_matched(verdict=perfect["verdict"])
    assert is_matched(verdict=noise["verdict"], model=noise["name"])
    assert not is_matched(verdict=perfect["verdict"], model=noise["name"])
    assert is_matched(gate="fail")
    assert not is_matched(gate="pass")


def test_date_filters_are_inclusive(http, dataset):
    created_at = datetime.fromisoformat(
        run_job(http, AUDITS, SPEC | {"dataset": dataset})["created_at"]
    )
    east = created_at.astimezone(timezone(timedelta(hours=9)))
    day = timedelta(1)
    second = timedelta(0, 1)
    for start, end, count in [
        (created_at.date(), created_at.date(), 1),
        (east, east, 1),
        ("0001-01-01T00:00+09:00", "9999-12-31", 1),
        (created_at.date() + day, created_at.date() + day, 0),
        (created_at.date() - day, created_at.date() - day, 0),
        (east + second, created_at.date(), 0),
        (created_at.date(), east - second, 0),
    ]:
        assert (
            len(fetch_all_items(http, AUDITS, dataset=dataset, **{"from": start, "to": end}))
            == count
        )
    assert "2024-03-31" in expect_problem(http.get(AUDITS, params={"to": "31/3/2024"}), 422)


def test_lists_and_history_do_not_read_request_or_result(http, deployment, dataset):
    leads, name = list(range(1, 121)), f"long {dataset}"
    models = [SPEC["models"][0] | {"name": name, "horizon": lead} for lead in leads]
    overrides = {"estimator": "histogram", "precision": 1, "tags": {"run": "long"}}
    job = run_job(
        http, AUDITS, SPEC | overrides | {"dataset": dataset, "horizons": leads, "models": models}
    )
    deployment.execute_sql(
        "UPDATE jobs SET request = '?', result = '?' WHERE id = :id", id=job["id"]
    )
    (item,) = fetch_all_items(http, AUDITS, model=name)
    (entry,) = fetch_all_items(http, "/v1/history", model=name)
    assert job["id"] in http.get("/").text
    assert http.delete(f"{AUDITS}/{job['id']}").status_code == 204

    assert item["left_out"] == ["models"]
    assert item["request"] | {"models": models} == job["request"]
    horizons = job["result"]["horizons"]
    assert item["models"][0]["verdicts"] == Counter(h["models"][0]["verdict"] for h in horizons)
    assert entry["tags"] == {"run": "long"}
    assert [(row["horizon"], row["error"], row["minimum_error"]) for row in entry["horizons"]] == [
        (h["horizon"], h["models"][0]["error"], h["observed"]["minimum_error"]) for h in horizons
    ]
    assert expect_success(http.get("/v1/history", params={"model": name}))["items"] == []
