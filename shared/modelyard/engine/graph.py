"""Sort steps into layers by their dependencies, and report a cycle."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from modelyard.base.errors import InvalidRequest


def layers(needs: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Ids by depth, each layer in the order given. Ids that are not keys count as done."""
    order = {step_id: position for position, step_id in enumerate(needs)}
    graph = {step_id: [each for each in needs[step_id] if each in order] for step_id in order}
    sorter = TopologicalSorter(graph)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:9], "...", *cycle[-2:]]
        raise InvalidRequest(
            f"the plan has a cycle: {' -> '.join(shown)}; remove one of these dependencies"
        ) from None

    found = []
    while layer := sorted(sorter.get_ready(), key=order.__getitem__):
        found.append(layer)
        sorter.done(*layer)
    return found
