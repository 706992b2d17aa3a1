"""A database that a release wrote reads as it did in that release."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.release import asking
from tests.release.asking import MOVING, assert_kept, get
from tests.release.loading import SAVED, Installation


@pytest.fixture(scope="module", params=SAVED)
def loaded(request, tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("release")
    with Installation(folder, request.param, postgres, working=False) as installation:
        if installation.deployment.is_cluster:
            in_flight = installation.release["runs"]["health"]
            asking.wait_for_no_workers(installation.http, in_flight["id"])
        yield installation


@pytest.fixture
def ids(loaded):
    return {name: run["id"] for name, run in loaded.release["runs"].items()}


@pytest.fixture
def release(loaded):
    """The release's answers, with their times moved as far as the database's were."""

    def moved(value, key=None):
        match key, value:
            case "created_at" | "finished_at", str():
                return Moment(datetime.fromisoformat(value).timestamp() + loaded.shift_s)
            case "started_at", float():
                return pytest.approx(value + loaded.shift_s, abs=0.001)
            case "by_day", dict():
                (spent,) = value.values()
                return {loaded.day: moved(spent)}
            case "cost_usd", float():  # a sum's last digits depend on the order of its rows
                return pytest.approx(value, abs=1e-12)
            case _, dict():
                return {key: moved(each, key) for key, each in value.items()}
            case _, list():
                return list(map(moved, value))
        return value

    return moved(loaded.release)


class Moment:
    """Equal to this time in ISO's form, but for the rounding that moving it brings."""

    def __init__(self, seconds):
        self._seconds = seconds

    def __eq__(self, text):
        is_utc = isinstance(text, str) and text.endswith("Z")
        return is_utc and abs(datetime.fromisoformat(text).timestamp() - self._seconds) < 0.001

    def __repr__(self):
        return f"Moment({self._seconds})"


def test_every_run_and_its_outline_read_as_they_did(loaded, release, ids, subtests):
    for name, id in ids.items():
        with subtests.test(name):
            assert_kept(get(loaded.http, f"/v1/runs/{id}"), release["runs"][name])
            assert_kept(get(loaded.http, f"/v1/runs/{id}/outline"), release["outlines"][name])


def test_the_lists_of_runs_codex_jobs_and_transcripts_are_the_same(loaded, release):
    assert_kept(get(loaded.http, "/v1/runs", limit=100), release["run_list"])
    assert_kept(get(loaded.http, "/v1/codex/jobs", all=True), release["codex_jobs"])
    assert_kept(get(loaded.http, "/v1/audit"), release["audit_list"])


def test_users_spend_and_the_count_of_attempts_are_the_same(loaded, release):
    assert_kept(get(loaded.http, "/v1/users"), release["users"])
    assert_kept(asking.spend(loaded.http), release["spend"])
    assert_kept(asking.attempt_counts(loaded.http), release["attempt_counts"])


def test_old_tokens_give_the_same_access_and_a_revoked_one_gives_none(loaded, release):
    admin, member, revoked = map(loaded.as_user, ("operator", "member", "revoked"))
    assert_kept({"operator": get(admin, "/v1/me"), "member": get(member, "/v1/me")}, release["me"])
    assert_kept(get(member, "/v1/runs"), release["members_run_list"])
    statuses = [user.get("/v1/users").status_code for user in (admin, member, revoked)]
    assert statuses == [200, 403, 401]


def test_every_transcript_is_the_same_and_its_hash_still_holds(loaded, release, ids, subtests):
    for name, transcript in release["transcripts"].items():
        with subtests.test(name):
            found = asking.transcript(loaded.http, ids[name])
            assert_kept(found, transcript)
            if (run := release["runs"][name])["status"] not in MOVING:
                assert found["integrity_valid"]
                assert found["integrity_hash"] == run["result"]["integrity_hash"]


@pytest.mark.anyio
async def test_get_run_gives_the_same_text_and_structure_over_mcp(loaded, release, ids, subtests):
    found = await asking.over_mcp(loaded.deployment, loaded.server, ids)
    for name in ids:
        with subtests.test(name):
            assert_kept(found[name], release["mcp"][name])


def test_runs_show_prints_the_same(loaded, release, ids, subtests):
    def show(name):
        return asking.shown(loaded.deployment, loaded.server, ids[name])

    with ThreadPoolExecutor(2) as pool:
        found = pool.map(show, release["shown"])
    for (name, released), shown in zip(release["shown"].items(), found, strict=True):
        with subtests.test(name):
            assert shown == released
