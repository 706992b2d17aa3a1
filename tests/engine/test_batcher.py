import asyncio

import pytest

from modelyard.engine.batcher import WriteBatcher


@pytest.mark.anyio
async def test_a_crowd_goes_together_and_one_bad_item_fails_alone():
    seen = []

    async def invert(numbers):
        seen.append(numbers)
        return [1 / number for number in numbers]

    batches = WriteBatcher(invert)
    added = [batches.add("key", number) for number in (1, 0, 4)]
    one, zero, four = await asyncio.gather(*added, return_exceptions=True)
    assert (one, type(zero), four) == (1, ZeroDivisionError, 0.25)
    assert seen[0] == [1, 0, 4]
    assert not batches.is_behind
