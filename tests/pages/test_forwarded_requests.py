"""A service without API keys must not serve the clients of a reverse proxy."""

import socket

import pytest

from fanobound.settings import Settings
from fanobound.store import keys
from fanobound.store.database import Database
from support.calls import DATASETS, expect_problem
from support.servers import run_server

PROXY_HEADERS = [
    {"Forwarded": "for=192.0.2.1"},
    {"X-Forwarded-For": "192.0.2.1"},
    {"X-Forwarded-For": "127.0.0.1"},
    {"X-Forwarded-Host": "audits.example"},
    {"X-Forwarded-Proto": "https"},
    {"X-Real-IP": "192.0.2.1"},
    {"Via": "1.1 proxy"},
    {"Upgrade-Insecure-Requests": "1", "Connection": ""},
]


def send_nginx_request(server, extra_header=""):
    """Return the response to the request that nginx 1.22 sends for a bare `proxy_pass`."""
    host = server.url.removeprefix("http://")
    request = f"GET {DATASETS} HTTP/1.0\r\nHost: {host}\r\nConnection: close\r\n{extra_header}\r\n"
    with socket.create_connection(("127.0.0.1", int(host.rpartition(":")[2])), 120) as connection:
        connection.sendall(request.encode())
        with connection.makefile() as response:
            return response.read()


@pytest.mark.parametrize("headers", PROXY_HEADERS)
def test_keyless_service_rejects_proxy_headers(http, headers):
    for method, path in (("GET", "/"), ("GET", DATASETS), ("POST", "/new/example")):
        assert "fanobound keys create" in expect_problem(
            http.request(method, path, headers=headers), 403
        )


def test_keyless_service_rejects_http_1_0(server):
    response = send_nginx_request(server)
    assert response.startswith("HTTP/1.1 403")
    assert "fanobound keys create" in response


def test_service_with_keys_accepts_forwarded_requests(tmp_path):
    with run_server(tmp_path, "--no-worker") as server:
        database = Database(Settings(data_dir=tmp_path))
        key = keys.create_key(database, "floods")[1]
        database.engine.dispose()
        with server.client(key) as http:
            assert {http.get(DATASETS, headers=h).status_code for h in PROXY_HEADERS} == {200}
        response = send_nginx_request(server, f"Authorization: Bearer {key}\r\n")
        assert response.startswith("HTTP/1.1 200")
