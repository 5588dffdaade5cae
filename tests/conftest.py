from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")

NO_SHARED_DATA = "the public data files are not in ../shared/data"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where a program is absent")


def pytest_make_parametrize_id(val, argname):
    """Omit bytes from ids: archives contain timestamps, and all xdist workers need equal ids."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group tests that share fixtures on one worker. Tests that start servers run first."""
    for item in items:
        kind = getattr(item, "callspec", None) and item.callspec.params.get("kind")
        if "deployment" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(kind))
        elif "empty" not in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=lambda item: not {"service", "pages", "test_docs.py"} & {*item.path.parts[-2:]})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and item.config.option.no_skips
        and NO_SHARED_DATA not in str(report.longrepr)
    ):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public data files whose licences keep them out of the repository."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip(NO_SHARED_DATA)
    return directory


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    from support.servers import run_server

    with run_server(tmp_path_factory.mktemp("server")) as test_server:
        yield test_server


@pytest.fixture(scope="module")
def browser():
    from support import browsers

    if not browsers.CHROMIUM_PATH:
        pytest.skip("chromium is not on PATH")
    with browsers.launch_chromium() as chromium:
        yield chromium
