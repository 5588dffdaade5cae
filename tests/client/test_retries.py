import pickle

import httpx2
import pytest

from fanobound import Client, InputError, ServiceError
from tests.audits import make_audit_spec, make_forecast_table

BUSY = {"title": "Busy", "status": 429, "detail": "Too many jobs."}


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    delays = []
    monkeypatch.setattr("fanobound.client.connection.sleep", delays.append)
    return delays


class LossyTransport(httpx2.HTTPTransport):
    """Sends every request, but drops every other response."""

    sent = 0

    def handle_request(self, request):
        response = super().handle_request(request)
        self.sent += 1
        if self.sent % 2:
            response.close()
            raise httpx2.ReadError("The connection was reset.")
        return response


def make_mock_client(*responses, **options):
    """Return a client whose transport gives `responses` in order, and its recorded requests."""
    requests = []

    def handle_request(request):
        requests.append(request)
        response = responses[min(len(requests), len(responses)) - 1]
        if isinstance(response, Exception):
            raise response
        return httpx2.Response(
            response[0], json=response[1], headers=response[2] if response[2:] else None
        )

    return Client(transport=httpx2.MockTransport(handle_request), **options), requests


def test_lost_response_creates_no_duplicate(server, delays):
    with Client(server.url, transport=LossyTransport()) as client:
        stored = client.datasets.upload(make_forecast_table(), "sent twice.parquet")
        client.audit(stored, make_audit_spec("ideal"))
        assert [d.id for d in client.datasets.list() if d.name == stored.name] == [stored.id]
        (job,) = client.audits.list(dataset=stored.id)
        client.audits.delete(job.id)
        assert list(client.audits.list(dataset=stored.id)) == []
    assert len(delays) >= 7


def test_retry_after_is_capped(delays):
    busy_responses = [(429, BUSY, {"Retry-After": seconds}) for seconds in ("7", "86400")]
    client, _ = make_mock_client(*busy_responses, (200, {"a": 1}))
    assert client.audits.metrics("id") == {"a": 1}
    assert delays == [7, 30]


def test_retries_back_off_and_stop(delays):
    client, requests = make_mock_client(httpx2.ConnectError("refused"), retries=3)
    with pytest.raises(ConnectionError, match="No answer from"):
        client.audits.get("id")
    assert (len(requests), delays) == (4, sorted(delays))
    assert not client.is_ready()
    with pytest.raises(ServiceError, match="Too many jobs") as raised:
        make_mock_client((429, BUSY))[0].audits.get("id")
    assert pickle.loads(pickle.dumps(raised.value)).problem.status == 429


@pytest.mark.parametrize("status", [302, 401, 404, 500])
def test_other_errors_are_not_retried(status):
    client, requests = make_mock_client((status, "<html>"))
    with pytest.raises(ServiceError, match=str(status)):
        client.audits.delete("id")
    assert len(requests) == 1


def test_unparseable_response_suggests_wrong_address():
    with pytest.raises(ConnectionError, match="address"):
        make_mock_client((200, "<html>"))[0].audits.get("id")


def test_lists_follow_pagination():
    entry = {"created_at": "2024-01-01T00:00:00Z", "tags": {}, "horizons": []}
    first = {"items": [entry | {"audit": "b"}], "next": "b"}
    client, requests = make_mock_client((200, first), (200, {"items": [entry | {"audit": "a"}]}))
    assert [item.audit for item in client.history("m")] == ["b", "a"]
    assert dict(requests[1].url.params) == {"model": "m", "after": "b"}


def test_api_key_is_sent_in_header_and_id_is_escaped(monkeypatch):
    monkeypatch.setenv("FANOBOUND_API_KEY", "secret\n")
    client, requests = make_mock_client((200, {}))
    client.audits.delete("../datasets/a?b")
    assert requests[0].headers["Authorization"] == "Bearer secret"
    assert requests[0].url.raw_path == b"/v1/audits/%2E%2E%2Fdatasets%2Fa%3Fb"
    with pytest.raises(InputError) as raised:
        Client(api_key="sec\nret")
    assert "sec" not in str(raised.value)
