-- May one call go to a rung now? Returns {"go" | "open" | "cooling" | "full", milliseconds},
-- and with "go" also 1 if the breaker has no failure left to remember.
--
-- KEYS[1]  breaker: a hash of open_until, probe, probe_until and cool_until (a 429's shared wait)
-- KEYS[2]  slots:   a sorted set of the provider's calls in flight, scored by when each lapses
-- KEYS[3]  starts:  a sorted set of the provider's calls in the last minute, scored by start
-- KEYS[4]  breakers, KEYS[5]  unhealthy: as in report.lua
local breaker, slots, starts, breakers, unhealthy = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local call, probe_ms, slot_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local max_slots, max_starts = tonumber(ARGV[4]), tonumber(ARGV[5]) -- 0 is no limit
local breaker_key = ARGV[6]

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local state = redis.call('HMGET', breaker, 'open_until', 'probe_until', 'cool_until')
local open_until = tonumber(state[1] or 0)
local probe_until = tonumber(state[2] or 0)
local cool_until = tonumber(state[3] or 0)

if open_until > now or probe_until > now then
  return {'open', math.max(0, open_until - now)}
end
if cool_until > now then
  return {'cooling', cool_until - now}
end
if max_slots > 0 then
  redis.call('ZREMRANGEBYSCORE', slots, '-inf', now)
  if redis.call('ZCARD', slots) >= max_slots then
    return {'full', 0}
  end
end
if max_starts > 0 then
  redis.call('ZREMRANGEBYSCORE', starts, '-inf', now - 60000)
  local excess = redis.call('ZCARD', starts) - max_starts
  if excess >= 0 then
    local blocking = redis.call('ZRANGE', starts, excess, excess)[1]
    return {'cooling', tonumber(redis.call('ZSCORE', starts, blocking)) + 60000 - now}
  end
  redis.call('ZADD', starts, now, call)
  redis.call('PEXPIRE', starts, 60000)
end
if max_slots > 0 then
  redis.call('ZADD', slots, now + slot_ms, call)
end
if open_until > 0 then -- half-open: this call is the one probe
  redis.call('HSET', breaker, 'probe', call, 'probe_until', now + probe_ms)
end
if redis.call('SISMEMBER', breakers, breaker_key) == 1 then
  return {'go', 0}
end
redis.call('SREM', unhealthy, breaker_key)
return {'go', 0, 1}
