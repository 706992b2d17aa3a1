"""Finding a local server, and using only what it lists."""

import pytest

from modelyard.base.errors import ConfigError, InvalidRequest
from tests.support.processes import free_port
from tests.support.provider import reply

SERVERS = ["ollama", "lmstudio", "vllm", "mlx", "localai"]


@pytest.fixture
def probing(deploy, provider):
    """Starts a service that looks for each kind of server at the scripted provider."""
    addresses = {name: {"url": f"{provider.url}/{name}"} for name in SERVERS}
    addresses["mlx"]["url"] = f"http://127.0.0.1:{free_port()}"
    deployment = deploy(config={"local_servers": addresses})
    return lambda **env: deployment.in_process(LOCAL_MODEL_BASE_URL=None, **env)


def found(driver):
    return [server.server for server in driver.call("list_local_models").servers]


def test_the_most_preferred_server_that_lists_models_is_used(probing, provider):
    provider.listings["ollama/api/tags"] = reply({"models": []})
    provider.listings["lmstudio/v1/models"] = reply(b"<html>somebody's dev server</html>")
    provider.list_models("vllm/v1", "qwen")
    provider.list_models("localai/v1", "phi")
    embedded_client = probing()
    assert found(embedded_client) == ["vllm"]
    assert embedded_client.ask("local").result["model"] == "local:qwen"
    assert provider.calls[0].provider == "vllm"


def test_a_hint_probes_only_that_server(probing, provider):
    provider.list_models("vllm/v1", "qwen")
    provider.list_models("localai/v1", "phi")
    assert found(probing(LOCAL_MODEL_PROVIDER="LocalAI")) == ["localai"]
    with pytest.raises(ConfigError, match="did you mean 'ollama'"):
        probing(LOCAL_MODEL_PROVIDER="olama")


def test_a_server_that_starts_or_stops_later_is_noticed(embedded_client, provider):
    assert found(embedded_client) == []
    provider.serve_local("llama3:8b", ollama=True)
    (server,) = embedded_client.call("list_local_models").servers
    assert (server.server, server.models[0].id, server.models[0].size_gb) == (
        "ollama",
        "llama3:8b",
        4.7,
    )
    provider.listings.clear()
    assert found(embedded_client) == []


def test_a_base_url_may_end_in_v1(deploy, provider):
    provider.serve_local("phi")
    embedded_client = deploy().in_process(LOCAL_MODEL_BASE_URL=f"{provider.url}/local/v1/")
    assert embedded_client.ask("local").result["model"] == "local:phi"


def test_a_disabled_local_provider_is_not_used(deploy, provider):
    provider.serve_local("phi")
    listing = (
        deploy(config={"providers": {"local": {"enabled": False}}})
        .in_process()
        .call("list_local_models")
    )
    assert (listing.servers, listing.note) == ([], "local is disabled in the config file")


def test_the_default_is_a_model_that_chats_on_this_machine_and_it_is_free(deploy, provider):
    tags = [
        {"name": "big:cloud", "remote_host": "https://ollama.com"},
        {"name": "nomic-embed-text"},
        {"name": "phi:latest"},
    ]
    provider.listings["local/api/tags"] = reply({"models": tags})
    embedded_client = deploy().in_process()
    for fields in ({}, {"model": "phi"}):
        run = embedded_client.run("consult_local", prompt="hello", **fields)
        assert (run.result["model"], run.cost_usd) == ("local:phi:latest", 0)


def test_a_mistyped_local_model_is_refused_rather_than_sent_to_a_hosted_one(deploy, provider):
    provider.serve_local("llama3")
    with pytest.raises(InvalidRequest, match="did you mean 'llama3'"):
        deploy().in_process().run("consult_local", prompt="hello", model="lama3")
    assert provider.calls == []


def test_simple_work_goes_to_a_local_server_first_when_there_is_one(deploy, provider):
    provider.serve_local("phi")
    embedded_client = deploy().in_process()
    simple = embedded_client.call("route", prompt="anything", task_type="docs", complexity=3)
    assert (simple.model, simple.chain[0]) == ("local", "local:")
    assert "gemini:gemini-3.8-flash" in simple.chain
    assert (
        embedded_client.call("route", prompt="anything", task_type="docs", complexity=5).model
        == "gemini-flash"
    )
