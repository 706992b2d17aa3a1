"""Repositories as people have them, and what an agent may leave in its worktree."""

import os

import pytest

from modelyard.domain.repos import Checkout, DiffReview
from modelyard.workspace import changes
from modelyard.workspace.git import GitFailed, git
from modelyard.workspace.worktrees import Worktrees
from tests.support.codex import Repo, says
from tests.support.driver import task


@pytest.fixture
def work(tmp_path):
    """The commit that comes of `edit` in a worktree of `repo`."""

    def commit(repo, edit):
        checkout = Checkout(run_id="run", commits=(repo.git("rev-parse", "HEAD"),), message="Edit")
        with Worktrees(tmp_path / "home").checkout(repo.folder, checkout) as tree:
            edit(tree.folder)
            return tree.commit(checkout)

    return commit


def writes(name):
    def edit(folder):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("new")

    return edit


def test_a_project_that_a_task_scaffolds_with_its_own_git_is_kept_as_files(repo, work):
    def scaffold(folder):
        Repo(folder / "app")
        Repo(folder / "app/inner").git("update-ref", "-d", "HEAD")

    files = repo.files_on(work(repo, scaffold))
    assert set(files) == {"README.md", "app/README.md", "app/inner/README.md"}


def test_a_submodule_is_left_as_it_is_and_an_edit_inside_it_is_a_failure(repo, work):
    Repo(repo.folder / "library")
    repo.commit({})
    assert repo.git("diff", "--name-only", "HEAD", work(repo, writes("a.txt"))) == "a.txt"
    with pytest.raises(GitFailed, match="submodule library"):
        work(repo, writes("library/a.txt"))


def test_an_edit_outside_a_sparse_checkout_is_kept(repo, work):
    repo.git("sparse-checkout", "set", "src")
    assert "docs/a.txt" in repo.files_on(work(repo, writes("docs/a.txt")))


def test_a_linked_worktree_with_a_detached_head_will_do(repo, work, tmp_path):
    repo.git("worktree", "add", "--detach", str(tmp_path / "linked"))
    repo.folder = tmp_path / "linked"
    before = repo.git("worktree", "list")
    assert repo.files_on(work(repo, writes("-a [b].txt")))["-a [b].txt"] == "new"
    assert (repo.git("worktree", "list"), repo.git("status", "--short")) == (before, "")


def test_a_diff_shows_a_file_whose_name_is_not_utf_8(repo, work):
    commit = work(repo, writes(os.fsdecode(b"caf\xe9.txt")))
    assert "+new" in changes.patch(repo.folder, f"HEAD..{commit}")
    assert changes.diff_stats(repo.folder, "HEAD", commit).files == ["caf\ufffd.txt"]


def test_a_diff_may_have_more_names_than_a_command_line_holds(repo):
    blob = repo.git("rev-parse", "HEAD:README.md")
    names = (f"{'deep/' * 600}{number}" for number in range(800))
    listing = "".join(f"100644 {blob}\t{name}\n" for name in names)
    git(repo.folder, "update-index", "--index-info", stdin=listing.encode())
    assert changes.patch(repo.folder, f"HEAD..{repo.git('write-tree')}").count("+three") == 800


def test_a_repository_with_no_commit_yet_can_be_reviewed(repo):
    repo.git("update-ref", "-d", "HEAD")
    assert "+three" in changes.find_target(repo.folder, DiffReview()).describe()


def test_a_file_named_head_does_not_confuse_a_review(repo):
    repo.write({"HEAD": "of a queue\n"})
    assert "+of a queue" in changes.find_target(repo.folder, DiffReview()).describe()


def test_a_link_to_another_repository_is_not_followed(repo, work, tmp_path):
    other = Repo(tmp_path / "other")

    def scaffold(folder):
        (folder / "link").symlink_to(other.folder)
        (Repo(folder / "app").folder / "link").symlink_to(other.folder)

    assert repo.files_on(work(repo, scaffold)).keys() >= {"link", "app/link"}
    assert (other.folder / ".git/HEAD").exists()


def test_a_branch_that_is_in_the_way_stops_a_plan_before_any_work_is_paid_for(
    laptop, provider, repo
):
    repo.git("branch", "modelyard")
    provider.always("codex", says("Done."))
    run = laptop.run_plan(task("a", model="codex"), repo_path=repo.path)
    assert (run.status, provider.calls) == ("failed", [])
    repo.git("branch", "--move", "modelyard", "trial")
    assert laptop.run("resume_run", run_id=run.id).status == "succeeded"
