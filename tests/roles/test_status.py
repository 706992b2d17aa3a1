import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from modelyard.domain.runs import AgentStatus
from modelyard.roles.status import STATUS_INSTRUCTION, split_status
from tests.support.driver import task
from tests.support.provider import answer

STATUSES = ["DONE", "DONE_WITH_CONCERNS", "NEEDS_CONTEXT", "BLOCKED"]


@pytest.mark.parametrize("name", STATUSES)
def test_every_status_is_asked_for_and_understood(name):
    assert f"- {name}:" in STATUS_INSTRUCTION
    assert split_status(f"Answer.\n\nSTATUS: {name} | in short\n") == (
        "Answer.",
        AgentStatus(status=name, summary="in short"),
    )


@pytest.mark.parametrize(
    "line",
    [
        "**STATUS: NEEDS_CONTEXT | no schema**",
        "**STATUS:** NEEDS_CONTEXT | no schema",
        "**Status**: **NEEDS_CONTEXT** | no schema",
        "`STATUS: NEEDS_CONTEXT | no schema`",
        "_STATUS: NEEDS_CONTEXT | no schema_",
        "STATUS: `NEEDS_CONTEXT` - no schema",
        "status: needs context \u2014 no schema",
        "## STATUS: NEEDS\\_CONTEXT \\| no schema",
        "- STATUS: <NEEDS_CONTEXT> | no schema",
        "STATUS: \u26a0\ufe0f NEEDS_CONTEXT | no schema",
        "STATUS:NEEDS_CONTEXT|no schema\r",
        "```\nSTATUS: BLOCKED | quoted\n```\nSTATUS: NEEDS_CONTEXT | no schema",
    ],
)
def test_a_status_is_read_however_a_model_dresses_it(line):
    kept, status = split_status(f"Answer.\n{line}")
    assert status == AgentStatus(status="NEEDS_CONTEXT", summary="no schema")
    assert kept.startswith("Answer.")
    assert "no schema" not in kept


def test_a_summary_is_optional():
    assert split_status("Answer.\n**STATUS: DONE**") == ("Answer.", AgentStatus(status="DONE"))


def test_code_at_the_end_of_a_summary_keeps_its_backticks():
    _, status = split_status("`STATUS:` DONE | added `retry`")
    assert status.summary == "added `retry`"


@pytest.mark.parametrize(
    ("block", "fields"),
    [
        ("DONE_WITH_CONCERNS | s\nCONCERNS: slow", {"concerns": "slow"}),
        ("DONE_WITH_CONCERNS | s\n\n**Concerns:**\n\n- a\n\n- b", {"concerns": "- a\n- b"}),
        ("DONE_WITH_CONCERNS | s | CONCERNS: slow", {"concerns": "slow"}),
        ("DONE_WITH_CONCERNS | s\nCONCERNS: a\nCONCERNS: b", {"concerns": "a\nb"}),
        ("NEEDS_CONTEXT | s\n`NEEDED: the schema`", {"needed": "the schema"}),
        ("NEEDS_CONTEXT | s\nNEEDED: `users` table", {"needed": "`users` table"}),
        (
            "BLOCKED | s\r\nBLOCKED_BY: no access\r\nSUGGESTION: paste it\r\n",
            {"blocked_by": "no access", "suggestion": "paste it"},
        ),
    ],
)
def test_the_details_of_a_status_become_fields(block, fields):
    assert split_status(f"Answer.\nSTATUS: {block}") == (
        "Answer.",
        AgentStatus(status=block.split()[0], summary="s", **fields),
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "No status here.\n",
        "Example:\n```\nSTATUS: DONE | quoted\n```\n",
        "````md\n```\nSTATUS: DONE | quoted\n```\n````",
        "~~~\nSTATUS: DONE | quoted\n~~~",
        "> STATUS: DONE | quoted",
        "Code:\n\n    STATUS: DONE | indented",
        "It prints STATUS: DONE | ok when it ends.",
        "STATUS: FINISHED | not one of ours",
        "Status: done by Friday, we hope",
        "# Ticket 7\nStatus: Blocked\nOwner: platform team",
        "Here is the manifest:\n\nname: deploy\nstatus: blocked",
        STATUS_INSTRUCTION,
    ],
)
def test_text_that_only_mentions_a_status_is_left_alone(text):
    assert split_status(text) == (text, None)


