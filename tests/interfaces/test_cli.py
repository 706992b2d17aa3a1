"""The installed command."""

import json
import signal

from tests.support.deployment import ADMIN_TOKEN, ROOT
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error

PLAN = ROOT / "examples" / "plan.yaml"
REQUIREMENTS = ROOT / "examples" / "requirements.md"


def test_ask_prints_only_the_answer_on_standard_output_and_can_be_continued(deploy, provider):
    provider.on("", answer("[bold]4[/bold]"))
    deployment = deploy()
    asked = deployment.cli("ask", "-m", "deepseek", "-", stdin="What is 2 + 2?")
    assert (asked.returncode, asked.stdout) == (0, "[bold]4[/bold]\n")
    assert "openrouter:deepseek/deepseek-v4-flash · 100 + 20 tokens · $0.0000" in asked.stderr
    continued = deployment.cli("ask", "why", "so?", "--continue", asked.stderr.split()[1], "--json")
    assert json.loads(continued.stdout)["result"]["output"].endswith("did <why so?>")


def test_a_failure_is_never_printed_as_an_answer(deploy, provider):
    provider.always("", error(500, "\x1b[2Jdown"))
    failed = deploy().cli("ask", "-m", "deepseek", "hello")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "down" in failed.stderr
    assert "\x1b" not in failed.stderr


def test_plan_shows_the_dag_and_spends_nothing_however_the_file_was_saved(deploy, provider):
    deployment = deploy()
    shown = deployment.cli("plan", PLAN)
    assert "5 tasks in 3 phases, up to 2 at once. Estimated cost: $0." in shown.stdout
    assert "gemini-pro → gemini:gemini-3.1-pro-preview" in shown.stdout
    from_windows = deployment.folder / "PLAN.YML"
    from_windows.write_text(PLAN.read_text(), encoding="utf-8-sig", newline="\r\n")
    as_json = deployment.folder / "plan.json"
    as_json.write_text(deployment.cli("plan", from_windows, "--json").stdout)
    assert deployment.cli("plan", as_json).stdout == shown.stdout
    assert provider.calls == []


def test_plan_takes_requirements_all_the_way_with_progress(deploy):
    ran = deploy().cli("plan", REQUIREMENTS, "--run")
    assert ran.returncode == 0
    assert "4 tasks in 3 phases" in ran.stderr
    assert "[4/4]" in ran.stderr
    assert ran.stdout.count("(succeeded, ") == 4


def test_a_waiting_plan_is_resumed_from_a_file_through_a_team_server(
    deploy, shared_cluster, provider
):
    laptop = deploy(keys=())
    laptop.env |= {"MODELYARD_URL": shared_cluster.server.url, "MODELYARD_TOKEN": ADMIN_TOKEN}
    (laptop.folder / "p.json").write_text('[{"id": 1, "description": "x", "model": "opus"}]')
    (laptop.folder / "mine.md").write_text("my design")
    waiting = laptop.cli("plan", "p.json", "--run", "--attended", "--json")
    run_id = json.loads(waiting.stdout)["id"]
    assert waiting.returncode == 3
    assert laptop.cli("runs", "resume", run_id, "--output", "1=mine.md").returncode == 0
    assert laptop.cli("runs", "show", run_id, "--step", "1").stdout == "my design\n"
    assert run_id in laptop.cli("runs").stdout


def test_ctrl_c_cancels_the_commands_own_run(deploy, provider):
    provider.always("", Hold())
    deployment = deploy()
    command = deployment.spawn("plan", str(PLAN), "--run", ready="")
    eventually(lambda: provider.calls)
    command.signal(signal.SIGINT)
    assert command.wait() == 130
    assert "Traceback" not in command.output
    assert (
        json.loads(deployment.cli("runs", "list", "--json").stdout)["runs"][0]["status"]
        == "cancelled"
    )


def test_bad_files_get_one_line_and_exit_2(deploy):
    deployment = deploy()
    (deployment.folder / "wide.md").write_text("Build it", encoding="utf-16")
    (deployment.folder / "empty.yaml").write_text("\n")
    for file, message in {
        "wide.md": "save it as UTF-8",
        "empty.yaml": "is empty",
        "gone.md": "No such file",
    }.items():
        refused = deployment.cli("plan", file)
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
        assert message in refused.stderr


def test_route_models_and_stats_print_for_people(deploy):
    deployment = deploy(keys=["openrouter"])
    deployment.in_process().ask()
    assert (
        "role        test-engineer"
        in deployment.cli("route", "write unit tests for the parser").stdout
    )
    assert "gemini has no key: set GEMINI_API_KEY" in deployment.cli("models").stdout
    assert "100%" in deployment.cli("stats").stdout
