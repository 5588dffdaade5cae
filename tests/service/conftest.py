import pytest

from support.calls import make_series_table, upload_table
from support.deployments import BACKENDS, SKIP_REASON, create_deployment, is_available


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    if not is_available(request.param):
        pytest.skip(SKIP_REASON)
    return request.param


@pytest.fixture
def empty_deployment(backend, tmp_path):
    with create_deployment(backend, tmp_path) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def deployment(backend, tmp_path_factory):
    """A deployment with a shared server, `.api`.

    Two threads keep its long jobs long on any host.
    """
    with (
        create_deployment(backend, tmp_path_factory.mktemp(backend)) as shared,
        shared.create_server(FANOBOUND_THREADS=2) as api,
    ):
        shared.api = api
        yield shared


@pytest.fixture
def http(deployment):
    with deployment.api.client() as client:
        yield client


@pytest.fixture
def dataset(http):
    return upload_table(http, make_series_table())
