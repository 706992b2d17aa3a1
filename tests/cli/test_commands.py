"""The installed command."""

import json
import signal

from rich.console import Console
from typer.main import get_command

from modelyard_cli.main import app
from modelyard_cli.output import table
from tests.support.deployment import ADMIN_TOKEN, ROOT
from tests.support.driver import task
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


def test_a_run_that_is_still_moving_shows_each_steps_status(deploy, provider):
    provider.on("", Hold(), task="do b.")
    deployment = deploy()
    embedded_client = deployment.in_process()
    run_id = embedded_client.start_plan(task("a"), task("b", "a"), task("c", "b"))
    eventually(lambda: provider.calls_for("do b."))
    _, *rows = deployment.cli("runs", "show", run_id).stdout.splitlines()
    embedded_client.call("cancel_run", run_id=run_id)
    assert dict(row.split()[1:3] for row in rows) == {
        "a": "succeeded",
        "b": "running",
        "c": "pending",
    }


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


def test_an_empty_or_repeated_output_is_refused_by_name(deploy):
    deployment = deploy()
    (deployment.folder / "mine.md").write_text("\n")
    for outputs, message in [(["a=mine.md"], "mine.md is empty"), (["a=x", "a=y"], "given twice")]:
        refused = deployment.cli("runs", "resume", "run", *(f"--output={o}" for o in outputs))
        assert refused.returncode == 2
        assert message in refused.stderr


def test_a_mistyped_tier_is_refused_before_the_dear_one_is_run(deploy, provider):
    refused = deploy().cli("council", "--tier", "quik", "Shard it?")
    assert (refused.returncode, provider.calls) == (2, [])
    assert "'quick'" in refused.stderr


def test_an_option_is_spelt_alike_in_every_command_and_names_its_value():
    def options_of(command):
        yield from (each for each in command.params if each.param_type_name == "option")
        for inner in getattr(command, "commands", {}).values():
            yield from options_of(inner)

    spellings = {}
    for option in options_of(get_command(app)):
        spelling = (option.opts, option.metavar)
        assert spellings.setdefault(option.opts[0], spelling) == spelling
        assert option.help
        assert option.is_flag or option.metavar, option.opts


def test_a_run_id_stays_whole_on_a_narrow_terminal():
    headers = ["Id", "Started", "Owner", "Kind", "Status", "Steps", "Cost", "Title"]
    row = ["0123456789abcdef", "12:00", "admin", "consult", "succeeded", "1/1", "$0.10", "x " * 40]
    console = Console(width=80)
    with console.capture() as printed:
        console.print(table(headers, [row]))
    (_, line) = printed.get().splitlines()
    assert line.split()[:7] == row[:7]


def test_route_models_and_stats_print_for_people(deploy):
    deployment = deploy(keys=["openrouter"])
    deployment.in_process().ask()
    assert (
        "role        test-engineer"
        in deployment.cli("route", "write unit tests for the parser").stdout
    )
    assert "gemini has no key: set GEMINI_API_KEY" in deployment.cli("models").stdout
    assert "100%" in deployment.cli("stats").stdout
