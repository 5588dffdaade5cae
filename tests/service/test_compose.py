"""Validates the compose file and runs its commands as plain processes, without Docker."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.calls import AUDITS, SPEC, expect_problem, make_series_table, run_job, upload_table
from support.deployments import SKIP_REASON, create_deployment
from support.servers import build_environment

COMPOSE = os.environ.get("FANOBOUND_TEST_COMPOSE")
FILE = Path(__file__).parents[2] / "docker-compose.yml"
SECRETS = {"POSTGRES_PASSWORD": "one", "STORAGE_SECRET": "two"}

pytestmark = pytest.mark.skipif(not COMPOSE, reason=SKIP_REASON)


def run_compose_config(secrets):
    command = [COMPOSE, "--env-file", os.devnull, "--file", FILE, "config", "--format", "json"]
    unset = dict.fromkeys(SECRETS, "")
    return subprocess.run(
        command, env=build_environment(unset | secrets), capture_output=True, text=True
    )


@pytest.mark.parametrize("secret_name", SECRETS)
def test_compose_secrets_have_no_default(secret_name):
    assert "put it in .env" in run_compose_config({secret_name: "set"}).stderr


def test_seaweedfs_exposes_only_s3_socket():
    services = json.loads(run_compose_config(SECRETS).stdout)["services"]
    assert services["seaweedfs"]["network_mode"] == "none"
    socket = services["storage"]["command"][1].removeprefix("UNIX-CONNECT:")
    assert f"-s3.localSocket={socket}" in services["seaweedfs"]["command"]


def test_compose_commands_run_audit(tmp_path):
    services = json.loads(run_compose_config(SECRETS).stdout)["services"]
    serve, *options = services["api"]["command"]
    options = [option.replace("0.0.0.0", "127.0.0.1") for option in options]
    assert [serve, services["worker"]["command"]] == ["serve", ["worker"]]
    with create_deployment("postgres", tmp_path) as deployment:
        assert set(deployment.settings) == set(services["api"]["environment"])
        key = deployment.start_command("keys", "create").communicate()[0].strip()
        with (
            deployment.create_server(*options) as api,
            deployment.create_worker(),
            api.client(key) as http,
        ):
            run_job(http, AUDITS, SPEC | {"dataset": upload_table(http, make_series_table())})
            expect_problem(http.get(AUDITS, headers={"Authorization": ""}), 401)
