from fanobound.store.records import hash_label
from support.calls import (
    AUDITS,
    ROSSLER,
    SPEC,
    expect_success,
    fetch_all_items,
    make_series_table,
    run_job,
    upload_table,
)

IDEMPOTENCY_HEADER = {"Idempotency-Key": "backfill"}


def read_lists(http, verdict):
    return [
        fetch_all_items(http, ROSSLER),
        fetch_all_items(http, AUDITS),
        fetch_all_items(http, AUDITS, verdict=verdict),
        fetch_all_items(http, "/v1/history", model="same"),
    ]


def test_migration_backfills_same_rows_as_service_writes(empty_deployment):
    with empty_deployment.create_server() as server, server.client() as http:
        request = SPEC | {
            "dataset": upload_table(http, make_series_table()),
            "tags": {"b": "1", "a": "2"},
        }
        audit = expect_success(
            http.post(f"{AUDITS}?wait=280", json=request, headers=IDEMPOTENCY_HEADER)
        )
        run_job(http, ROSSLER, {"duration": 10})
        models = [SPEC["models"][0] | {"name": f"model {index:090}"} for index in range(50)]
        run_job(
            http, AUDITS, request | {"models": models, "estimator": "histogram", "precision": 1}
        )
        verdict = audit["result"]["horizons"][0]["models"][0]["verdict"]
        expected = read_lists(http, verdict)
        assert all(expected)
        assert expected[1][0]["left_out"] == ["models"]
        server.stop()

        for statement in (
            "DROP TABLE challengers",
            "DELETE FROM listings",
            "DELETE FROM model_histories",
            f"DELETE FROM labels WHERE label != '{hash_label('model', 'same')}'",
            "UPDATE jobs SET fingerprint = 'unsorted' WHERE idempotency_key IS NOT NULL",
            "UPDATE fanobound_version SET version_num = '0004'",
        ):
            empty_deployment.execute_sql(statement)
        server.start()

        assert read_lists(http, verdict) == expected
        assert expect_success(http.post(AUDITS, json=request, headers=IDEMPOTENCY_HEADER)) == audit
