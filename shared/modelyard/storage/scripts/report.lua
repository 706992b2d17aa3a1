-- Record how an admitted call ended, and free what it held.
--
-- KEYS[1]  breaker:  as in admit.lua
-- KEYS[2]  slots:    as in admit.lua
-- KEYS[3]  failures: a sorted set of the breaker's recent failures, scored by time
-- KEYS[4]  breakers:  the set of breakers that have failures, for reports
-- KEYS[5]  unhealthy: the set of those, and of breakers that may be cooling; each addition is
--                    also published on the channel of that name
-- KEYS[6]  starts:   as in admit.lua
local breaker, slots, failures, breakers, unhealthy = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local call, breaker_key, health = ARGV[1], ARGV[2], ARGV[3] -- "good", "bad", "unknown" or "unused"
local cool_ms, threshold = tonumber(ARGV[4]), tonumber(ARGV[5])
local window_ms, open_ms = tonumber(ARGV[6]), tonumber(ARGV[7])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local state = redis.call('HMGET', breaker, 'open_until', 'probe', 'cool_until')
local is_open, is_probe = state[1], state[2] == call

redis.call('ZREM', slots, call)
if health == 'unused' then
  redis.call('ZREM', KEYS[6], call)
end
if health == 'bad' or cool_ms > 0 then
  redis.call('SADD', unhealthy, breaker_key)
  redis.call('PUBLISH', unhealthy, breaker_key)
end
if cool_ms > 0 and now + cool_ms > tonumber(state[3] or 0) then
  redis.call('HSET', breaker, 'cool_until', now + cool_ms)
end
if is_probe then
  redis.call('HDEL', breaker, 'probe', 'probe_until')
elseif is_open then
  return 0 -- a call from before the breaker opened neither shortens nor extends the period
end

if health == 'good' then
  if redis.call('SREM', breakers, breaker_key) == 1 then
    redis.call('HDEL', breaker, 'open_until')
    redis.call('DEL', failures)
  end
elseif health == 'bad' then
  redis.call('SADD', breakers, breaker_key)
  redis.call('ZREMRANGEBYSCORE', failures, '-inf', now - window_ms)
  redis.call('ZADD', failures, now, call)
  if is_probe or redis.call('ZCARD', failures) >= threshold then
    redis.call('HSET', breaker, 'open_until', now + open_ms)
  end
end
return 0
