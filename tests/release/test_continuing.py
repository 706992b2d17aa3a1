"""Work that a release left unfinished goes on, and ends as it does in that release."""

import json

import pytest

from modelyard.domain.calls import DEFAULT_MAX_TOKENS
from tests.release import asking, script
from tests.release.asking import MOVING, assert_kept, post, settled
from tests.release.loading import SAVED, Installation


@pytest.fixture(scope="module", params=SAVED)
def loaded(request, tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("release")
    with Installation(folder, request.param, postgres, working=True) as installation:
        yield installation


@pytest.fixture
def runs(loaded):
    return loaded.release["runs"]


@pytest.fixture
def endings(loaded):
    return json.loads((loaded.files / "endings.json").read_text())


def finished_steps(run, among=None):
    """The output and attempts of each step that succeeded. A repeat would add an attempt."""
    return {
        step["id"]: (step["output"], [attempt["id"] for attempt in step["attempts"]])
        for step in run["steps"]
        if step["status"] == "succeeded" and (among is None or step["id"] in among)
    }


def check_ending(loaded, name, expected):
    before = loaded.release["runs"][name]
    run = settled(loaded.http, before["id"])
    ending = asking.ending(loaded, name, run)
    assert list(ending["steps"]) == list(expected["steps"])
    assert ending.get("files") == expected.get("files")
    for sent, released in zip(ending["requests"], expected["requests"], strict=True):
        # A verifier's or planner's call that was not yet stored gets today's limit.
        if sent["stage"] != "work" and sent.get("max_tokens") == DEFAULT_MAX_TOKENS:
            sent["max_tokens"] = released["max_tokens"]
    assert_kept(ending, expected)
    kept = finished_steps(before)
    assert finished_steps(run, among=kept) == kept
    if run["kind"] in ("council", "verify"):
        assert asking.transcript(loaded.http, run["id"])["integrity_valid"]


def test_every_run_in_flight_ends_without_repeating_a_step(loaded, runs, endings, subtests):
    for name in (name for name in runs if runs[name]["status"] in MOVING):
        with subtests.test(name):
            check_ending(loaded, name, endings[name])


def test_every_waiting_failed_or_cancelled_run_resumes_to_its_end(loaded, runs, endings, subtests):
    stopped = [name for name in runs if runs[name]["status"] not in (*MOVING, "succeeded")]
    replies = {
        name: asking.resume(loaded.http, loaded.repos["app"], name, runs[name]) for name in stopped
    }
    for name, reply in replies.items():
        with subtests.test(name):
            if endings[name]["status"] == "refused":  # it has no step to retry
                assert reply.status_code == 409, reply.text
            else:
                assert reply.status_code == 200, reply.text
                check_ending(loaded, name, endings[name])


def test_a_new_consult_continues_an_old_one_with_its_whole_history(loaded, runs):
    earlier = runs["consult-continued"]
    asked = {"prompt": "And <<sequel>>?", "model": earlier["result"]["model"]}
    run = post(loaded.http, "/v1/consult", asked | {"continue_from": earlier["id"]}, wait=50)
    assert run["status"] == "succeeded"
    (seen,) = loaded.provider.calls_for("<<sequel>>")
    turns = [turn for turn in seen.body["messages"] if turn["role"] != "system"]
    assert [(turn["role"], turn["content"]) for turn in turns] == [
        ("user", "Explain <<consult>>."),
        ("assistant", runs["consult"]["result"]["output"]),
        ("user", "Explain <<consult-continued>>."),
        ("assistant", earlier["result"]["output"]),
        ("user", "And <<sequel>>?"),
    ]


def test_a_rescue_resumes_an_old_thread_and_counts_only_its_own_tokens(loaded):
    asked = {"repo_path": loaded.repos["tool"].path, "prompt": "<<third-turn>>", "resume": True}
    run = post(loaded.http, "/v1/codex/rescue", asked, wait=50)
    assert (run["status"], run["input_tokens"], run["output_tokens"]) == ("succeeded", 10, 5)
    (seen,) = loaded.provider.calls_for("<<third-turn>>")
    assert {"thread-started", "thread-resumed"} <= set(script.marks_in(seen))


def test_a_retry_with_an_old_idempotency_key_gets_the_old_run(loaded, runs, subtests):
    for name, sent in loaded.release["requests"].items():
        is_retried = "idempotency_key" in sent["body"] and runs[name]["status"] == "succeeded"
        if is_retried and sent["user"] == "admin":
            with subtests.test(name):
                assert post(loaded.http, sent["path"], sent["body"])["id"] == runs[name]["id"]
    other = loaded.release["requests"]["consult"]["body"] | {"prompt": "Something else."}
    assert loaded.http.post("/v1/consult", json=other).status_code == 409


def test_old_spend_still_counts_against_a_budget(loaded):
    # This user has spent $1 of $1.50, and the call may cost $1.
    asked = {"prompt": "One more.", "model": script.DEAR, "max_tokens": 1000}
    refusal = loaded.as_user("spender").post("/v1/consult", json=asked)
    assert refusal.status_code == 402, refusal.text
    assert refusal.json()["error"]["code"] == "budget_exceeded"


def test_old_feedback_is_counted_and_can_be_replaced(loaded, runs):
    def records_after_upholding(name):
        path = f"/v1/runs/{runs[name]['id']}/feedback"
        return post(loaded.http, path, {"upheld": True})["records"]

    assert records_after_upholding("verify-read-on-worker") == 3
    assert records_after_upholding("verify-rejects") == 3
