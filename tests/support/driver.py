"""Call the operations by name from plain test code, in this process or over HTTP."""

from dataclasses import dataclass

from anyio.from_thread import BlockingPortal

from modelyard.app.frontend import Frontend
from modelyard.clients.base import Client, wait_for
from modelyard.operations.registry import OPERATIONS

_BY_NAME = {operation.name: operation for operation in OPERATIONS}


@dataclass
class Driver:
    client: Client
    portal: BlockingPortal
    # For a driver in this process, so that a test can reach the parts under the operations.
    frontend: Frontend | None = None

    @property
    def database(self):
        return self.frontend.core.storage.database

    def call(self, operation, /, **fields):
        chosen = _BY_NAME[operation]
        return self.portal.call(self.client.call, chosen, chosen.parse(fields))

    def start(self, operation, /, **fields):
        return self.call(operation, **fields).id

    def wait(self, run_id, timeout=60):
        return self.portal.call(wait_for, self.client, run_id, timeout)

    def run(self, operation, /, **fields):
        return self.wait(self.start(operation, **fields))

    def ask(self, model="deepseek", prompt="What is a lease?", **fields):
        return self.run("consult", model=model, prompt=prompt, **fields)

    def start_plan(self, *tasks, **fields):
        return self.start("execute_routing_plan", plan={"tasks": tasks}, **fields)

    def run_plan(self, *tasks, **fields):
        return self.wait(self.start_plan(*tasks, **fields))

    def view(self, run_id):
        return self.call("get_run", run_id=run_id)


def task(id, *needs, model="deepseek", sleep=None):
    description = f"do {id}." + (f" [sleep {sleep}]" if sleep else "")
    return {"id": id, "description": description, "dependencies": needs, "model": model}


def statuses(run):
    return {step.id: step.status for step in run.steps}


def outcomes(run):
    return [attempt.outcome for step in run.steps for attempt in step.attempts]
