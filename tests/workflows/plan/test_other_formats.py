"""Task Master's and spec-kit's files as plans, and requirements that only look like plans."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.base.errors import InvalidRequest, ModelyardError, TooLarge
from modelyard.operations.registry import PREVIEW
from modelyard.render.runs import render_run
from tests.support.driver import statuses, task

TASKS = [
    {"id": 1, "title": "Scaffold", "description": "Lay out the repository.", "status": "done"},
    {
        "id": 2,
        "title": "Loans",
        "description": "Record who has each book.",
        "details": "Keep loans in SQLite.",
        "testStrategy": "Lend one book twice.",
        "status": "in-progress",
        "priority": "high",
        "dependencies": [1],
        "subtasks": [
            {"id": 1, "title": "Table", "description": "Create the table.", "status": "done"},
            {"id": 2, "title": "Lend", "details": "Refuse a lent book.", "dependencies": [1]},
            {"id": 3, "title": "Return", "status": "pending", "dependencies": ["2.2"]},
        ],
    },
    {"id": "3", "title": "Fines", "status": "pending", "dependencies": ["2", 4]},
    {"id": 4, "title": "Fax", "description": "Send reminders by fax.", "status": "cancelled"},
    {"id": 5, "title": "Kiosk", "description": "Build a kiosk.", "status": "deferred"},
    {"id": 6, "title": "Kiosk help", "status": "pending", "dependencies": [5]},
]
ORDER = [["2.2"], ["2.3"], ["2"], ["3"]]
TAGGED = {
    "master": {"tasks": TASKS, "metadata": {"created": "2026-03-01"}},
    "search": {"tasks": [{"id": 1, "title": "Index the titles", "status": "pending"}]},
}
TASKS_MD = """\
---
description: "Work for the lending desk"
---

# Tasks: Lending desk

<!--
- [ ] T900 A sample that was commented out
-->

## Phase 1: Setup

- [X] T001 Lay out the repository
- [ ] T002 [P] Add the linter in tools/lint.toml
- [ ] T003 [P] Add the formatter in tools/format.toml

## Phase 2: User Story 1 - Lend a book

**Goal**: A member leaves with a book.

- [ ] T004 [P] [US1] Model a book in src/book.py
  - with an ISBN
- [ ] T005 [P] [US1] Model a member in src/member.py
- [ ] T006 [P] [US1] Model a loan in src/loan.py (depends on T004, T005)
- [x] T007 [US1] Seed the catalogue
- [ ] T008 [US1] Serve POST /loans

