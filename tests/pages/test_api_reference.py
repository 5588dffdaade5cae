"""The page at /docs, and its examples."""

import pytest

from fanobound_api.routes import examples
from support.calls import AUDITS, DATASETS, expect_success, run_job


def test_api_reference_loads_without_external_requests(page):
    page.goto("/")
    page.get_by_role("link", name="API reference").click()
    page.locator("[data-path='/v1/audits']").first.wait_for()


@pytest.mark.parametrize(
    ("media_type", "argument"), [("text/csv", "content"), ("application/json", "json")]
)
def test_example_audit_reaches_a_verdict(http, media_type, argument):
    upload = expect_success(
        http.post(DATASETS, **{argument: examples.UPLOAD["content"][media_type]["example"]})
    )
    (horizon,) = run_job(http, AUDITS, examples.AUDIT | {"dataset": upload["id"]})["result"][
        "horizons"
    ]
    assert [model["verdict"] for model in horizon["models"]] == ["improvable"]
