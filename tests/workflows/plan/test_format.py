"""Plans as people write and save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.base.errors import InvalidRequest, ModelyardError, TooLarge
from modelyard.base.parsing import parse_yaml
from modelyard.operations.registry import PREVIEW
from tests.support.driver import task

ONE_THEN_TWO = [{"id": 1, "description": "x"}, {"id": 2, "description": "y", "dependencies": [1]}]


def read(plan):
    return PREVIEW.parse({"plan": plan}).plan


@pytest.mark.parametrize(
    "plan",
    [
        {"tasks": ONE_THEN_TWO},
        ONE_THEN_TWO,
        json.dumps({"tasks": ONE_THEN_TWO}),
        "\ufeff" + json.dumps(ONE_THEN_TWO, indent=2).replace("\n", "\r\n"),
        {"tasks": json.dumps(ONE_THEN_TWO), "context": None},
        [
            {"id": "1 ", "description": "x", "dependencies": None, "model": None},
            {"id": 2.0, "description": "y", "dependencies": "1"},
        ],
        [
            {"id": 1, "description": "x", "dependencies": ""},
            {"id": 2, "description": "y", "dependencies": [1, "1"]},
        ],
        {"tasks": ONE_THEN_TWO[::-1], "executionOrder": [[2], [1]]},
    ],
)
def test_every_spelling_of_a_plan_gives_the_same_order(plan):
    assert read(plan).phases() == [["1"], ["2"]]


def test_ids_that_yaml_or_json_would_change_stay_as_typed():
    ids = ["1.1", "1.10", "010", "no", "2027-01-02", "1:30"]
    document = "".join(f"- id: {id}\n  description: x\n  dependencies: ~\n" for id in ids)
    assert read(parse_yaml(document, "plan.yaml")).phases() == [ids]
    assert read('[{"id": 1.1, "description": "x"}, {"id": 1.10, "description": "x"}]').phases() == [
        ids[:2]
    ]


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ([task("a", "c"), task("b", "a"), task("c", "b")], "cycle: a -> c -> b -> a; remove one"),
        ([task("a", "a")], "cycle: a -> a"),
        ([task(1), task("1")], "duplicate task id '1'"),
        ([task("design"), task("b", "desing")], "unknown id 'desing'; did you mean 'design'"),
        ([], "has no tasks"),
        ({}, "plan.tasks is required"),
        ({"tasks": {"a": {}}}, "should be a list of tasks"),
        ([{"id": "a"}], r"plan.tasks\[0\].description is required"),
        ([{"id": "a", "description": " "}], "is empty"),
        ([{"id": "a\nb", "description": "x"}], "line break"),
        ([{"id": True, "description": "x"}], "valid string"),
        (
            [{"id": "a", "description": "x", "dependsOn": []}],
            "unknown key 'dependsOn'; did you mean 'dependencies'",
        ),
        (["write the tests"], "should be an object"),
        ('{"tasks": [}', "not valid JSON.*line 1"),
        ('[{"id": 1, "id": 2}]', "'id' is repeated"),
        ("[" * 100_000, "nested too deeply"),
        ([{"id": "a", "description": "\ud800"}], "unicode"),
    ],
    ids=lambda value: str(value)[:30].encode(errors="replace").decode(),
)
def test_a_bad_plan_is_refused_with_its_cause(plan, message):
    with pytest.raises(InvalidRequest, match=message):
        read(plan)


def test_a_forgotten_dash_does_not_silently_lose_a_task():
    with pytest.raises(InvalidRequest, match="'id' is repeated in one object from line 2"):
        parse_yaml("tasks:\n- id: a\n  description: x\n  id: b\n  description: y\n", "plan.yaml")


def test_the_limit_is_5000_tasks_however_deep():
    chain = [task(0), *(task(n, n - 1) for n in range(1, 5001))]
    assert len(read(chain[:5000]).phases()) == 5000
    with pytest.raises(TooLarge, match="5,001 tasks, over the limit of 5,000"):
        read(chain)


def test_yaml_aliases_cannot_smuggle_in_more_than_the_size_limit():
    repeats = "".join(f"- {{id: {n}, description: *big}}\n" for n in range(200))
    with pytest.raises(TooLarge, match="10 MB"):
        read(parse_yaml(f"- {{id: a, description: &big {'x' * 60_000}}}\n{repeats}", "plan.yaml"))


def test_an_unknown_model_names_its_task_and_nothing_is_spent(embedded_client, provider):
    with pytest.raises(InvalidRequest, match="task 'b': unknown model 'gemeni-pro'"):
        embedded_client.run_plan(task("a"), task("b", model="gemeni-pro"))
    assert provider.calls == embedded_client.call("list_runs").runs == []


@given(st.lists(st.lists(st.integers(0, 7), max_size=2), min_size=1, max_size=8))
def test_a_plan_is_refused_or_each_task_is_one_phase_after_its_last_dependency(needs):
    try:
        phases = read([task(id, *needed) for id, needed in enumerate(needs)]).phases()
    except InvalidRequest:
        assert any(other >= id for id, needed in enumerate(needs) for other in needed)
        return
    depth = {int(id): number for number, ids in enumerate(phases) for id in ids}
    assert depth == {
        id: max((depth[n] + 1 for n in needed), default=0) for id, needed in enumerate(needs)
    }


@given(st.text("-:[]{}&*!|>'\"\n ,#ab1~<", max_size=40))
def test_any_yaml_is_a_plan_or_a_clear_error(text):
    try:
        assert read(parse_yaml(text, "plan.yaml")).tasks
    except ModelyardError as error:
        message = str(error)
    else:
        return
    assert "plan" in message
