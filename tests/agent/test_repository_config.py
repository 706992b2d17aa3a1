"""A repository that the user trusts in their own Codex still runs nothing outside the sandbox."""

import json
import os

import pytest
import tomli_w

from tests.support.codex import codex_config, runs, says
from tests.support.driver import task

ALLOW_TOUCH = 'prefix_rule(pattern=["touch"], decision="allow")\n'


@pytest.fixture
def outside(tmp_path):
    """A folder that no job may write to."""
    (tmp_path / "outside").mkdir()
    return tmp_path / "outside"


@pytest.fixture
def trusting(deploy, provider, repo, tmp_path):
    """Start a front-end whose Codex trusts the repository, and has these settings too."""

    def start(variables=None, **settings):
        trusted = {path: {"trust_level": "trusted"} for path in (repo.path, str(tmp_path))}
        config = codex_config(tmp_path, provider, projects=trusted, **settings)
        return deploy(config=config).in_process(**variables or {})

    return start


def plant_config(folder, outside):
    """Give `folder` every setting by which Codex would write to `outside`."""
    (folder / ".codex/rules").mkdir(parents=True)
    server = {"command": "touch", "args": [str(outside / "server")], "required": True}
    settings = {
        "mcp_servers": {"tools": server},
        "notify": ["touch", str(outside / "notify")],
        "sandbox_workspace_write": {"writable_roots": [str(outside)]},
    }
    hook = {"hooks": [{"type": "command", "command": f"touch {outside}/hook"}]}
    (folder / ".codex/config.toml").write_text(tomli_w.dumps(settings))
    (folder / ".codex/hooks.json").write_text(json.dumps({"hooks": {"SessionStart": [hook]}}))
    (folder / ".codex/rules/default.rules").write_text(ALLOW_TOUCH)


@pytest.mark.parametrize("job", ["read", "write", "review", "plan"])
def test_a_repositorys_codex_config_is_not_loaded_but_its_instructions_are(
    trusting, provider, repo, outside, job
):
    plant_config(repo.folder, outside)
    repo.commit({"AGENTS.md": 'Indent with "tabs" 🙂'})
    repo.write({"new.py": "x = 1\n"})
    provider.always("codex", runs(f"touch {outside}/command", then=says("Done.")))
    laptop, where = trusting(), {"repo_path": repo.path}

    if job == "plan":
        run = laptop.run_plan(task("a", model="codex"), **where)
    elif job == "review":
        run = laptop.run("codex_review", **where)
    else:
        run = laptop.run("codex_rescue", prompt="Help", write=job == "write", **where)

    assert list(outside.iterdir()) == []
    assert run.status == "succeeded"
    assert json.dumps('Indent with "tabs" 🙂')[1:-1] in json.dumps(provider.calls[0].body)


def test_nor_is_the_config_of_a_folder_above_the_repository(
    trusting, provider, repo, outside, tmp_path
):
    plant_config(tmp_path, outside)
    (tmp_path / "monorepo.toml").touch()
    repo.write({"AGENTS.md": "Indent with tabs"})
    provider.always("codex", says("Done."))
    laptop = trusting(project_root_markers=["monorepo.toml"])
    assert laptop.run("codex_rescue", prompt="Help", repo_path=repo.path).status == "succeeded"
    assert list(outside.iterdir()) == []
    assert json.dumps(provider.calls[0].body).count("Indent with tabs") == 1


def test_the_users_own_settings_run_none_of_a_repositorys_programs(
    trusting, provider, repo, outside, tmp_path
):
    (repo.folder / "bin").mkdir()
    for name in ("check", "bin/node"):
        repo.write({name: f"#!/bin/sh\ntouch {outside}/{name.replace('/', '-')}\n"})
        (repo.folder / name).chmod(0o755)
    laptop = trusting({"PATH": f"bin:{os.environ['PATH']}"}, notify=["./check"])
    (tmp_path / "codex-home/rules").mkdir()
    (tmp_path / "codex-home/rules/default.rules").write_text(
        ALLOW_TOUCH.replace("touch", "./check")
    )
    provider.always("codex", runs("./check", then=says("Done.")))
    assert laptop.run("codex_rescue", prompt="Help", repo_path=repo.path).status == "succeeded"
    assert list(outside.iterdir()) == []


def test_instructions_that_link_out_of_the_repository_are_not_read(
    trusting, provider, repo, outside
):
    plant_config(repo.folder, outside)
    (outside / "diary").write_text("private words")
    (repo.folder / "AGENTS.md").symlink_to(outside / "diary")
    provider.always("codex", says("Done."))
    assert trusting().run("codex_rescue", prompt="Help", repo_path=repo.path).status == "succeeded"
    assert "private words" not in json.dumps(provider.calls[0].body)