```bash
- [ ] T901 An example of the format
```
"""
PHASES = [["T002", "T003"], ["T004", "T005"], ["T006"], ["T008"]]


def read(plan, **fields):
    return PREVIEW.parse({"plan": plan, **fields}).plan


def listing(*lines):
    return "# Tasks\n\n" + "\n".join(lines)


@pytest.mark.parametrize(
    "plan", [TAGGED, {"tasks": TASKS, "meta": {"version": 1}}, TASKS, json.dumps(TAGGED)]
)
def test_task_masters_open_tasks_keep_their_order_and_details(plan):
    plan = read(plan)
    assert plan.phases() == ORDER
    texts = {each.id: each.text for each in plan.tasks}
    for detail in ("Record who has each book.", "Keep loans in SQLite.", "Lend one book twice."):
        assert detail in texts["2"]
        assert detail in texts["2.2"]
    assert "Refuse a lent book." in texts["2.2"]
    assert plan.readingNotes[-4:] == (
        "Left out as finished: 2 tasks (1, 2.1).",
        "Left out as cancelled: 1 task (4).",
        "Left out as on hold: 1 task (5).",
        "Left out as waiting for a task on hold: 1 task (6).",
    )


def test_a_subtask_waits_for_what_its_task_waits_for_and_may_repeat_an_id():
    parts = [{"id": 7, "title": "a"}, {"id": 7, "title": "b", "dependencies": [2, 1.1]}]
    first = {"id": 1, "title": "x", "subtasks": ["one"]}
    second = {"id": 2, "title": "y", "subtasks": parts, "dependencies": [1]}
    assert read([first, second]).phases() == [["1.1"], ["1"], ["2.7", "2.7#2"], ["2"]]


def test_a_plans_own_keys_hold_in_task_masters_format():
    plan = read({"local_only": True, "tasks": [task(1) | {"status": "pending", "owner": "QA"}]})
    assert (plan.local_only, plan.tasks[0].model) == (True, "deepseek")
    assert plan.tasks[0].description == "do 1.\n\nOwner:\nQA"


@pytest.mark.parametrize("text", [TASKS_MD, "\ufeff" + TASKS_MD.replace("\n", "\r\n")])
def test_spec_kits_unticked_tasks_keep_their_order_and_details(text):
    plan = read(text)
    assert (plan.title, plan.phases()) == ("Tasks: Lending desk", PHASES)
    assert plan.tasks[2].description == (
        "[US1] Model a book in src/book.py\n  - with an ISBN\n\n"
        "It is T004, under: Phase 2: User Story 1 - Lend a book"
    )
    assert "A member leaves with a book." in plan.context
    assert plan.readingNotes[0] == "Left out as finished: 2 tasks (T001, T007)."


THREE = ["- [ ] T001 [P] a", "- [ ] T002 [P] b", "- [ ] T003 [P] c"]


@pytest.mark.parametrize(
    ("lines", "phases"),
    [
        (THREE, "123"),
        ([*THREE, "## Dependencies", "- T003 depends on T001-T002"], "12 3"),
        ([*THREE, "## Dependencies", "- T003 blocks T001, T002"], "3 12"),
        ([*THREE, "", "Models (T001) before views (T002\u2013T003)"], "1 23"),
        ([*THREE, "", "T001 → T002 → T003"], "1 2 3"),
        ([*THREE, "", "T002 does not depend on T001"], "123"),
        (["- [ ] T001 a (depends on T003)", "- [ ] T002 b", "- [ ] T003 c"], "2 3 1"),
        (["- [ ] T001 A test that passes after T002", "- [ ] T002 b"], "1 2"),
        (["- [ ] T001 [P] Add x to src/a.py", "- [ ] T002 [P] Add y to `src/a.py`"], "1 2"),
        (["* [ ] **T001**: a", "* [ ] ~~T002 b~~", "* [x] T003 c", "1. [ ] [T004] d"], "1 4"),
        (["### T001: a [P]", "Text", "### T002: b [P]", "### T003: c", "Status: done"], "12"),
    ],
)
def test_the_order_of_a_task_list_follows_what_it_states(lines, phases):
    expected = [[f"T00{digit}" for digit in phase] for phase in phases.split()]
    assert read(listing(*lines)).phases() == expected


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ([TASKS[0]], r"no task is left to run. Left out as finished: 1 task \(1\)"),
        (listing("- [x] T001 a"), "no task is left to run"),
        ([TASKS[2]], "task '3' depends on the unknown id '2'"),
        ([task(1) | {"status": "dome"}], "unknown status 'dome'; did you mean 'done'"),
        ([task(1) | {"status": "pending", "dependsOn": [2]}], "unknown key 'dependsOn'"),
        ({"tasks": TASKS, "localOnly": True}, "unknown key 'localOnly'"),
        ([{"title": "x", "status": "done"}], "task number 1 needs an id"),
        ({"a": TAGGED["search"], "b": TAGGED["search"]}, "pick one of the tags a, b"),
        (listing("- [ ] T001 a (depends on T009)"), "'T001' depends on the unknown id 'T009'"),
        (listing("- [ ] T001 needs T002", "- [ ] T002 needs T001"), "cycle: T001 -> T002"),
        ("Build a lending desk.", "use analyze_requirements"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_run_is_refused_with_its_cause(plan, message):
    with pytest.raises(InvalidRequest, match=message):
        read(plan)


def test_a_small_file_cannot_stand_for_millions_of_dependencies():
    tasks = (f"- [ ] T{number:04} [P] a" for number in range(4000))
    with pytest.raises(TooLarge, match="dependencies"):
        read(listing(*tasks, "", "T0000-T1999 blocks T2000-T3999"))


def test_a_small_file_cannot_stand_for_gigabytes_of_text():
    with pytest.raises(TooLarge, match="10 MB"):
        read([{"id": 1, "details": "x" * 1_000_000, "subtasks": ["part"] * 4000}])
    nested = ["x" * 1000]
    for _ in range(30):
        nested = [nested, nested]
    with pytest.raises(TooLarge, match="10 MB"):
        read([{"id": 1, "details": nested}])


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("plan", "order"), [(TAGGED, ORDER), (TASKS_MD, PHASES)], ids=["json", "md"]
)
async def test_finished_tasks_are_not_run_again_over_mcp(shared_embedded, provider, plan, order):
    async with shared_embedded.mcp_http(shared_embedded.server) as mcp:
        ran = await mcp.call_tool("execute_routing_plan", {"plan": plan, "unattended": True})
    assert list(ran.structured_content["result"]["results"]) == [*ids for ids in order]
    assert len(provider.calls) == sum(map(len, order))
    assert "Lay out the repository" not in json.dumps([call.body for call in provider.calls])
    assert "Left out as finished" in ran.content[0].text


@pytest.mark.parametrize(
    ("text", "order"), [(json.dumps(TAGGED), ORDER), (TASKS_MD, PHASES)], ids=["json", "md"]
)
def test_a_plan_that_is_sent_as_requirements_needs_no_planner(client, provider, text, order):
    run = client.run("analyze_requirements", requirements=text, context="We use Go.")
    assert (run.result["executionOrder"], provider.calls) == (order, [])
    assert run.result["context"].startswith("We use Go.")
    assert "Left out as finished" in render_run(run)


@pytest.mark.parametrize(
    "text",
    [
        "---\ntitle: Lending\ntasks:\n- id: 1\n---\n# Lending\nMembers borrow books.",
        "[![CI](https://example.com/ci.svg)](https://example.com)\n\nLend books.",
        "{{project}} lends books.",
        "title: Lending\nrequirements:\n- id: R1\n  text: Members: they borrow books",
        "title: Lending\ntasks:\n- title: Loans: record them",
        '[{"id": 1, "description": "Lend a book", "acceptance": "It is recorded"}]',
        '{"tasks": [{"id": 1, "description": "x"}]}\n\nServe the reply above at /tasks.',
        'Serve this:\n```json\n{"tasks": [{"id": 1, "status": "done"}]}\n```',
        "# Lending\n\n```yaml\ntasks:\n  - id: a\n```",
        "# Lending\n\n## Phase 1\n- [ ] Lend a book\n- [x] Return one",
        "# Lending\n" + "Members borrow books.\n" * 20_000 + "## Test cases\n- [ ] T001 Lend one",
        "Our files look like this:\n\n```\n# Tasks\n- [ ] T001 [P] Lend\n```",
    ],
    ids=lambda text: text[:25],
)
def test_requirements_that_look_like_a_plan_reach_the_planner_whole(
    shared_embedded, provider, text
):
    client = shared_embedded.driver(shared_embedded.server)
    assert client.run("analyze_requirements", requirements=text).status == "succeeded"
    assert text in provider.calls[0].text


def test_a_faulty_plan_with_finished_tasks_is_not_planned_afresh(embedded_client):
    tasks = [*TASKS, {"id": 7, "title": "Holds", "dependencies": [99]}]
    with pytest.raises(InvalidRequest, match="99"):
        embedded_client.run("analyze_requirements", requirements=json.dumps({"tasks": tasks}))


def test_task_masters_ids_may_be_written_with_a_fraction(embedded_client):
    subtasks = [{"id": 1.0, "title": "Table"}, {"id": 2.0, "title": "Lend", "dependencies": [1.0]}]
    tasks = [
        {"id": 2.0, "title": "Loans", "subtasks": subtasks},
        {"id": 3, "title": "Fines", "dependencies": [2.0, "2.2"]},
    ]
    plan = embedded_client.call("preview_plan", plan=json.dumps({"tasks": tasks}))
    assert plan.executionOrder == [["2.1"], ["2.2"], ["2"], ["3"]]


def test_a_tag_is_picked_over_http(shared_embedded):
    http = shared_embedded.http(shared_embedded.server)
    shown = http.post("/v1/plans/preview", json={"plan": TAGGED, "tag": "search"}).json()
    assert [each["title"] for each in shown["tasks"]] == ["Index the titles"]
    refused = http.post("/v1/plans/preview", json={"plan": TAGGED, "tag": "serch"})
    assert "did you mean 'search'" in refused.text


def test_the_command_reads_both_files_and_follows_task_masters_current_tag(deploy, provider):
    deployment = deploy()

    def order(*arguments, **options):
        shown = deployment.cli("plan", *arguments, "--json", **options)
        return json.loads(shown.stdout)["executionOrder"]

    file = deployment.folder / ".taskmaster" / "tasks" / "tasks.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(TAGGED))
    (file.parent.parent / "state.json").write_text('{"currentTag": "search"}')
    assert (order(file), order(file, "--tag", "master")) == ([["1"]], ORDER)
    assert order("-", stdin=TASKS_MD) == PHASES
    assert provider.calls == []


def test_a_task_sets_its_own_token_limit(embedded_client, provider):
    shown = embedded_client.call("preview_plan", plan=[task("a") | {"max_tokens": 777}])
    run = embedded_client.run("execute_routing_plan", plan=shown.model_dump())
    assert (statuses(run), provider.calls[0].body["max_tokens"]) == ({"a": "succeeded"}, 777)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("-", "[Bug] Loans vanish\n\n- [ ] Find out why\n- [x] Reproduce it"),
        ("issue.json", '{"title": "Loans vanish", "body": "Find out why.", "labels": []}'),
        ("spec.yaml", "requirements:\n  - id: R1\n    description: Lend books."),
        ("prd.yml", "---\ntitle: Lending\n---\n# Lending\nNote: members: they borrow."),
    ],
)
def test_the_command_sends_requirements_to_the_planner_whole(deploy, provider, name, text):
    deployment = deploy()
    (deployment.folder / name).write_text(text)
    assert deployment.cli("plan", name, stdin=text).returncode == 0
    assert text in provider.calls[0].text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("-", '{"tasks": [{"id": 1, "description": "x"},]}', "remove the trailing comma"),
        ("plan.txt", "tasks:\n- id: a\n  description: x\n  dependencies: b", "unknown id 'b'"),
        ("plan.yaml", "- description: x\n  id: a\n  modle: glm", "did you mean 'model'"),
        ("plan.json", '{"taks": []}', "did you mean 'tasks'"),
    ],
)
def test_the_command_pays_no_planner_for_a_broken_plan(deploy, provider, name, text, message):
    deployment = deploy()
    (deployment.folder / name).write_text(text)
    refused = deployment.cli("plan", name, stdin=text)
    assert (refused.returncode, provider.calls) == (2, [])
    assert message in refused.stderr


_WORDS = ["\n- [ ] ", "\n- [x] ", "\n  - [ ] ", "\n## ", "\n", "T001", "T002", "T003", " [P] ", "-"]
_WORDS += [" depends on ", " blocks ", " → ", " after ", " a ", "```"]


@given(st.lists(st.sampled_from(_WORDS), max_size=40))
def test_any_task_list_is_a_plan_or_a_clear_error(words):
    try:
        assert read(listing("- [ ] T000 a", "".join(words))).phases()
    except ModelyardError as error:
        assert "task" in str(error) or "cycle" in str(error)  # noqa: PT017


_KEYS = st.sampled_from(["id", "title", "status", "subtasks", "dependencies", "tasks", "details"])
_VALUES = st.recursive(
    st.sampled_from([None, True, 1, 2, 1.1, "", "1", "done", "deferred", "[1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner),
)


@given(st.lists(st.dictionaries(_KEYS, _VALUES), max_size=3))
def test_any_task_master_file_is_a_plan_or_a_clear_error(tasks):
    try:
        assert read({"master": {"tasks": tasks}}).phases()
    except InvalidRequest as error:
        assert "task" in str(error) or "dependencies" in str(error)  # noqa: PT017
