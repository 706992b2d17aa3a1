"""A verification as Markdown."""

from modelyard.operations.council import prose
from modelyard.operations.council.prose import bullets, inline, joined, section
from modelyard.runs.views import RunView
from modelyard.workflows.council.usage import Usage
from modelyard.workflows.council.verify.findings import Finding
from modelyard.workflows.council.verify.result import VerifyResult

TITLE = "Council Verification Result"


def render_verify(run: RunView) -> str:
    if run.result is None:
        return joined(f"{TITLE}: UNCLEAR", prose.note([run.error.message if run.error else ""]))
    return joined(summary(run), prose.json_block(run.result))


def summary(run: RunView) -> str:
    result = VerifyResult.model_validate(run.result)
    reviewed = result.coverage.reviewed
    advisory = [each for each in result.findings if each.severity != "critical"]
    left_out = (f"{inline(each.path)} ({each.reason})" for each in result.coverage.omitted)
    return joined(
        f"{TITLE}: {result.verdict.upper()}",
        prose.note(caveats(result)),
        "| Metric | Value |\n|---|---|\n"
        + "\n".join(f"| {name} | {inline(value)} |" for name, value in metrics(result).items()),
        section("Blocking Issues", _findings(result.blocking_issues) or "None."),
        section("Other Findings", _findings(advisory)),
        section(f"Files reviewed ({len(reviewed)})", bullets(map(inline, reviewed)) or "None."),
        section("Files left out", bullets(left_out)),
        section("Rationale", prose.block(result.rationale) or "None was given."),
        Usage.of(run.steps).summary,
    )


def caveats(result: VerifyResult) -> list[str]:
    hint = [result.retry_hint.message] if result.retry_hint else []
    return [*result.notes, *result.expansion_warnings, *result.evidence_warnings, *hint]


def metrics(result: VerifyResult) -> dict[str, str]:
    scores = result.rubric_scores | {"weighted total": result.rubric_total}
    known = {
        "Verdict": f"{result.verdict} (exit code {result.exit_code})",
        "Error": result.error,
        "Unclear reason": result.unclear_reason,
        "Confidence": f"{result.confidence:.2f} (calibrated {result.confidence_calibrated:.2f})"
        if result.diagnostics.verdict_source != "none"
        else None,
        **{
            name.capitalize(): f"{score:g}/10"
            for name, score in scores.items()
            if score is not None
        },
        "Tier": result.tier,
        "Transcript": result.transcript_location,
    }
    return {name: value for name, value in known.items() if value}


def describe(finding: Finding) -> str:
    flag = ", which is not in the snapshot" if finding.location_not_in_snapshot else ""
    place = f" ({finding.location}{flag})" if finding.location else ""
    return f"{finding.severity}: {finding.description}{place}"


def _findings(findings: list[Finding]) -> str:
    return bullets(inline(describe(each)) for each in findings)
