"""Verdicts, deadlock and dissent."""

import pytest

from tests.support.council import DEEPSEEK, GLM, OPUS, SOL, ask, ballot, opinion, report
from tests.support.provider import answer


def test_a_jury_chairman_sees_drafts_and_votes_and_rules(council_client, council_script):
    council_script.on("draft", opinion("rejected", "It loses writes."), model=GLM)
    run, text = ask(council_client, verdict_type="Binary")
    (chair,) = council_script.calls("chair")
    assert "It loses writes." in chair.text
    assert f"{DEEPSEEK} approved, {GLM} rejected" in chair.text
    assert "deciding vote" not in chair.text
    assert "**Decision**: APPROVED\n\n**Confidence**: 90%\n\n**Rationale**: Checked." in text
    verdict = run.result["verdict"]
    assert (verdict["verdict_type"], verdict["deadlocked"]) == ("binary", False)
    assert verdict["borda_spread"] == 1.0
    assert "Dissent" not in text


def test_split_votes_are_a_deadlock_and_the_losers_dissent_with_their_argument(
    council_client, council_script
):
    for member in (DEEPSEEK, GLM):
        council_script.on(
            "draft", opinion("rejected", f"{member} fears lost writes."), model=member
        )
    run, text = ask(council_client, verdict_type="binary", include_dissent=True)
    assert "The top drafts are by" in council_script.calls("chair")[0].text
    verdict = run.result["verdict"]
    assert (verdict["verdict_type"], verdict["deadlocked"]) == ("tie_breaker", True)
    assert "evenly split" in text.split("\n\n")[1]
    assert f"- {GLM} voted rejected: {GLM} fears lost writes.\n" in text
    assert f"**Dissent**: {DEEPSEEK} voted rejected" in text


@pytest.mark.parametrize("kind", ["binary", "tie_breaker"])
def test_equally_good_drafts_are_no_deadlock(council_client, council_script, kind):
    council_script.on("draft", opinion())
    verdict = ask(council_client, verdict_type=kind)[0].result["verdict"]
    assert (verdict["verdict_type"], verdict["deadlocked"]) == (kind, False)


def test_a_jury_with_no_ballots_still_rules_and_says_that_no_review_ran(
    council_client, council_script
):
    council_script.on("review", answer("No."))
    run, text = ask(council_client, verdict_type="tie_breaker", include_dissent=True)
    assert (run.result["status"], run.result["verdict"]["borda_spread"]) == ("partial", None)
    assert "### Dissent\n\nNo peer review ran" in text


def test_an_unreadable_ruling_is_repaired_once_and_then_another_model_chairs(
    council_client, council_script
):
    council_script.on("chair", answer("I would say approved."), model=SOL)
    council_script.on("chair", report(verdict="rejected"), model=OPUS)
    run, _ = ask(council_client, verdict_type="binary")
    assert council_script.models("chair") == [SOL, SOL, OPUS]
    assert "could not be used" in council_script.calls("chair")[1].text
    assert run.result["verdict"]["verdict"] == "rejected"


def test_a_jury_whose_chairmen_all_ramble_gives_no_verdict(council_client, council_script):
    council_script.on("chair", answer("APPROVED, with confidence."))
    run, text = ask(council_client, verdict_type="binary")
    assert (run.result["verdict"], run.result["synthesis_type"]) == (None, "single_model_raw")
    assert "No verdict was reached" in text


@pytest.mark.parametrize(("low", "dissents"), [(3, True), (8, False)])
def test_only_a_score_well_below_the_others_is_dissent(
    council_client, council_script, low, dissents
):
    council_script.on("review", ballot(lambda draft: 9))
    council_script.on("review", ballot(lambda draft: low if SOL in draft else 9), model=GLM)
    run, text = ask(council_client, include_dissent=True)
    assert len(council_script.calls()) == 9
    if dissents:
        (dissent,) = run.result["dissent"]
        assert (dissent["model"], SOL in dissent["position"]) == (GLM, True)
        assert dissent["argument"].endswith(" earns 3 on its merits.")
    else:
        assert "### Dissent\n\nNo outlier" in text


def test_scores_split_two_against_two_are_dissent(council_with, council_script):
    client = council_with(tiers={"high": {"members": [SOL, OPUS, DEEPSEEK, GLM, "acme/fifth"]}})
    for member in (DEEPSEEK, GLM):
        council_script.on("review", ballot(lambda draft: 3 if SOL in draft else 8), model=member)
    dissent = ask(client, include_dissent=True)[0].result["dissent"]
    assert [each["model"] for each in dissent] == [DEEPSEEK, GLM]
