"""A worker's pulse stops only when a restart would help."""

import pytest

from modelyard.base.errors import ConfigError
from modelyard.storage.redis import RedisStore
from modelyard_worker import liveness
from modelyard_worker.liveness import LONGEST_SILENCE_S, LivenessFile
from tests.support.servers import RedisServer


@pytest.mark.anyio
async def test_it_stops_with_a_silent_consumer_unless_redis_is_down(tmp_path, monkeypatch, request):
    redis, file, now = RedisServer(tmp_path), tmp_path / "pulse", [0.0]
    request.addfinalizer(redis.kill)
    monkeypatch.setattr(liveness, "monotonic", lambda: now[0])
    volatile = RedisStore(redis.url)
    worker = LivenessFile(file, volatile)

    async def beats_after(seconds):
        now[0] += seconds
        file.unlink(missing_ok=True)
        await worker.touch()
        return file.exists()

    assert await beats_after(LONGEST_SILENCE_S - 1)
    assert not await beats_after(2)
    worker.on_heartbeat()
    assert await beats_after(1)
    redis.kill()
    assert await beats_after(3600)
    await volatile.aclose()


def test_a_file_that_cannot_be_written_is_refused_at_start_up(tmp_path):
    with pytest.raises(ConfigError, match="--pulse-file: cannot write"):
        LivenessFile(tmp_path / "no such folder" / "pulse", RedisStore(None))
