import json

import pytest

from modelyard.base.errors import InvalidRequest
from tests.support.answer_check import FAIL, SPEC_GATE, script, verdict
from tests.support.codex import runs, says
from tests.support.driver import statuses, task
from tests.support.provider import error


def writer(provider, id, command, *needs):
    provider.always("codex", runs(command, then=says(f"Wrote {id}.")), task=f"do {id}.")
    return task(id, *needs, model="codex")


def test_a_diamond_ends_in_a_branch_with_all_four_edits_and_nothing_else_is_touched(
    with_codex, provider, repo
):
    repo.write({"README.md": "one\nstaged\nthree\n"})
    repo.git("add", "README.md")
    repo.write({"README.md": "one\nunstaged\nthree\n", "notes.txt": "mine\n"})
    hook = repo.folder / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\ntouch '{repo.path}/hook-ran'\n")
    hook.chmod(0o755)
    before, deployment = repo.as_the_user_sees_it(), with_codex()
    tasks = [
        writer(provider, "top", "echo top > top.txt"),
        writer(provider, "left", "sleep 0.5; ls > left.txt; sed -i 1s/one/1/ README.md", "top"),
        writer(provider, "right", "sleep 0.5; ls > right.txt; sed -i 3s/three/3/ README.md", "top"),
        writer(provider, "bottom", "ls > bottom.txt", "left", "right"),
    ]
    (plan := deployment.folder / "plan.json").write_text(json.dumps(tasks))
    done = deployment.cli("plan", plan, "--run", "--repo", repo.path, "--json")

    result = json.loads(done.stdout)["result"]
    assert (done.returncode, result["counts"]) == (0, {"succeeded": 4})
    branch = result["branch"]
    assert repo.files_on(branch["name"]) == {
        "README.md": "1\ntwo\n3",
        "top.txt": "top",
        "left.txt": "README.md\nleft.txt\ntop.txt",
        "right.txt": "README.md\nright.txt\ntop.txt",
        "bottom.txt": "README.md\nbottom.txt\nleft.txt\nright.txt\ntop.txt",
    }
    assert (len(branch["files"]), branch["deletions"]) == (5, 2)
    assert "5 files changed" in branch["summary"]
    assert "uncommitted changes" in result["start"]
    assert repo.as_the_user_sees_it() == before
    assert repo.git("for-each-ref", "--format=%(refname:short)").split() == ["main", branch["name"]]
    assert [p for p in (deployment.folder / "home/worktrees").iterdir() if p.is_dir()] == []


def test_work_passes_through_a_task_in_prose_which_is_shown_the_diff(laptop, provider, repo):
    first = writer(provider, "first", "echo hello > a.txt; echo KEY=hunter2 > .env")
    last = writer(provider, "last", "cp a.txt b.txt", "prose")
    run = laptop.run_plan(first, task("prose", "first"), last, repo_path=repo.path)
    assert repo.files_on(run.result["branch"]["name"])["b.txt"] == "hello"
    (prose,) = provider.calls_for("do prose")
    assert "+hello" in prose.text
    assert "hunter2" not in prose.text


def test_a_conflict_waits_names_its_files_and_goes_on_once_resolved(laptop, provider, repo):
    tasks = [
        writer(provider, "left", "sed -i s/two/left/ README.md"),
        writer(provider, "right", "sed -i s/two/right/ README.md"),
        writer(provider, "bottom", "cp README.md copy.md", "left", "right"),
    ]
    run = laptop.run_plan(*tasks, repo_path=repo.path)
    assert (run.status, run.error.code) == ("waiting", "merge_conflict")
    assert "README.md" in run.error.message
    assert laptop.run("resume_run", run_id=run.id).error.message == run.error.message

    conflict = run.result["results"]["bottom"]
    repo.git("switch", conflict["branch"])
    repo.git("merge", "--strategy=ours", "--no-commit", conflict["merge"])
    repo.commit({"README.md": "both\n"})
    resumed = laptop.run("resume_run", run_id=run.id)
    assert repo.files_on(resumed.result["branch"]["name"]) == {
        "README.md": "both",
        "copy.md": "both",
    }
    assert len(provider.calls_for("do left")) == 2  # one turn


