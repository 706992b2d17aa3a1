"""Several models draft, rank each other blind, and a chairman concludes."""

from modelyard.runs.workflow import Workflow
from modelyard.workflows.council import consultation, probes
from modelyard.workflows.council.verify import workflow as verify


def workflows() -> dict[str, Workflow]:
    return {
        consultation.KIND: consultation.Consultation(),
        verify.KIND: verify.Verify(),
        probes.KIND: probes.Probing(),
    }
