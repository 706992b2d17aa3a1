"""`modelyard route`: explain how a task would be routed."""

from modelyard_cli import options
lazy from modelyard.operations.registry import ROUTE
lazy from modelyard_cli.output import print_json, print_out
lazy from modelyard_cli.session import call


def route(
    prompt: options.Prompt,
    model: options.Model = None,
    effort: options.Effort = None,
    task_type: options.TaskType = None,
    complexity: options.Complexity = None,
    unattended: options.Unattended = True,
    local_only: options.LocalOnly = None,
    as_json: options.AsJson = False,
) -> None:
    """Explain where a task would go, without calling a model."""
    decided = call(
        ROUTE,
        prompt=options.text_of(prompt),
        model=model,
        effort=effort,
        task_type=task_type,
        complexity=complexity,
        unattended=unattended,
        local_only=local_only,
    )
    if as_json:
        return print_json(decided)
    features = ", ".join(f"{name} {value:.2f}" for name, value in decided.features)
    facts = {
        "type": decided.task_type + (f" ({decided.intent})" if decided.intent else ""),
        "complexity": f"{decided.complexity}/10 ({features})",
        "indicators": ", ".join(decided.indicators) or "none",
        "role": decided.agent or "none",
        "model": f"{decided.model}: {decided.reason}",
        "chain": " > ".join(decided.chain),
        "tried first": decided.first_available or "nothing in the chain is set up",
    }
    return print_out("\n".join(f"{name:12}{fact}" for name, fact in facts.items()))
