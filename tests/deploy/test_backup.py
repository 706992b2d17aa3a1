"""The manual's commands for backup and restore."""

import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.deployment import ROOT
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold
from tests.support.servers import program

MANUAL = (ROOT / "docs" / "deploying.md").read_text()
BACKUP, *RESTORE = re.findall(r"^docker compose exec -T postgres (.*)", MANUAL, re.MULTILINE)


def test_a_run_goes_on_from_where_the_dump_found_it(deploy, provider):
    cluster = deploy(cluster=True, config={"runs": {"lease_s": 2}})
    database = urlsplit(cluster.env["MODELYARD_DATABASE_URL"])

    def on_the_database(command):
        programs = Path(program("postgres")).parent
        variables = {"PGHOST": database.hostname, "PGPORT": str(database.port)}
        subprocess.run(
            re.sub(r"(?<!-U )modelyard(?= |$)", database.path[1:], command),
            shell=True,
            env=variables | {"PATH": f"{programs}:{os.environ['PATH']}"},
            cwd=cluster.folder,
            check=True,
        )

    provider.on("", hold := Hold(), task="do b")
    worker, before = cluster.worker(), cluster.in_process()
    token = before.call("add_user", name="dev").token
    finished, run_id = before.run_plan(task("a")), before.start_plan(task("b"))
    eventually(lambda: provider.calls_for("do b"))
    on_the_database(BACKUP)
    hold.release()
    before.ask()
    before.wait(run_id)

    worker.kill()
    before.database.close()
    cluster.redis.wipe()
    for command in RESTORE:
        on_the_database(command)
    worker.start()
    after = cluster.in_process()

    assert after.wait(run_id).status == "succeeded"
    assert [len(provider.calls_for(f"do {id}")) for id in "ab"] == [1, 2]
    assert [run.id for run in after.call("list_runs").runs] == [run_id, finished.id]
    assert after.view(finished.id) == finished
    assert after.portal.call(after.client.context.users.authenticate, token, "").name == "dev"
