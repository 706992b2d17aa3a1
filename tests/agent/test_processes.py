"""However a call ends, nothing that it started is left."""

import random

import pytest

from tests.support.codex import processes_with, runs
from tests.support.driver import outcomes
from tests.support.processes import eventually


@pytest.fixture
def mark():
    """A command line that only this test's processes have."""
    return f"sleep 60.{random.randrange(10**9)}"


@pytest.fixture
def stand_in(with_codex, tmp_path):
    """A shell script in Codex's place, for what the real one cannot be made to do."""

    def make(script):
        (program := tmp_path / "codex").write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        config = {"providers": {"codex": {"command": str(program), "fallback": []}}}
        return with_codex(config).in_process()

    return make


ANSWERS = """
echo '{"type":"item.completed","item":{"type":"agent_message","text":"hi"}}'
printf '{"type":"turn.completed"}'
"""


@pytest.mark.parametrize("end", ["timeout", "cancel", "kill -9"])
def test_no_process_of_the_real_codex_is_left(with_codex, provider, repo, tmp_path, mark, end):
    deployment = with_codex()
    server = deployment.serve("--repo", repo.path)
    driver = deployment.driver(server)
    provider.always("codex", runs(f"{mark} & {mark}"))
    timeout_ms = 5000 if end == "timeout" else None
    run_id = driver.start("codex_rescue", prompt="Wait", repo_path=repo.path, timeout_ms=timeout_ms)
    eventually(lambda: [each for each in processes_with(mark) if each.name() == "sleep"][1:])
    family = server.descendants()
    if end == "cancel":
        driver.call("codex_cancel", task_id=run_id)
    elif end == "kill -9":
        server.kill()
    else:
        assert outcomes(driver.wait(run_id)) == ["timeout"]
    eventually(lambda: not any(each in family for each in processes_with("")), timeout=10)
    assert len(family) >= 4
    assert not processes_with(mark)


def test_a_cli_that_ignores_sigterm_is_killed(stand_in, mark):
    run = stand_in(f"trap '' TERM; {mark} & {mark}").run("consult_codex", prompt="Hi", timeout=300)
    assert outcomes(run) == ["timeout"]
    eventually(lambda: not processes_with(mark), timeout=2)


def test_a_child_left_in_the_background_neither_delays_the_answer_nor_outlives_it(stand_in, mark):
    assert stand_in(f"cat >/dev/null; {mark} & {ANSWERS}").ask("codex").result["output"] == "hi"
    assert not processes_with(mark)


@pytest.mark.parametrize(
    ("script", "outcome", "cause"),
    [
        (f"{ANSWERS}\necho out of disk >&2; exit 3", "unavailable", "exit 3: out of disk"),
        (ANSWERS.partition("printf")[0], "unavailable", "before its turn was over"),
        ('echo not json; echo \'{"type":"turn.completed"}\'', "empty", "no answer"),
        ("exec head -c 100000000 /dev/zero", "broken_reply", "limit of 64 MB"),
    ],
)
def test_only_a_clean_exit_with_an_answer_is_a_success(stand_in, script, outcome, cause):
    run = stand_in(script).ask("codex", prompt="Unread. " * 100_000)
    assert (run.status, outcomes(run)) == ("failed", [outcome])
    assert cause in run.error.message


def test_a_cli_gets_a_minimal_environment_and_its_own_table(with_codex, tmp_path):
    (program := tmp_path / "codex").write_text(f"#!/bin/sh\nenv > {tmp_path}/env\n{ANSWERS}")
    program.chmod(0o755)
    deployment = with_codex({"providers": {"codex": {"command": str(program)}}})
    asked = deployment.cli("ask", "-m", "codex", "Hi", GITHUB_TOKEN="stray")
    assert asked.stdout == "hi\n", asked.stderr
    names = {line.partition("=")[0] for line in (tmp_path / "env").read_text().splitlines()}
    assert names - {"PWD", "SHLVL", "_"} == {
        "PATH",
        "HOME",
        "NO_COLOR",
        "NO_BROWSER",
        "CODEX_HOME",
        "SCRIPTED_KEY",
    }


def test_a_host_runs_only_a_few_at_once(stand_in, tmp_path):
    counting = (
        f"mkdir {tmp_path}/on.$$; sleep 0.4; ls -d {tmp_path}/on.* | wc -l >> {tmp_path}/counts"
    )
    driver = stand_in(f"{counting}; rmdir {tmp_path}/on.$$ {ANSWERS}")
    started = [driver.start("consult_codex", prompt="Hi") for _ in range(7)]
    assert {driver.wait(run_id).status for run_id in started} == {"succeeded"}
    assert 1 < max(map(int, (tmp_path / "counts").read_text().split())) <= 4
