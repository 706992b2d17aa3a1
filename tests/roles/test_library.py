from dataclasses import replace
from typing import get_args

import pytest

from modelyard.base.errors import ConfigError
from modelyard.domain.tasks import TaskType
from modelyard.roles.library import Role, load_roles, select_role
from modelyard.routing.classifier.intents import INTENTS

ROLES = load_roles()
DBA = '+++\npurpose = "Tunes SQL"\ntask_types = ["code"]\nmin_complexity = 5\n+++\n\nBe a DBA.\n'


def test_fourteen_compact_roles_are_built_in():
    assert len(ROLES) == 14
    for role in ROLES.values():
        assert role.purpose
        assert role.prefers
        assert 80 <= len(role.prompt.split()) <= 200, role.name
        assert "STATUS" not in role.prompt


def test_the_roles_most_tempted_to_cut_corners_have_guards():
    guarded = {name for name, role in ROLES.items() if "Red flags" in role.prompt}
    assert guarded == {"architect", "debugger", "security-auditor", "test-engineer", "verifier"}


def test_every_intent_gets_the_role_that_it_names():
    for task_type, intents in INTENTS.items():
        for intent in intents:
            role = select_role(ROLES, task_type, 0, intent.role)
            assert (role and role.name) == intent.role


@pytest.mark.parametrize(
    ("task_type", "complexity", "expected"),
    [
        ("docs", 6, "doc-writer"),
        ("docs", 7, None),
        ("debug", 5, "debugger"),
        ("debug", 4, None),
        ("architecture", 7, "architect"),
        ("research", 6, "researcher"),
    ],
)
def test_without_an_intent_the_type_and_range_decide(task_type, complexity, expected):
    role = select_role(ROLES, task_type, complexity, None)
    assert (role and role.name) == expected


@pytest.mark.parametrize("task_type", ["code", "refactor"])
def test_a_reviewer_is_never_picked_to_implement(task_type):
    assert {select_role(ROLES, task_type, score, None).name for score in range(11)} == {"coder"}


def test_the_verifier_is_never_picked_even_if_its_file_claims_task_types():
    roles = {"verifier": replace(ROLES["verifier"], task_types=get_args(TaskType))}
    assert select_role(roles, "code", 5, "verifier") is None


def test_an_overridden_type_outranks_the_intent():
    assert select_role(ROLES, "test", 6, "doc-writer").name == "test-engineer"


@pytest.mark.parametrize("data", [DBA.encode(), DBA.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_adds_a_role_that_wins_where_its_range_is_narrower(tmp_path, data):
    (tmp_path / "dba.md").write_bytes(data)
    roles = load_roles(tmp_path)
    assert roles["dba"] == Role("dba", "Tunes SQL", ("code",), 5, 10, None, "Be a DBA.")
    assert [select_role(roles, "code", score, None).name for score in (4, 5)] == ["coder", "dba"]


def test_a_plain_file_replaces_only_the_prompt_of_a_built_in_role(tmp_path):
    (tmp_path / "coder.md").write_text("Write Go.\n")
    assert load_roles(tmp_path)["coder"] == replace(ROLES["coder"], prompt="Write Go.")


def test_a_new_plain_file_is_only_chosen_by_name(tmp_path):
    (tmp_path / "poet.md").write_text("Rhyme.")
    poet = load_roles(tmp_path)["poet"]
    assert (poet.prompt, poet.task_types) == ("Rhyme.", ())


def test_other_files_in_the_folder_are_ignored(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a role.")
    (tmp_path / "._coder.md").write_bytes(b"\xff\x00")
    assert load_roles(tmp_path) == ROLES


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no prompt; write"),
        (b"+++\npurpose = 'x'\nText", "never ends; close it"),
        (b"+++\npurpose: x\n+++\nText", "not TOML.*line 2"),
        (b"---\npurpose: x\n---\nText", "use TOML"),
        (b"+++\ntask_types = ['cod']\n+++\nText", "task_types.*'code'"),
        (b"+++\nprefer = 'x'\n+++\nText", "prefer:.*keys are.*prefers"),
        (b"+++\nmax_complexity = 11\n+++\nText", "max_complexity.*10"),
        (b"+++\nmin_complexity = 6\nmax_complexity = 2\n+++\nText", "is above"),
        ("Text".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_remedy(tmp_path, data, message):
    (tmp_path / "bad.md").write_bytes(data)
    with pytest.raises(ConfigError, match=rf"bad\.md.*{message}"):
        load_roles(tmp_path)


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(ConfigError, match=r"absent.*create it"):
        load_roles(tmp_path / "absent")
