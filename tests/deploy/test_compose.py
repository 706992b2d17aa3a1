"""docker-compose.yml, as Compose itself renders it."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
import tomli_w

from modelyard.base.settings import Settings
from modelyard.catalog.load import build_catalog
from tests.deploy.local_run import Container, run_a_plan_and_stop, stage, start
from tests.deploy.tools import output_of, tool
from tests.support.deployment import ADMIN_TOKEN, KEY_VARIABLES, ROOT, key_of, merged
from tests.support.processes import Process, eventually, free_port

SECRETS = {
    "MODELYARD_ADMIN_TOKEN": ADMIN_TOKEN,
    "POSTGRES_PASSWORD": "planted-postgres",
    "REDIS_PASSWORD": "planted-redis",
}
RENDER = ("--env-file", ".env.example", "--profile", "*", "config", "--format", "json")


def with_variables(variables):
    return {"cwd": ROOT, "env": {"PATH": os.environ["PATH"]} | variables}


@pytest.fixture(scope="module")
def services():
    variables = SECRETS | {"OPENROUTER_API_KEY": key_of("openrouter")}
    return json.loads(output_of("docker-compose", *RENDER, **with_variables(variables)))["services"]


def config_of(service):
    """The config file's path in a container, and what the mounted folder has there."""
    mount = next(volume for volume in service["volumes"] if volume["type"] == "bind")
    text = Path(mount["source"], "config.toml").read_text()
    return f"{mount['target']}/config.toml", tomllib.loads(text)


@pytest.mark.parametrize("secret", SECRETS)
def test_no_password_has_a_default(secret):
    refused = tool("docker-compose", *RENDER, **with_variables(SECRETS | {secret: ""}))
    assert refused.returncode != 0
    assert f"{secret} is missing a value" in refused.stderr


def test_only_the_front_ends_are_published_and_only_on_loopback(services):
    published = {
        name: [port["host_ip"] for port in service["ports"]]
        for name, service in services.items()
        if "ports" in service
    }
    assert published == {"api": ["127.0.0.1"], "mcp": ["127.0.0.1"]}


def test_postgresql_opens_the_data_that_earlier_releases_stored(services):
    postgres = services["postgres"]
    mounts = {volume["source"]: volume["target"] for volume in postgres["volumes"]}
    assert postgres["image"] == "postgres:17-alpine"
    assert mounts == {"postgres": "/var/lib/postgresql/data"}


def test_keys_go_to_one_worker_and_the_admin_token_to_none(services):
    def holders(variable):
        return {name for name, each in services.items() if variable in each.get("environment", ())}

    assert [holders(key) for key in KEY_VARIABLES.values()] == [{"worker"}] * len(KEY_VARIABLES)
    assert holders("MODELYARD_ADMIN_TOKEN") == {"api", "mcp", "flower"}


def test_the_front_ends_get_every_council_variable_that_is_read(services):
    variables = {str(each.validation_alias) for each in Settings.model_fields.values()}
    read = {name for name in variables if name.startswith("LLM_COUNCIL_")}
    assert "LLM_COUNCIL_MODELS" in read
    assert read <= services["api"]["environment"].keys() & services["mcp"]["environment"].keys()


@pytest.mark.parametrize("name", ["worker", "worker-gpu", "worker-codex"])
def test_a_worker_is_restarted_and_has_time_to_drain(services, name):
    worker = services[name]
    minutes, seconds = map(int, re.findall(r"\d+", worker["stop_grace_period"]))
    assert 60 * minutes + seconds >= build_catalog(config_of(worker)[1]).timeouts.drain_s + 30
    assert worker["restart"] == "unless-stopped"


@pytest.mark.anyio
async def test_its_commands_run_a_plan(services, deploy, provider, tmp_path):
    deployment = stage(deploy, provider, tmp_path)
    overlay = tomllib.loads(deployment.config_file.read_text())

    def container(name):
        service = services[name]
        path, config = config_of(service)
        volumes = [each["target"] for each in service["volumes"] if not each.get("read_only")]
        return Container(
            name=name,
            arguments=service["command"],
            env=service["environment"],
            files={path: tomli_w.dumps(merged(config, overlay))},
            writable=service["tmpfs"] + volumes,
            probes=[service["healthcheck"]["test"][1:]] if "healthcheck" in service else [],
        )

    redis, port = services["redis"], str(free_port())
    command = [*redis["command"], "--bind", "127.0.0.1", "--port", port]
    server = Process(command, tmp_path / "redis.log", "Ready to accept", cwd=tmp_path)
    deployment.callback(server.wait_until_ready().kill)
    program, *probe = redis["healthcheck"]["test"][1:]
    assert tool(program, "-p", port, *probe, **with_variables({})).returncode != 0
    output_of(program, "-p", port, *probe, **with_variables(redis["environment"]))

    login = "{POSTGRES_USER}:{POSTGRES_PASSWORD}".format(**services["postgres"]["environment"])
    addresses = {
        f"postgresql://{login}@postgres:5432/modelyard": deployment.env["MODELYARD_DATABASE_URL"],
        "@redis:6379": f"@127.0.0.1:{port}",
        "http://ollama:11434": f"{provider.url}/local",
    }
    ours = [name for name, each in services.items() if "build" in each and name != "migrate"]
    running = start(deployment, addresses, container("migrate"), map(container, ours))

    flower = deployment.http(running["flower"], token=None)
    flower.auth = ("admin", ADMIN_TOKEN)
    settings = eventually(lambda: flower.get("/api/workers?refresh=1").json())
    assert f"127.0.0.1:{port}" in str(settings)
    await run_a_plan_and_stop(deployment, running)
    assert "planted" not in str([settings, *(each.output for each in running.values())])
