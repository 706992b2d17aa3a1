"""Usage totals add up, and never show an unknown cost as zero."""

from hypothesis import given
from hypothesis import strategies as st

from modelyard.accounting.usage import UsageTotals, totals_by
from modelyard.domain.calls import Attempt

COUNTS = st.integers(0, 10**6)
ATTEMPTS = st.builds(
    Attempt,
    model=st.sampled_from(["a:x", "b:y"]),
    outcome=st.sampled_from(["ok", "timeout"]),
    latency_ms=COUNTS,
    input_tokens=COUNTS,
    output_tokens=COUNTS,
    cached_tokens=COUNTS,
    # Quarters add exactly, in any order.
    cost_usd=st.none() | st.integers(0, 40).map(lambda quarters: quarters / 4),
    cost_reported=st.booleans(),
)


@given(st.lists(ATTEMPTS, min_size=2, max_size=8))
def test_the_totals_of_groups_add_up_to_those_of_the_whole(attempts):
    whole = UsageTotals.of(attempts)
    assert whole == sum(totals_by(attempts, lambda each: each.model).values(), UsageTotals())
    assert whole == UsageTotals.of(attempts[:1]) + UsageTotals.of(attempts[1:])
    assert whole.attempts == len(attempts)
    assert whole.cost_usd == sum(each.cost_usd or 0 for each in attempts)


def test_a_cost_is_unknown_only_if_nothing_that_was_spent_has_a_price():
    unpriced, priced = UsageTotals(unpriced_attempts=1), UsageTotals(cost_usd=0.5)
    assert UsageTotals().known_cost_usd() == 0
    assert unpriced.known_cost_usd() is None
    assert (unpriced + priced).known_cost_usd() == 0.5
