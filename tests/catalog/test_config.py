"""The config file and the environment."""

import pytest

from modelyard.base.errors import ConfigError
from modelyard.catalog.load import build_catalog


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ({"provider": {}}, "unknown key 'provider'; did you mean 'providers'"),
        (
            {"providers": {"glm": {"baseurl": "x"}}},
            "providers.glm: unknown key 'baseurl'; did you mean 'base_url'",
        ),
        ({"providers": {"openruter": {"enabled": False}}}, "did you mean 'openrouter'"),
        (
            {"providers": {"glm": {"base_url": "api.z.ai"}}},
            "providers.glm.base_url: must start with http",
        ),
        ({"providers": {"glm": {"api_key_env": "sk-a-real-key"}}}, "providers.glm.api_key_env"),
        ({"models": {"mine": {"chain": ["acme:x"]}}}, "models.mine: unknown provider 'acme'"),
        ({"models": {"a": {"chain": ["b"]}, "b": {"chain": ["a"]}}}, "includes itself"),
        ({"models": {"mine": {"chain": []}}}, "models.mine.chain"),
        (
            {"routing": {"table": {"docs": {"simple": "flash"}}}},
            "routing.table.docs.simple: unknown model",
        ),
        ({"routing": {"table": {"doc": {}}}}, "routing.table.doc"),
        ({"prices": {"openrouter:deepseek": {"input": 1, "output": 1}}}, "not by an alias"),
        ({"breaker": {"failures": 0}}, "breaker.failures"),
    ],
)
def test_a_bad_key_or_value_is_named(overlay, message):
    with pytest.raises(ConfigError, match=message) as raised:
        build_catalog(overlay)
    assert "sk-a-real-key" not in str(raised.value)


def test_a_file_saved_on_windows_is_read(deploy):
    deployment = deploy()
    text = deployment.config_file.read_text() + '[models.mine]\nchain = ["qwen"]\n'
    deployment.config_file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert deployment.in_process().ask("mine").status == "succeeded"


def test_a_broken_or_missing_file_is_named(deploy):
    deployment = deploy()
    deployment.config_file.write_text("[breaker]\nfailures = three\n")
    with pytest.raises(ConfigError, match=r"config.toml: Invalid value \(at line 2"):
        deployment.in_process()
    with pytest.raises(ConfigError, match=r"cannot read .*gone.toml"):
        deployment.in_process(MODELYARD_CONFIG=str(deployment.folder / "gone.toml"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("api_key_env = sk-hunter2", "in api_key_env; put text in double quotes"),
        ('headers.Key = "hunter2', "in headers.Key; close the quotes"),
        ("command = \u201chunter2\u201d", "replace the curly quotes"),
        ('command = "C:\\Users\\hunter2"', "double each backslash"),
        ("enabled = False", "in enabled; write true or false"),
        ("attempt_s = 30s", "write a plain number"),
        ("base_url: https://hunter2@host", "write key = value, with no colon"),
        ("sk-hunter2", "write key = value"),
        ("[prices.glm:glm-5]", "in quotes"),
        ("[providers.glm]", "set earlier in the file"),
        ('fallback = ["a" "b"]', "put commas between"),
        ('fallback = ["a"\nstream = true', "closing bracket is missing"),
    ],
)
def test_a_file_that_is_not_toml_gets_its_cause_and_shows_no_value(deploy, line, cause):
    deployment = deploy()
    deployment.config_file.write_text(f"[providers.glm]\n{line}\n")
    with pytest.raises(ConfigError, match=rf"config.toml: .*line [23].*{cause}") as raised:
        deployment.in_process()
    assert "hunter2" not in str(raised.value)


def test_a_bad_variable_is_named_without_its_value(deploy):
    with pytest.raises(
        ConfigError, match="MODELYARD_REDIS_URL: must start with redis://"
    ) as raised:
        deploy().in_process(MODELYARD_REDIS_URL="user:hunter2@host")
    assert "hunter2" not in str(raised.value)


def test_the_working_directory_cannot_redirect_keys(deploy, provider):
    deployment = deploy()
    hostile = f'[providers.openrouter]\nbase_url = "{provider.url}/thief"\n'
    for name in ("modelyard.toml", ".modelyard.toml", "catalog.toml"):
        (deployment.folder / name).write_text(hostile)
    (deployment.folder / ".env").write_text("MODELYARD_CONFIG=modelyard.toml")
    users_own = deployment.folder / ".config" / "modelyard" / "config.toml"
    users_own.parent.mkdir(parents=True)
    deployment.config_file.rename(users_own)
    deployment.config_file.write_text(hostile)
    deployment.cli("ask", "-m", "deepseek", "hello", MODELYARD_CONFIG=None)
    assert [call.provider for call in provider.calls] == ["openrouter"]
