"""The requests that the service sends to S3, and its handling of S3's errors."""

import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fanobound.errors import InputError
from fanobound.problems import HttpError
from fanobound.store import blobs
from support.calls import DATASETS, encode_parquet, expect_problem, make_series_table
from support.deployments import SKIP_REASON, create_deployment, is_available
from support.servers import build_environment

KEYS = {"AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": "secret"}


@pytest.fixture(autouse=True)
def set_aws_environment(monkeypatch, tmp_path):
    """A function that replaces all AWS_* variables. No file in the home directory is read."""

    def set_variables(**settings):
        files = {"AWS_CONFIG_FILE": tmp_path / "config", "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in build_environment(files | settings).items():
            monkeypatch.setenv(name, value)

    return set_variables


@pytest.fixture
def mock_s3():
    """A mock S3 server that returns `.response` to every request and records `.requests`."""

    class Handler(BaseHTTPRequestHandler):
        def send_mock_response(self):
            server.requests.append((self.command, self.path, self.headers["Authorization"]))
            status, code = server.response
            body = f"<Error><Code>{code}</Code></Error>".encode() if code else b""
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = send_mock_response

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.response = [], (204, None)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_delete_sends_single_object_request(set_aws_environment, mock_s3):
    set_aws_environment(AWS_ENDPOINT_URL=mock_s3.url, **KEYS)
    blobs.S3Blobs("s3://bucket/prefix").delete("id")
    assert [request[:2] for request in mock_s3.requests] == [
        ("DELETE", "/bucket/prefix/id.parquet")
    ]


@pytest.mark.parametrize(
    ("status", "code", "expected_message"),
    [
        (301, "PermanentRedirect", "AWS_REGION"),
        (400, "AuthorizationHeaderMalformed", "AWS_REGION"),
        (403, "InvalidAccessKeyId", "AWS_ACCESS_KEY_ID"),
        (403, "SignatureDoesNotMatch", "AWS_SECRET_ACCESS_KEY"),
        (403, "AccessDenied", "s3:ListBucket"),
        (404, "NoSuchBucket", "FANOBOUND_BLOB_URL"),
        (503, "SlowDown", "Try again"),
    ],
)
def test_s3_error_message_names_cause(set_aws_environment, mock_s3, status, code, expected_message):
    set_aws_environment(AWS_ENDPOINT_URL=mock_s3.url, **KEYS)
    mock_s3.response = status, code
    with pytest.raises(HttpError, match=expected_message) as raised:
        blobs.S3Blobs("s3://bucket").check_access()
    assert (raised.value.status == 503) == (expected_message == "Try again")


def test_profile_supplies_unset_variables(set_aws_environment, mock_s3, tmp_path):
    (tmp_path / "config").write_text(
        "[profile lab]\nregion = eu-north-1\naws_access_key_id = lab\naws_secret_access_key = s\n"
    )
    for overrides in ({}, KEYS | {"AWS_REGION": "sa-east-1"}):
        set_aws_environment(AWS_ENDPOINT_URL=mock_s3.url, AWS_PROFILE="lab", **overrides)
        blobs.S3Blobs("s3://bucket").delete("id")
    signers = [request[2].split("Credential=")[1].split("/") for request in mock_s3.requests]
    assert [(key, region) for key, _, region, *_ in signers] == [
        ("lab", "eu-north-1"),
        ("variable", "sa-east-1"),
    ]
    set_aws_environment(AWS_ENDPOINT_URL=mock_s3.url, AWS_PROFILE="absent")
    with pytest.raises(InputError, match="absent"):
        blobs.S3Blobs("s3://bucket")


@pytest.mark.skipif(not is_available("postgres"), reason=SKIP_REASON)
def test_real_s3_reports_wrong_credentials(tmp_path):
    with (
        create_deployment("postgres", tmp_path) as deployment,
        deployment.create_server("--no-worker", AWS_SECRET_ACCESS_KEY="wrong") as server,
        server.client() as http,
    ):
        assert "AWS_SECRET_ACCESS_KEY" in expect_problem(http.get("/readyz"), 503)
        response = http.post(DATASETS, content=encode_parquet(make_series_table()))
        assert "AWS_SECRET_ACCESS_KEY" in expect_problem(response, 500)


def test_unresponsive_s3_times_out(set_aws_environment, monkeypatch, tmp_path):
    for name in ("METADATA_TIMEOUT", "TRANSFER_TIMEOUT"):
        monkeypatch.setattr(blobs, name, 0.1)
    (file := tmp_path / "table").write_bytes(b"data")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        set_aws_environment(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{listener.getsockname()[1]}", **KEYS
        )
        bucket = blobs.S3Blobs("s3://bucket")
        for call in (
            bucket.check_access,
            lambda: bucket.put_file("id", file),
            lambda: bucket.fetch_file("id", tmp_path),
            lambda: bucket.delete("id"),
        ):
            with pytest.raises(HttpError, match="cannot be reached"):
                call()
