"""Transcripts, their hashes, and calibration."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.base.errors import Conflict, NotFound
from modelyard.domain.stats import FeedbackCount
from modelyard.workflows.commit_review.calibration import calibrated, fit
from tests.support.council import HIGH, SYNTHESIS, ask, report


def test_a_transcript_holds_every_stage_with_its_usage_and_its_hash_is_valid(
    client, council_script
):
    run, _ = ask(client, "Shard it? \0 é", evidence=[{"source": "lint", "content": "A warning."}])
    expected = run.result["integrity_hash"]
    audit = client.call("audit", verification_id=run.id, expected_hash=expected.upper())
    assert (audit.integrity_valid, audit.integrity_hash) == (True, expected)
    stages = audit.stages
    assert stages.keys() == {"request", "evidence", "stage1", "stage2", "stage3", "result"}
    assert stages["request"]["panel"]["tier"] == "high"
    assert stages["request"]["prompt"] == council_script.calls("draft")[0].text
    assert [call["output"] for call in stages["stage1"]["calls"]] == [
        f"Opinion of {m}." for m in HIGH
    ]
    assert sorted(stages["stage2"]["calls"][0]["details"]["labels"].values()) == sorted(HIGH[1:])
    assert stages["stage2"]["usage"]["input_tokens"] == 400
    assert stages["stage3"]["calls"][0]["output"] == SYNTHESIS
    assert stages["stage3"]["aggregate"] == run.result["rankings"]
    assert stages["evidence"]["items"][0]["kept"]
    assert not client.call("audit", verification_id=run.id, expected_hash="0" * 64).integrity_valid


def test_a_changed_row_no_longer_matches_the_stored_hash(deploy, council_script):
    deployment = deploy()
    client = deployment.in_process()
    run, _ = ask(client)
    with closing(sqlite3.connect(deployment.folder / "home/modelyard.db")) as sql, sql:
        sql.execute("UPDATE steps SET result = replace(result, 'Opinion', 'Onion')")
    audit = client.call("audit", verification_id=run.id, validate_integrity=True)
    assert (audit.integrity_valid, "has changed" in audit.integrity_error) == (False, True)


def test_a_user_lists_and_reads_only_their_own(
    deployment, client, review_repo, council_script, request
):
    others, _ = ask(client)
    name = f"auditor-{request.node.callspec.id}"
    user = deployment.driver(deployment.server, client.call("add_user", name=name).token)
    first, second = user.run("verify", **review_repo.request()), ask(user)[0]
    user.ask()
    listed = user.call("audit")
    assert [(each.verification_id, each.outcome) for each in listed.verifications] == [
        (second.id, "complete"),
        (first.id, "pass"),
    ]
    assert listed.total_count == 2
    assert user.call("record_feedback", run_id=first.id, upheld=True).records >= 1
    with pytest.raises(NotFound, match="there is no verification"):
        user.call("audit", verification_id=others.id)


def test_confidence_is_calibrated_after_ten_records_and_gates_nothing(
    council_with, verify, council_script
):
    client = council_with(tiers={"balanced": {"members": ["acme/a", "acme/b"]}})
    council_script.on("chair", report(confidence=0.9))
    for number in range(10):
        result = verify(client)
        assert result["confidence_calibrated"] == 0.9
        for upheld in (True, number < 3):
            client.call("record_feedback", run_id=result["verification_id"], upheld=upheld)
    result = verify(client)
    assert (result["verdict"], result["confidence_calibrated"]) == ("pass", 0.3)
    with pytest.raises(Conflict, match="no verify verdict"):
        client.call(
            "record_feedback",
            run_id=verify(client, target_paths=[])["verification_id"],
            upheld=True,
        )


def test_violators_are_pooled_and_the_curve_is_interpolated():
    curve = fit([FeedbackCount(0.5, 3, 4), FeedbackCount(0.6, 1, 4), FeedbackCount(0.8, 2, 2)])
    assert [calibrated(each, curve) for each in (0.1, 0.55, 0.7, 1)] == [0.5, 0.5, 0.75, 1]


@given(st.dictionaries(st.floats(0, 1), st.integers(0, 10), min_size=1, max_size=8))
def test_a_higher_confidence_is_never_calibrated_lower(upheld):
    curve = fit([FeedbackCount(confidence, count, 10) for confidence, count in upheld.items()])
    values = [calibrated(step / 20, curve) for step in range(21)]
    assert values == sorted(values)
    assert 0 <= values[0] <= values[-1] <= 1
