import pytest

from tests.report.cases import CASES


@pytest.fixture(scope="session", params=CASES)
def any_result(request):
    return CASES[request.param]()
