"""What `modelyard doctor` finds, and what it says to do."""

import pytest

from tests.support.processes import free_port
from tests.support.provider import error


@pytest.mark.parametrize("cluster", [False, True])
def test_doctor_reports_each_provider_from_where_its_key_is(deploy, provider, cluster):
    provider.list_models("gemini", "models/gemini-3.8-flash", "models/gemini-3.2-pro-preview")
    provider.list_models("openrouter", "anything")
    provider.listings["openrouter/key"] = error(401)
    provider.serve_local("phi")
    config = {"providers": {"glm": {"base_url": f"http://127.0.0.1:{free_port()}"}}}
    deployment = deploy(cluster=cluster, config=config, keys=["gemini", "openrouter", "glm"])
    if cluster:
        deployment.worker()
    found = {
        (f.subject.partition("@")[0], f.status): f
        for f in deployment.in_process().call("doctor").findings
    }
    assert found["gemini", "ok"].detail == "reachable; lists 2 models"
    assert found["gemini", "warning"].detail == "no longer lists gemini-3.1-pro-preview"
    assert found["gemini", "warning"].remedy == (
        "set gemini-pro under [providers.gemini.aliases] in the config file; "
        "did you mean 'gemini-3.2-pro-preview'?"
    )
    assert found["openrouter", "error"].remedy == "put a valid key in OPENROUTER_API_KEY"
    assert "base_url" in found["glm", "error"].remedy
    assert found["requesty", "off"].remedy == "set REQUESTY_API_KEY"
    assert "lists 1 models" in found["local", "ok"].detail
    assert provider.calls == []


def test_an_admin_can_check_a_members_own_worker_and_no_run_is_left(deploy, provider):
    provider.list_models("gemini", "models/gemini-3.8-flash")
    deployment = deploy(cluster=True, keys=["gemini"])
    admin = deployment.in_process()
    admin.call("add_user", name="member")
    deployment.worker("--owner", "member")
    details = [finding.detail for finding in admin.call("doctor").findings]
    assert "reachable; lists 1 model" in details
    assert admin.call("list_runs").runs == []


def test_providers_are_reported_as_not_checked_while_redis_is_down(deploy):
    deployment = deploy(cluster=True, keys=["gemini"])
    deployment.worker()
    admin = deployment.in_process()
    deployment.redis.kill()
    found = {finding.subject: finding for finding in admin.call("doctor").findings}
    assert found["redis"].status == "error"
    assert found["providers"].detail == "not checked, because probes need redis"


def test_no_key_at_all_is_not_an_error(deploy):
    checked = deploy(keys=()).cli("doctor")
    assert checked.returncode == 0
    assert "all work is handed back" in checked.stdout


def test_doctor_reports_what_stops_every_other_command(deploy):
    checked = deploy().cli(
        "doctor", MODELYARD_REDIS_URL=f"redis://:hunter2@127.0.0.1:{free_port()}"
    )
    assert checked.returncode == 1
    assert "Redis is unavailable" in checked.stdout
    assert "hunter2" not in checked.stdout + checked.stderr


def test_doctor_names_the_worker_whose_config_differs_and_the_keys(deploy, provider):
    gpu = {"base_url": f"{provider.url}/gpu", "self_hosted": True}
    older = {"gpu": {"base_url": f"{provider.url}/rented"}, "old": gpu}
    cluster = deploy(cluster=True, keys=[], config={"providers": older})
    stale = cluster.worker()
    cluster.configure({"providers": {"gpu": gpu, "codex": {"command": "/only/on/this/host"}}})
    cluster.worker()
    cluster.configure({"providers": {"gpu": gpu}})

    findings = cluster.in_process().call("doctor").findings

    (differs,) = (each for each in findings if each.subject.startswith("config@"))
    assert f"-{stale.pid}-" in differs.subject
    assert differs.detail.endswith(
        "in providers.gpu.base_url, providers.gpu.self_hosted, providers.old"
    )
