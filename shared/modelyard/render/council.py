"""A council's answer as Markdown. Its heading says how far to trust it, and its last part why."""

import json

from modelyard.base.text import paragraphs
from modelyard.domain.views import RunView
from modelyard.render.escape import block, bullets, inline, json_block, note, section, verbatim
from modelyard.workflows.council.jury import JuryVerdict
from modelyard.workflows.council.result import (
    CouncilAnswer,
    CouncilDetails,
    CouncilStatus,
    IncompleteCouncil,
    ResponseView,
)
from modelyard.workflows.council.usage import CouncilUsage, UsageSummary
from modelyard.workflows.registry import result_of

_RANKINGS_SHOWN = 5


def render_council(run: RunView) -> str:
    match result_of(run):
        case CouncilAnswer() as answer:
            return _answer(answer, run)
        case IncompleteCouncil():
            return json.dumps({**(run.result or {}), "run_id": run.id}, ensure_ascii=False)
        case _:
            return section("Council Failed", note([run.error.message if run.error else run.status]))


def _answer(answer: CouncilAnswer, run: RunView) -> str:
    ranked = [each for each in answer.rankings if each.borda_score is not None][:_RANKINGS_SHOWN]
    dissent = bullets(inline(str(each)) for each in answer.dissent or ())
    return paragraphs(
        f"### {inline(answer.title)}",
        note(answer.notes),
        block(answer.answer or ""),
        *(f"#### {inline(name)}\n\n{block(text)}" for name, text in answer.raw_drafts.items()),
        f"*Tier: {answer.tier}*" if answer.status == "complete" else "",
        *map(inline, answer.evidence_notes),
        section("Verdict", _verdict(answer.verdict)) if answer.verdict else "",
        section("Dissent", dissent or answer.dissent_note or ""),
        section(
            "Council Rankings", bullets(f"{each.model}: {each.borda_score:.3f}" for each in ranked)
        ),
        section("Cost & Tokens", _cost(run, in_detail=answer.details is not None)),
        section("Council Details", _details(answer.details)) if answer.details else "",
        section(
            "Council Status",
            json_block(answer.model_dump(include={*CouncilStatus.model_fields})),
        ),
    )


def _verdict(verdict: JuryVerdict) -> str:
    facts = {
        "Decision": verdict.verdict.upper(),
        "Confidence": f"{verdict.confidence:.0%}",
        "Rationale": verdict.rationale or "none was given",
        "Dissent": verdict.dissent,
    }
    return paragraphs(*(f"**{name}**: {inline(fact)}" for name, fact in facts.items() if fact))


def _cost(run: RunView, *, in_detail: bool) -> str:
    # From the attempts as they stand: a call that a cancel aborts is stored after the result.
    usage = CouncilUsage.of(run.steps)
    breakdown = [_usage_list("By model", usage.by_model), _usage_list("By stage", usage.by_stage)]
    return paragraphs(usage.summary, *(breakdown if in_detail else ()), f"Run id: {run.id}")


def _usage_list(title: str, usages: dict[str, UsageSummary]) -> str:
    return f"**{title}:**\n" + bullets(f"{name}: {usage}" for name, usage in usages.items())


def _details(details: CouncilDetails) -> str:
    statuses = (f"{each.model}: {each.status} ({each.latency_ms:,} ms)" for each in details.drafts)
    return paragraphs(
        "#### Model Status",
        bullets(statuses),
        "#### Stage 1: Individual Opinions",
        *map(_response, details.drafts),
        "#### Stage 2: Peer Review",
        *map(_response, details.reviews),
    )


def _response(response: ResponseView) -> str:
    labels = ", ".join(f"{label} = {author}" for label, author in response.labels.items())
    title = f"**{response.model}**" + (f" ({labels})" if labels else "")
    return response.text and paragraphs(title, verbatim(response.text))
