"""The workflow for each kind of run."""

from modelyard.engine.workflow import Workflow
from modelyard.routing.router import Router
from modelyard.workflows.answer_check.consult import VERIFIED_CONSULT_KIND, VerifiedConsultWorkflow
from modelyard.workflows.chat import CHAT_KIND, ChatWorkflow
from modelyard.workflows.codex import CODEX_KINDS, CodexWorkflow
from modelyard.workflows.commit_review.workflow import COMMIT_REVIEW_KIND, CommitReviewWorkflow
from modelyard.workflows.consult import CONSULT_KIND, ConsultWorkflow
from modelyard.workflows.council.consult import COUNCIL_KIND, CouncilConsultWorkflow
from modelyard.workflows.council.health import COUNCIL_HEALTH_KIND, CouncilHealthWorkflow
from modelyard.workflows.plan.analysis import ANALYSIS_KIND, AnalysisWorkflow
from modelyard.workflows.plan.workflow import PLAN_KIND, PlanWorkflow


def build_workflows(router: Router) -> dict[str, Workflow]:
    return {
        CHAT_KIND: ChatWorkflow(),
        CONSULT_KIND: ConsultWorkflow(),
        ANALYSIS_KIND: AnalysisWorkflow(router),
        PLAN_KIND: PlanWorkflow(router),
        VERIFIED_CONSULT_KIND: VerifiedConsultWorkflow(router),
        **dict.fromkeys(CODEX_KINDS, CodexWorkflow()),
        COUNCIL_KIND: CouncilConsultWorkflow(),
        COMMIT_REVIEW_KIND: CommitReviewWorkflow(),
        COUNCIL_HEALTH_KIND: CouncilHealthWorkflow(),
    }
