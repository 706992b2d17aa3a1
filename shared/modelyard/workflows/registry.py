"""The workflow for each kind of run."""

from pydantic import BaseModel

from modelyard.domain.views import RunView
from modelyard.engine.workflow import AnyWorkflow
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
from modelyard.workflows.provider_check import PROVIDER_CHECK_KIND, ProviderCheckWorkflow

_PLAIN: frozendict[str, type[AnyWorkflow]] = frozendict(
    {
        CHAT_KIND: ChatWorkflow,
        CONSULT_KIND: ConsultWorkflow,
        **dict.fromkeys(CODEX_KINDS, CodexWorkflow),
        COUNCIL_KIND: CouncilConsultWorkflow,
        COMMIT_REVIEW_KIND: CommitReviewWorkflow,
        COUNCIL_HEALTH_KIND: CouncilHealthWorkflow,
        PROVIDER_CHECK_KIND: ProviderCheckWorkflow,
    }
)
# These choose models as they go, so they are given the router.
_ROUTING: frozendict[str, type[AnalysisWorkflow | PlanWorkflow | VerifiedConsultWorkflow]] = (
    frozendict(
        {
            ANALYSIS_KIND: AnalysisWorkflow,
            PLAN_KIND: PlanWorkflow,
            VERIFIED_CONSULT_KIND: VerifiedConsultWorkflow,
        }
    )
)


def build_workflows(router: Router) -> dict[str, AnyWorkflow]:
    workflows = {kind: workflow() for kind, workflow in _PLAIN.items()}
    return workflows | {kind: workflow(router) for kind, workflow in _ROUTING.items()}


def result_of(run: RunView) -> BaseModel | None:
    """A run's result as one of its workflow's result types, for a front-end to match on."""
    workflow = _workflow_of(run)
    return workflow.load_result(run.result) if workflow and run.result is not None else None


def takes_texts(run: RunView, step_id: str) -> bool:
    """Whether resuming can give this step an output or context."""
    workflow = _workflow_of(run)
    return workflow is not None and workflow.takes_texts(step_id)


def _workflow_of(run: RunView) -> type[AnyWorkflow] | None:
    """None for a kind that only a newer server has."""
    return _PLAIN.get(run.kind) or _ROUTING.get(run.kind)
