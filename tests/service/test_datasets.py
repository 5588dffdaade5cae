import gzip
import hashlib
import io
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from support.calls import (
    AUDITS,
    DATASETS,
    SPEC,
    encode_parquet,
    expect_problem,
    expect_success,
    fetch_all_items,
    make_series_table,
    run_job,
    start_upload,
    upload_table,
)
from support.servers import wait_until

CSV = b"day,flow,site\n2024-01-01,1.5,a\n2024-01-02,,b\n"
COLUMNS = {"day": ["2024-01-01", "2024-01-02"], "flow": [1.5, None], "site": ["a", "b"]}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


@pytest.mark.parametrize(
    "body",
    [
        {"content": CSV},
        {"content": [CSV[:7], CSV[7:]]},
        {"content": gzip.compress(CSV)},
        {"files": {"file": ("flow.csv", CSV)}},
        {"json": COLUMNS},
        {"json": RECORDS},
    ],
    ids=["body", "chunked", "gzip", "form", "columns", "records"],
)
def test_upload_encodings_give_same_table(http, body):
    created = expect_success(http.post(DATASETS, **body))
    assert [column["type"] for column in created["columns"]] == ["date", "number", "text"]
    assert expect_success(http.get(f"{DATASETS}/{created['id']}")) == created
    assert expect_success(http.get(f"{DATASETS}/{created['id']}/data?format=json")) == RECORDS


def test_large_multipart_upload_is_stored_exactly(http):
    table = make_series_table(400_000)
    file = encode_parquet(table)
    created = expect_success(http.post(DATASETS, files={"file": ("große.parquet", file)}))
    assert (created["name"], created["sha256"]) == (
        "große.parquet",
        hashlib.sha256(file).hexdigest(),
    )
    download = http.get(f"{DATASETS}/{created['id']}/data?format=parquet")
    assert pq.read_table(io.BytesIO(download.content)).equals(table)


def test_upload_takes_read_options_from_query(http):
    body = b"day,x\n01/02/2024,1\n02/02/2024,2\n03/03/2024,2\n"
    created = expect_success(http.post(DATASETS, params={"date_order": "mdy"}, content=body))
    assert (
        expect_success(http.get(f"{DATASETS}/{created['id']}/data?format=json"))[0]["day"]
        == "2024-01-02"
    )
    assert "dateorder" in expect_problem(
        http.post(DATASETS, params={"dateorder": "mdy"}, content=body), 422
    )


def test_download_header_escapes_dataset_name(http):
    created = expect_success(http.post(DATASETS, params={"name": '../a"; x=é.csv'}, content=CSV))
    header = http.get(f"{DATASETS}/{created['id']}/data").headers["content-disposition"]
    assert header == "attachment; filename*=utf-8''a%22%3B%20x%3D%C3%A9.csv"


@pytest.mark.parametrize(
    "body",
    [
        {"content": b""},
        {"content": encode_parquet(make_series_table())[:-20]},
        {"files": {"file": ("a.csv", CSV)}, "data": {"decimal": ","}},
        {
            "content": b'--x\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + CSV,
            "headers": {"Content-Type": "multipart/form-data; boundary=x"},
        },
    ],
    ids=["empty", "truncated parquet", "option in form", "truncated form"],
)
def test_rejected_upload_leaves_no_files(http, deployment, body):
    before = deployment.list_blobs()
    expect_problem(http.post(DATASETS, **body), 422)
    assert deployment.list_blobs() == before
    wait_until(lambda: not deployment.list_scratch_files())


def test_abandoned_upload_leaves_no_files(http, deployment):
    before = fetch_all_items(http, DATASETS)
    with start_upload(deployment.api, 10**6):
        wait_until(deployment.list_scratch_files)
    wait_until(lambda: not deployment.list_scratch_files())
    assert fetch_all_items(http, DATASETS) == before


def test_oversized_upload_is_rejected_before_body(deployment):
    with start_upload(deployment.api, 10**13) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_delete_removes_blob_and_keeps_results(http, deployment, dataset):
    job = run_job(http, AUDITS, SPEC | {"dataset": dataset})
    assert dataset in deployment.list_blobs()
    assert http.delete(f"{DATASETS}/{dataset}").status_code == 204
    assert dataset not in deployment.list_blobs()
    expect_problem(http.get(f"{DATASETS}/{dataset}"), 404)
    expect_problem(http.delete(f"{DATASETS}/{dataset}"), 404)
    assert expect_success(http.get(f"{AUDITS}/{job['id']}")) == job
    assert http.get(f"{AUDITS}/{job['id']}/report").status_code == 200


def test_missing_blob_error_names_dataset(http, deployment, dataset):
    deployment.delete_blob(dataset)
    for response in (
        http.get(f"{DATASETS}/{dataset}/data"),
        http.post(AUDITS, json=SPEC | {"dataset": dataset}),
    ):
        assert f"no file for {dataset}" in expect_problem(response, 500)
    assert http.delete(f"{DATASETS}/{dataset}").status_code == 204


def test_truncated_blob_error_names_dataset(http, deployment, dataset):
    deployment.replace_blob(dataset, encode_parquet(make_series_table())[:-1000])
    for response in (
        http.get(f"{DATASETS}/{dataset}/data?format=parquet"),
        http.post(AUDITS, json=SPEC | {"dataset": dataset}),
    ):
        assert f"{dataset} is damaged" in expect_problem(response, 500)


def test_pagination_lists_each_dataset_once_newest_first(http):
    created = [upload_table(http, make_series_table(10, seed)) for seed in range(5)]
    paged = [item["id"] for item in fetch_all_items(http, DATASETS, limit=2)]
    assert paged[:5] == created[::-1]
    assert paged == [item["id"] for item in fetch_all_items(http, DATASETS, limit=1000)]


def test_uploads_with_same_idempotency_key_create_one_dataset(http, deployment):
    before, key = deployment.list_blobs(), {"Idempotency-Key": "upload"}
    with ThreadPoolExecutor(4) as pool:
        created = set(
            pool.map(lambda _: upload_table(http, make_series_table(), headers=key), range(4))
        )
    assert len(created) == 1
    assert deployment.list_blobs() == before | created
    assert "Idempotency-Key" in expect_problem(http.post(DATASETS, content=CSV, headers=key), 422)