def test_the_last_status_line_wins():
    kept, status = split_status("STATUS: BLOCKED | at first\nThen I saw it.\nSTATUS: DONE | ok")
    assert (kept, status.status) == ("STATUS: BLOCKED | at first\nThen I saw it.", "DONE")


def test_a_fence_left_open_does_not_hide_the_status():
    assert split_status("```py\nx = 1\nSTATUS: DONE | ok")[1].status == "DONE"


REPORTS = [
    "Sprint 12\n\nStatus: Done | Due: Friday\n\nThe login page has shipped.",
    "Sprint 12\n\nStatus: Blocked | Due: Friday\n\nLegal has the contract.",
    "Sprint 12\n\nSTATUS: BLOCKED | waiting for legal\n\nThe launch moves to May.",
    "## Login\n**Status:** Blocked | **Owner:** Platform\nTell me if that changes.",
    "Sprint 12\n\nStatus: Blocked | Due: Friday",
    "Sprint 12\n\nStatus: BLOCKED | Due: Friday",
    "Login\nSTATUS: DONE | Owner: Web\n\nBilling\nSTATUS: BLOCKED | Owner: Core",
    "Login\nStatus: Done | shipped\n\nBilling\nStatus: Blocked | no contract",
    "# Ticket 7\n\nStatus: Blocked\nBlocked by: ticket 6",
    "Status: Blocked | since Monday\n\nThe vendor has not replied.",
]


@pytest.mark.parametrize("report", REPORTS)
def test_a_reports_own_status_line_stays_and_is_not_the_models(report):
    assert split_status(report) == (report, None)
    closed = split_status(f"{report}\n\nSTATUS: DONE | written")
    assert closed == (report, AgentStatus(status="DONE", summary="written"))


def test_a_report_of_blocked_work_is_a_whole_answer_and_is_not_escalated(embedded_client, provider):
    provider.always("", answer(REPORTS[1]))
    consult, plan = embedded_client.ask(), embedded_client.run_plan(task("report"))
    assert (consult.status, consult.result["output"]) == ("succeeded", REPORTS[1])
    assert (plan.status, plan.steps[0].output) == ("succeeded", REPORTS[1])
    assert len(provider.calls) == 2


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Hi.\nSTATUS: DONE_WITH_CONCERNS | ok\nCONCERNS: slow\n\nx = 1", "DONE_WITH_CONCERNS"),
        ("No.\nSTATUS: BLOCKED | no access\nBLOCKED_BY: a login\n\nIt is private.", "BLOCKED"),
        ("No.\n\nSTATUS: BLOCKED | no access\n\nLet me know if you can paste it.", "BLOCKED"),
        ("STATUS: BLOCKED | no access\n\nThe repository is private.\n\nPaste it.", "BLOCKED"),
        ("That cannot be done.\n\nStatus: Blocked | no access", "BLOCKED"),
        ("Here.\nSTATUS: DONE | ok\nSUGGESTION: rotate the key as well", "DONE"),
    ],
)
def test_a_status_out_of_its_place_or_form_is_read_and_the_text_stays_whole(text, name):
    kept, status = split_status(text)
    assert (kept, status.status) == (text, name)


@seed(1)
@settings(deadline=None, database=None)
@given(st.text(st.characters(exclude_characters="`~")), st.sampled_from(STATUSES))
def test_any_answer_comes_back_whole(text, name):
    assert split_status(f"{text}\nSTATUS: {name} | ok") == (
        text.rstrip(),
        AgentStatus(status=name, summary="ok"),
    )


@seed(2)
@settings(deadline=None, database=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [
                *["STATUS: DONE | @", "**Status:** blocked - @", "STATUS: DONE | @ CONCERNS: @"],
                *["CONCERNS: @", "NEEDED:", "SUGGESTION: @", "- @", "> @", "@", "```", ""],
            ]
        )
    )
)
def test_no_word_is_lost_whatever_the_order_of_lines(lines):
    first, *pieces = "\n".join(lines).split("@")
    words = [f"word{number}." for number in range(len(pieces))]
    text = first + "".join(word + piece for word, piece in zip(words, pieces, strict=True))
    kept, status = split_status(text)
    kept += status.model_dump_json() if status else ""
    assert [word for word in words if word not in kept] == []
