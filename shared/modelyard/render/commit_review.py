"""A commit review's result as Markdown."""

from modelyard.base.text import paragraphs
from modelyard.domain.views import RunView
from modelyard.render.escape import block, bullets, inline, json_block, note, section
from modelyard.workflows.commit_review.findings import Finding
from modelyard.workflows.commit_review.result import ReviewResult
from modelyard.workflows.council.usage import CouncilUsage

REVIEW_TITLE = "Council Verification Result"


def render_review(run: RunView) -> str:
    if run.result is None:
        return paragraphs(
            f"{REVIEW_TITLE}: UNCLEAR", note([run.error.message if run.error else ""])
        )
    return paragraphs(review_summary(run), json_block(run.result))


def review_summary(run: RunView) -> str:
    result = ReviewResult.model_validate(run.result)
    reviewed = result.coverage.reviewed
    advisory = [each for each in result.findings if each.severity != "critical"]
    left_out = (f"{inline(each.path)} ({each.reason})" for each in result.coverage.omitted)
    metrics = (f"| {name} | {inline(value)} |" for name, value in review_metrics(result).items())
    return paragraphs(
        f"{REVIEW_TITLE}: {result.verdict.upper()}",
        note(review_caveats(result)),
        "\n".join(["| Metric | Value |", "|---|---|", *metrics]),
        section("Blocking Issues", _findings(result.blocking_issues) or "None."),
        section("Other Findings", _findings(advisory)),
        section(f"Files reviewed ({len(reviewed)})", bullets(map(inline, reviewed)) or "None."),
        section("Files left out", bullets(left_out)),
        section("Rationale", block(result.rationale) or "None was given."),
        CouncilUsage.of(run.steps).summary,
    )


def review_caveats(result: ReviewResult) -> list[str]:
    hint = [result.retry_hint.message] if result.retry_hint else []
    return [*result.notes, *result.expansion_warnings, *result.evidence_warnings, *hint]


def review_metrics(result: ReviewResult) -> dict[str, str]:
    scores = result.rubric_scores | {"weighted total": result.rubric_total}
    has_verdict = result.diagnostics.verdict_source != "none"
    confidence = f"{result.confidence:.2f} (calibrated {result.confidence_calibrated:.2f})"
    known = {
        "Verdict": f"{result.verdict} (exit code {result.exit_code})",
        "Error": result.error,
        "Unclear reason": result.unclear_reason,
        "Confidence": confidence if has_verdict else None,
        **{
            name.capitalize(): f"{score:g}/10"
            for name, score in scores.items()
            if score is not None
        },
        "Tier": result.tier,
        "Transcript": result.transcript_location,
    }
    return {name: value for name, value in known.items() if value}


def describe_finding(finding: Finding) -> str:
    flag = ", which is not in the snapshot" if finding.location_not_in_snapshot else ""
    place = f" ({finding.location}{flag})" if finding.location else ""
    return f"{finding.severity}: {finding.description}{place}"


def _findings(findings: list[Finding]) -> str:
    return bullets(inline(describe_finding(each)) for each in findings)