def test_a_conflict_between_the_last_tasks_also_waits(laptop, provider, repo):
    tasks = [writer(provider, id, f"echo {id} > 'same name.txt'") for id in "ab"]
    run = laptop.run_plan(*tasks, repo_path=repo.path)
    assert (run.status, statuses(run)["(branch)"]) == ("waiting", "conflicted")
    assert run.steps[-1].details["conflicts"] == ["same name.txt"]


def test_a_failed_writer_leaves_no_edit_and_finished_work_still_gets_a_branch(
    laptop, provider, repo
):
    provider.on("codex", *[runs("echo half > half.txt", then=error(500))] * 2, task="do bad.")
    tasks = [writer(provider, id, f"ls > {id}.txt") for id in ("good", "bad")]
    run = laptop.run_plan(*tasks, repo_path=repo.path)
    assert (run.status, {call.provider for call in provider.calls}) == ("failed", {"codex"})
    partial = run.result["branch"]["name"]
    whole = laptop.run("resume_run", run_id=run.id).result["branch"]["name"]
    assert set(repo.files_on(partial)) == {"README.md", "good.txt"}
    assert set(repo.files_on(whole)) == {"README.md", "good.txt", "bad.txt"}


def test_a_verifier_judges_the_diff_and_rejected_work_stays_off_the_branch(laptop, provider, repo):
    provider.always(
        "codex", runs("echo the better answer > b.txt", then=says("Done.")), task="was rejected"
    )
    tasks = [writer(provider, "a", "echo a poor answer > a.txt")]
    script(provider, FAIL, FAIL, verdict(True, evidence=["+the better answer"]))
    run = laptop.run_plan(*tasks, repo_path=repo.path, verify=True)
    assert "+a poor answer" in provider.calls_for(SPEC_GATE)[0].text
    assert run.result["results"]["a"]["verification"]["verified"]
    assert set(repo.files_on(run.result["branch"]["name"])) == {"README.md", "b.txt"}


def test_with_a_repository_tasks_that_change_code_go_to_codex(laptop, repo):
    tasks = [
        {"id": "typo", "description": "Rename x to count", "taskType": "refactor", "complexity": 1},
        {
            "id": "look",
            "description": "Check it",
            "taskType": "code",
            "complexity": 5,
            "agent": "code-reviewer",
        },
        {"id": "guide", "description": "Explain it", "taskType": "docs", "complexity": 5},
        {"id": "readme", "description": "Explain it", "taskType": "docs", "write": True},
    ]
    plan = laptop.call("preview_plan", plan=tasks, repo_path=repo.path)
    assert [(each.route.model, each.route.sandbox) for each in plan.tasks] == [
        ("codex", "workspace-write"),
        ("coding", "read-only"),
        ("gemini-flash", None),
        ("codex", "workspace-write"),
    ]


@pytest.mark.parametrize(
    ("task_fields", "fields", "cause"),
    [
        ({"write": True}, {"repo_path": None}, "needs a repo_path"),
        ({"write": True, "model": "deepseek"}, {}, "cannot edit files"),
        ({"write": True, "model": None}, {"local_only": True}, "local_only forbids"),
        ({"model": "deepseek"}, {}, "no task would use repo_path"),
        ({"id": "(start)"}, {}, "starts with a bracket"),
    ],
)
def test_a_plan_that_cannot_write_is_refused(laptop, repo, task_fields, fields, cause):
    with pytest.raises(InvalidRequest, match=cause):
        laptop.start_plan(
            task("a", model="codex") | task_fields, **{"repo_path": repo.path} | fields
        )


def test_a_git_step_takes_no_output_in_place_of_its_work(laptop, provider, repo):
    repo.git("branch", "modelyard")
    run = laptop.run_plan(writer(provider, "first", "echo hello > a.txt"), repo_path=repo.path)
    assert statuses(run)["(start)"] == "failed"
    with pytest.raises(InvalidRequest, match="cannot use an output"):
        laptop.call("resume_run", run_id=run.id, outputs={"(start)": "done"})
