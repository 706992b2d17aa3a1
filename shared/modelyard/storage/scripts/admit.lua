-- May one call go to a rung now? Returns {"go" | "open" | "cooling" | "full", milliseconds},
-- and with "go" also, for each of its breakers, 1 if that has trouble to remember and 0 if not.
--
-- KEYS[1..3]  breakers: the provider's, the model's, and the model's for this caller alone. Each
--                       is a hash of open_until, probe, probe_until, cool_until (a 429's wait) and
--                       what report.lua adds, and exists only while there is trouble to remember
-- KEYS[4]     slots:    a sorted set of the provider's calls in flight, scored by when each lapses
-- KEYS[5]     starts:   a sorted set of the provider's calls in the last minute, scored by start
local breakers, slots, starts = {KEYS[1], KEYS[2], KEYS[3]}, KEYS[4], KEYS[5]
local call, probe_ms, slot_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local max_slots, max_starts = tonumber(ARGV[4]), tonumber(ARGV[5]) -- 0 is no limit

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local cool_until, half_open = 0, {}
for _, breaker in ipairs(breakers) do
  local state = redis.call('HMGET', breaker, 'open_until', 'probe_until', 'cool_until')
  local open_until, probe_until = tonumber(state[1] or 0), tonumber(state[2] or 0)
  if open_until > now or probe_until > now then
    return {'open', math.max(0, open_until - now)}
  end
  if open_until > 0 then
    table.insert(half_open, breaker)
  end
  cool_until = math.max(cool_until, tonumber(state[3] or 0))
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
for _, breaker in ipairs(half_open) do -- this call is the one probe
  redis.call('HSET', breaker, 'probe', call, 'probe_until', now + probe_ms)
end

local reply = {'go', 0}
for _, breaker in ipairs(breakers) do
  table.insert(reply, redis.call('EXISTS', breaker))
end
return reply
