"""What the API serves for the dashboard, and to whom."""

import re

import pytest

from modelyard.base.errors import NotFound
from tests.support.driver import task
from tests.support.provider import answer, error


@pytest.fixture(scope="module")
def stranger(site):
    return site.http(site.server, token=None)


@pytest.mark.parametrize("path", ["/", "/dashboard", "/dashboard/"])
def test_the_page_and_its_files_are_open_and_load_nothing_from_elsewhere(stranger, path):
    page = stranger.get(path, follow_redirects=True)
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert not re.search(r"unsafe|\*|http", page.headers["content-security-policy"])
    files = re.findall(r'(?:src|href)="([^#"]+)"', page.text)
    assert {stranger.get(page.url.join(file)).status_code for file in files} == {200}


@pytest.mark.parametrize(
    "path",
    ["/v1/me", "/v1/workers", "/v1/runs/any/outline", "/dashboard/%2e%2e/app.py", "/dashboard/x"],
)
def test_all_else_needs_a_token(stranger, path):
    assert stranger.get(path).status_code == 401


def test_an_outline_sums_each_steps_attempts_and_leaves_out_its_text(admin, provider):
    provider.on("", error(503), *[answer("a long answer", "length")] * 2, task="do a.")
    run = admin.run_plan(task("a"), task("b", "a"))
    outline = admin.call("outline_run", run_id=run.id)
    first, attempts = outline.steps[0], run.steps[0].attempts
    assert (first.attempts, first.model, outline.steps[1].needs) == (3, attempts[1].model, ["a"])
    assert first.latency_ms == sum(attempt.latency_ms for attempt in attempts)
    assert sum(step.cost_usd for step in outline.steps) == pytest.approx(run.cost_usd)
    assert "Cut short" in first.caveats[0]
    assert "a long answer" not in outline.model_dump_json()


def test_an_outline_does_not_pass_off_an_unknown_price_as_free(admin):
    outline = admin.call("outline_run", run_id=admin.ask("openrouter:acme/unlisted").id)
    assert (outline.status, outline.steps[0].cost_usd) == ("succeeded", None)


def test_a_member_gets_no_outline_of_anothers_run(site, admin):
    member = site.driver(site.server, admin.call("add_user", name="frontend").token)
    with pytest.raises(NotFound):
        member.call("outline_run", run_id=admin.ask().id)


def test_a_member_sees_only_the_workers_that_would_take_their_steps(deploy):
    cluster = deploy(cluster=True)
    cluster.worker("--owner", "backend")
    server = cluster.serve()
    admin = cluster.driver(server)
    backend, ci = (
        cluster.driver(server, admin.call("add_user", name=name).token)
        for name in ("backend", "ci")
    )
    for viewer in (admin, backend):
        assert [each.only_for for each in viewer.call("list_workers").workers] == ["backend"]
    assert ci.call("list_workers").workers == []
