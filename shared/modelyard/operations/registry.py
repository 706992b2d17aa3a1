"""The list of all operations, from which MCP tools, HTTP routes and the reference are made."""

from typing import Any

from modelyard.domain.callers import UserView
from modelyard.domain.views import RunRef, RunView
from modelyard.operations import (
    audit,
    codex,
    codex_jobs,
    commit_review,
    consult,
    council,
    council_health,
    doctor,
    info,
    models,
    plans,
    runs,
    users,
    verified_consult,
)
from modelyard.operations.base import NoArguments, Operation
from modelyard.operations.consult import (
    CodexQuestion,
    CopilotQuestion,
    Preset,
    Question,
    QuestionWithModel,
)
from modelyard.routing.router import Route
from modelyard.workflows.plan.routing import RoutedPlan

# fmt: off
CONSULT = Operation(
    "consult", "POST", "/v1/consult",
    "Ask another model. The task is scored and routed, with fallback, unless you name a model.",
    consult.ConsultRequest, RunRef, consult.consult, effect="spends", if_abandoned="cancel",
)

PRESETS: list[Operation[Any, RunRef]] = [
    Operation(
        f"consult_{preset.target.replace('-', '_')}", "POST", f"/v1/consult/{preset.target}",
        description, request, RunRef, preset,
        effect="edits" if request is CodexQuestion else "spends", if_abandoned="cancel",
    )
    for preset, request, description in [
        (Preset("gemini-pro", role="researcher"), Question,
         "Ask Gemini Pro: research, comparisons, long documents."),
        (Preset("gemini-flash", role="doc-writer"), Question,
         "Ask Gemini Flash: documentation, quick answers."),
        (Preset("openrouter", role_without_intent="script-writer", prefers_chains=True),
         QuestionWithModel,
         "Ask through OpenRouter. model: deepseek (default), deepseek-coder, qwen, glm, minimax "
         "or vendor/name."),
        (Preset("glm", effort="high", role_without_intent="code-reviewer",
                reminder="You have no tools. Do not try to run commands, or claim that you did."),
         Question,
         "Ask GLM: code review, security."),
        (Preset("requesty"), QuestionWithModel,
         "Ask through Requesty. model: an alias (default deepseek) or vendor/name."),
        (Preset("copilot"), QuestionWithModel,
         "Ask through GitHub Copilot. model: gpt-4.1 (default), gpt-5.4, claude-sonnet and more."),
        (Preset("local"), QuestionWithModel,
         "Ask a local model. No hosted one stands in, unless local_only is false. "
         "model: see list_local_models."),
        (Preset("codex"), CodexQuestion,
         "Ask the Codex CLI. It reads repo_path, and with workspace-write edits it. timeout: ms."),
        (Preset("copilot-cli"), CopilotQuestion,
         "Ask the Copilot CLI. In modes other than plan it reads repo_path. timeout: ms."),
    ]
]

VERIFIED_CONSULT = Operation(
    "persistent_consult", "POST", "/v1/consult/verified",
    "Get an answer that a model of another family has checked. A rejected one is retried, then "
    "escalated. Trust it only if `verified` is true.",
    verified_consult.VerifiedRequest, RunRef, verified_consult.persistent_consult,
    effect="spends", if_abandoned="cancel_if_told",
)

ROUTE = Operation(
    "route", "POST", "/v1/route",
    "Explain how a task would be routed. No model is called.",
    consult.RouteRequest, Route, consult.route, is_tool=False,
)
ANALYZE = Operation(
    "analyze_requirements", "POST", "/v1/analyze",
    "Make a plan for execute_routing_plan, from requirements or a tasks.md or tasks.json.",
    plans.AnalyzeRequest, RunRef, plans.analyze, effect="spends",
)
PREVIEW = Operation(
    "preview_plan", "POST", "/v1/plans/preview",
    "Check and route a plan, and estimate its cost, without running it.",
    plans.PreviewRequest, RoutedPlan, plans.preview, is_tool=False,
)
EXECUTE = Operation(
    "execute_routing_plan", "POST", "/v1/plans",
    "Run a plan, from analyze_requirements or your own. Each task starts when its dependencies "
    "finish, and gets their outputs. With repo_path, Codex writes the code to a new branch.",
    plans.ExecuteRequest, RunRef, plans.execute, effect="spends",
)

