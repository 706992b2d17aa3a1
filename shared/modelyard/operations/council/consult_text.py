"""A consultation as Markdown. Its first line says how far it can be trusted, and its last why."""

import json

from modelyard.operations.council import prose
from modelyard.operations.council.prose import bullets, inline, joined, section
from modelyard.runs.views import RunView
from modelyard.workflows.council.answers import CouncilAnswer, CouncilStatus, Details, Said
from modelyard.workflows.council.jury import JuryVerdict
from modelyard.workflows.council.usage import Tally, Usage

_RANKINGS_SHOWN = 5


def render_council(run: RunView) -> str:
    if run.result is None:
        return section(
            "Council Failed", prose.note([run.error.message if run.error else run.status])
        )
    if "error" in run.result:
        return json.dumps(run.result | {"run_id": run.id}, ensure_ascii=False)
    answer = CouncilAnswer.model_validate(run.result)
    ranked = [each for each in answer.rankings if each.borda_score is not None][:_RANKINGS_SHOWN]
    dissent = bullets(inline(str(each)) for each in answer.dissent or ())
    return joined(
        f"### {inline(answer.title)}",
        prose.note(answer.notes),
        prose.block(answer.answer or ""),
        *(
            f"#### {inline(name)}\n\n{prose.block(text)}"
            for name, text in answer.raw_drafts.items()
        ),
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
            prose.json_block(answer.model_dump(include={*CouncilStatus.model_fields})),
        ),
    )


def _verdict(verdict: JuryVerdict) -> str:
    facts = {
        "Decision": verdict.verdict.upper(),
        "Confidence": f"{verdict.confidence:.0%}",
        "Rationale": verdict.rationale or "none was given",
        "Dissent": verdict.dissent,
    }
    return joined(*(f"**{name}**: {inline(fact)}" for name, fact in facts.items() if fact))


def _cost(run: RunView, *, in_detail: bool) -> str:
    # From the attempts as they stand: a call that a cancel aborts is booked after the result.
    usage = Usage.of(run.steps)
    breakdown = [_tallies("By model", usage.by_model), _tallies("By stage", usage.by_stage)]
    return joined(usage.summary, *(breakdown if in_detail else ()), f"Run id: {run.id}")


def _tallies(title: str, tallies: dict[str, Tally]) -> str:
    return f"**{title}:**\n" + bullets(f"{name}: {tally}" for name, tally in tallies.items())


def _details(details: Details) -> str:
    statuses = (f"{each.model}: {each.status} ({each.latency_ms:,} ms)" for each in details.drafts)
    return joined(
        "#### Model Status",
        bullets(statuses),
        "#### Stage 1: Individual Opinions",
        *map(_said, details.drafts),
        "#### Stage 2: Peer Review",
        *map(_said, details.reviews),
    )


def _said(said: Said) -> str:
    labels = ", ".join(f"{label} = {author}" for label, author in said.labels.items())
    title = f"**{said.model}**" + (f" ({labels})" if labels else "")
    return said.text and joined(title, prose.verbatim(said.text))
