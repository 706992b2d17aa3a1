"""Several models draft, rank each other blind, and a chairman concludes."""

from modelyard.runs.workflow import Workflow
from modelyard.workflows.router import Router


def workflows(router: Router) -> dict[str, Workflow]:
    return {}