CODEX_REVIEW = Operation(
    "codex_review", "POST", "/v1/codex/review",
    "Codex's own review of the uncommitted changes, or else of the branch.",
    codex.ReviewRequest, RunRef, codex.review, effect="spends",
)
CODEX_ADVERSARIAL_REVIEW = Operation(
    "codex_adversarial_review", "POST", "/v1/codex/adversarial-review",
    "Codex attacks a change's design, and gives a verdict with findings.",
    codex.AdversarialReviewRequest, RunRef, codex.adversarial_review, effect="spends",
)
CODEX_RESCUE = Operation(
    "codex_rescue", "POST", "/v1/codex/rescue",
    "Hand Codex a problem in a repository, as a background job.",
    codex.RescueRequest, RunRef, codex.rescue, effect="edits",
)
CODEX_JOBS: list[Operation[Any, Any]] = [
    Operation(
        "codex_status", "GET", "/v1/codex/jobs",
        "Your Codex jobs, with progress. The start of an id will do for task_id.",
        codex_jobs.StatusRequest, codex_jobs.JobList, codex_jobs.status,
    ),
    Operation(
        "codex_result", "GET", "/v1/codex/jobs/{task_id}",
        "A finished Codex job's result.",
        codex_jobs.JobRequest, RunView, codex_jobs.result,
    ),
    Operation(
        "codex_cancel", "POST", "/v1/codex/jobs/{task_id}/cancel",
        "Stop a Codex job.",
        codex_jobs.JobRequest, RunRef, codex_jobs.cancel, effect="stops",
    ),
]

CONSULT_COUNCIL = Operation(
    "consult_council", "POST", "/v1/council",
    "Models draft, rank each other blind, and a chairman concludes.",
    council.CouncilRequest, RunRef, council.consult_council,
    effect="spends", if_abandoned="cancel_if_told",
)
VERIFY = Operation(
    "verify", "POST", "/v1/verify",
    "A council reviews a commit's files: pass, fail or unclear.",
    commit_review.VerifyRequest, RunRef, commit_review.verify, effect="spends",
)
AUDIT = Operation(
    "audit", "GET", "/v1/audit",
    "List verifications, or read one's transcript.",
    audit.AuditRequest, audit.AuditReport, audit.audit, is_paged=True,
)
HEALTH_CHECK = Operation(
    "council_health_check", "POST", "/v1/council/health",
    "Whether a tier's council is ready.",
    council_health.HealthRequest, council_health.CouncilHealth,
    council_health.council_health_check, effect="spends",
)
FEEDBACK = Operation(
    "record_feedback", "POST", "/v1/runs/{run_id}/feedback",
    "Record whether a person upheld a verify verdict, to calibrate later confidences.",
    audit.FeedbackRequest, audit.Feedback, audit.record_feedback, effect="changes", is_tool=False,
)

GET_RUN = Operation(
    "get_run", "GET", "/v1/runs/{run_id}",
    "A run's status and result, or one step's output.",
    runs.GetRunRequest, RunView, runs.get_run,
)
OUTLINE_RUN = Operation(
    "outline_run", "GET", "/v1/runs/{run_id}/outline",
    "A run's steps with their times and costs, but not their outputs.",
    runs.RunRequest, runs.RunOutline, runs.outline_run, is_tool=False,
)
LIST_RUNS = Operation(
    "list_runs", "GET", "/v1/runs",
    "Your runs, newest first.",
    runs.ListRunsRequest, runs.RunList, runs.list_runs,
)
CANCEL_RUN = Operation(
    "cancel_run", "POST", "/v1/runs/{run_id}/cancel",
    "Stop a run. Finished steps are kept.",
    runs.RunRequest, RunRef, runs.cancel_run, effect="stops",
)
RESUME_RUN = Operation(
    "resume_run", "POST", "/v1/runs/{run_id}/resume",
    "Give waiting steps your output or the context they asked for, and retry the rest.",
    runs.ResumeRequest, RunRef, runs.resume_run, effect="spends",
)

