"""Real agents call the tools. Claude Code and the bridge are opt-in: pytest -m other_clis"""

import pytest

from tests.mcp.agents import drive_claude_code, drive_codex
from tests.support.deployment import ADMIN_TOKEN
from tests.support.driver import task

AGENTS = [drive_codex, pytest.param(drive_claude_code, marks=pytest.mark.other_clis)]
ASK = ("consult", {"prompt": "hello", "model": "deepseek"})
PLAN = ("execute_routing_plan", {"plan": {"tasks": [task("a"), task("b", "a")]}})
CANCEL = ("cancel_run", {"run_id": "none"})


@pytest.fixture
def team(shared_embedded):
    return shared_embedded.server.url


def assert_both_worked(asked, planned):
    assert "did <hello>" in asked
    assert "did <do a.>" in planned
    assert "did <do b.>" in planned


@pytest.mark.parametrize("drive", AGENTS)
def test_over_stdio_an_agent_asks_a_model_and_runs_a_plan(deploy, drive):
    assert_both_worked(*drive(deploy(), [], [ASK, PLAN]))


@pytest.mark.parametrize("drive", AGENTS)
def test_on_a_team_server_an_agent_asks_runs_a_plan_and_may_cancel(deploy, team, drive):
    options = ["--url", team, "--tools", "lean"]
    *results, cancelled = drive(
        deploy(keys=()), options, [ASK, PLAN, CANCEL], MODELYARD_TOKEN=ADMIN_TOKEN
    )
    assert_both_worked(*results)
    assert "there is no run none" in cancelled


@pytest.mark.other_clis
@pytest.mark.parametrize("drive", AGENTS)
def test_through_the_bridge_an_agent_sends_a_file_by_an_unlisted_argument(
    deploy, provider, team, drive
):
    laptop = deploy(keys=())
    (laptop.folder / "notes.txt").write_text("only on the laptop")
    ask = ("consult_glm", {"prompt": "hello", "files": ["notes.txt"]})
    drive(laptop, ["--url", team, "--bridge"], [ask], MODELYARD_TOKEN=ADMIN_TOKEN)
    assert [call.provider for call in provider.calls_for("only on the laptop")] == ["glm"]


def test_codex_may_not_edit_files_through_a_tool_unless_somebody_approves(deploy, team):
    rescue = ("codex_rescue", {"prompt": "Fix it.", "write": True})
    (refused,) = drive_codex(
        deploy(keys=()), ["--url", team], [rescue], MODELYARD_TOKEN=ADMIN_TOKEN
    )
    assert "approval" in refused