LIST_MODELS = Operation(
    "list_available_models", "GET", "/v1/models",
    "Model names, what each is best for and whether it can answer now.",
    NoArguments, models.ModelList, models.list_models,
)
LIST_LOCAL_MODELS = Operation(
    "list_local_models", "GET", "/v1/models/local",
    "Local model servers and their models.",
    NoArguments, models.LocalModels, models.list_local_models,
)
LIST_ROLES = Operation(
    "list_agent_templates", "GET", "/v1/roles",
    "The roles that a model can be given.",
    info.RolesRequest, info.RoleList, info.list_roles,
)
STATS = Operation(
    "router_stats", "GET", "/v1/stats",
    "Breakers, spend, recent quality, and where that favours another model.",
    info.StatsRequest, info.Stats, info.router_stats,
)
DOCTOR = Operation(
    "doctor", "GET", "/v1/doctor",
    "What is set up and reachable, and what to do about the rest.",
    NoArguments, doctor.DoctorReport, doctor.doctor, is_tool=False,
)
LIST_WORKERS = Operation(
    "list_workers", "GET", "/v1/workers",
    "The workers that would take your steps, and what each serves.",
    NoArguments, info.WorkerList, info.list_workers, is_tool=False,
)

WHOAMI = Operation(
    "whoami", "GET", "/v1/me",
    "Whose token this is.",
    NoArguments, users.Identity, users.whoami, is_tool=False,
)
ADD_USER = Operation(
    "add_user", "POST", "/v1/users",
    "Add a user. The token is shown only in this reply.",
    users.AddUserRequest, users.Credentials, users.add_user,
    effect="changes", is_tool=False, admin_only=True,
)
LIST_USERS = Operation(
    "list_users", "GET", "/v1/users",
    "Users, with their budgets and this month's spend.",
    NoArguments, users.UserList, users.list_users, is_tool=False, admin_only=True,
)
UPDATE_USER = Operation(
    "update_user", "POST", "/v1/users/{name}",
    "Change a user's role or monthly budget.",
    users.UpdateUserRequest, UserView, users.update_user,
    effect="changes", is_tool=False, admin_only=True,
)
RENEW_TOKEN = Operation(
    "renew_token", "POST", "/v1/users/{name}/token",
    "Give a user a new token. The old one stops working.",
    users.UserRequest, users.Credentials, users.renew_token,
    effect="changes", is_tool=False, admin_only=True,
)
REVOKE_USER = Operation(
    "revoke_user", "POST", "/v1/users/{name}/revoke",
    "Revoke a user's token, and stop their runs. Their history and spend are kept.",
    users.UserRequest, UserView, users.revoke_user,
    effect="changes", is_tool=False, admin_only=True,
)

OPERATIONS: list[Operation[Any, Any]] = [
    CONSULT, *PRESETS, VERIFIED_CONSULT, ROUTE, ANALYZE, PREVIEW, EXECUTE,
    CODEX_REVIEW, CODEX_ADVERSARIAL_REVIEW, CODEX_RESCUE, *CODEX_JOBS,
    CONSULT_COUNCIL, VERIFY, AUDIT, HEALTH_CHECK, FEEDBACK,
    GET_RUN, OUTLINE_RUN, LIST_RUNS, CANCEL_RUN, RESUME_RUN,
    LIST_MODELS, LIST_LOCAL_MODELS, LIST_ROLES, STATS, DOCTOR, LIST_WORKERS,
    WHOAMI, ADD_USER, LIST_USERS, UPDATE_USER, RENEW_TOKEN, REVOKE_USER,
]
# fmt: on
