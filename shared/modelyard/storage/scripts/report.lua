-- Record how an admitted call ended, and free what it held.
--
-- KEYS[1..3]  breakers: as in admit.lua. A model's also has `blamed`, the one user whose calls
--                       have failed or '' for several, and `limited`, the last to get a 429
-- KEYS[4..6]  failures: for each breaker, a sorted set of its recent failures, scored by time
-- KEYS[7]     slots, KEYS[8]  starts: as in admit.lua
-- KEYS[9]     troubled: a sorted set of the names of the breakers that exist, scored by when each
--                       is forgotten; each addition is also published on the channel of that name
-- KEYS[10]    unknown:  the same for the models that are not known by name, which it keeps few
local slots, starts, troubled, unknown = KEYS[7], KEYS[8], KEYS[9], KEYS[10]
local provider = {key = KEYS[1], failures = KEYS[4], name = ARGV[1]}
local model = {key = KEYS[2], failures = KEYS[5], name = ARGV[2]}
local personal = {key = KEYS[3], failures = KEYS[6], name = ARGV[3]}
local call, owner, health = ARGV[4], ARGV[5], ARGV[6] -- as `Health` in admission.py
local cool_ms, threshold = tonumber(ARGV[7]), tonumber(ARGV[8])
local window_ms, open_ms, memory_ms = tonumber(ARGV[9]), tonumber(ARGV[10]), tonumber(ARGV[11])
local most_unknown = tonumber(ARGV[12]) -- 0 for a known model

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function time_in(breaker, field)
  return tonumber(redis.call('HGET', breaker.key, field) or 0)
end

local function remember(breaker)
  redis.call('HSET', breaker.key, 'troubled_at', now)
  redis.call('PEXPIRE', breaker.key, memory_ms)
  redis.call('PEXPIRE', breaker.failures, memory_ms)
  redis.call('ZREMRANGEBYSCORE', troubled, '-inf', now)
  redis.call('ZADD', troubled, now + memory_ms, breaker.name)
  redis.call('PUBLISH', troubled, breaker.name)
end

local function close(breaker)
  redis.call('DEL', breaker.failures)
  redis.call('HDEL', breaker.key, 'open_until', 'blamed')
  if math.max(time_in(breaker, 'cool_until'), time_in(breaker, 'limited_until')) <= now then
    redis.call('DEL', breaker.key)
    redis.call('ZREM', troubled, breaker.name)
    redis.call('ZREM', unknown, breaker.name)
  end
end

-- Count a failure, and say whether that is enough to open the breaker.
local function count_failure(breaker)
  redis.call('ZREMRANGEBYSCORE', breaker.failures, '-inf', now - window_ms)
  redis.call('ZADD', breaker.failures, now, call)
  remember(breaker)
  return breaker.is_probe or redis.call('ZCARD', breaker.failures) >= threshold
end

local function open(breaker)
  redis.call('HSET', breaker.key, 'open_until', now + open_ms)
  redis.call('HDEL', breaker.key, 'blamed')
end

-- Note who met the model's failure, and say whether somebody else has too.
local function fails_for_several()
  local is_first = not model.is_probe and redis.call('ZCARD', model.failures) == 1
  local blamed = not is_first and redis.call('HGET', model.key, 'blamed') or owner
  redis.call('HSET', model.key, 'blamed', blamed == owner and owner or '')
  return blamed ~= owner
end

local function cool(breaker)
  local cool_until = math.max(now + cool_ms, time_in(breaker, 'cool_until'))
  redis.call('HSET', breaker.key, 'cool_until', cool_until)
  remember(breaker)
end

local function has_room_for_model()
  if most_unknown == 0 then
    return true
  end
  redis.call('ZREMRANGEBYSCORE', unknown, '-inf', now)
  local is_new = not redis.call('ZSCORE', unknown, model.name)
  if is_new and redis.call('ZCARD', unknown) >= most_unknown then
    return false
  end
  redis.call('ZADD', unknown, now + memory_ms, model.name)
  return true
end

redis.call('ZREM', slots, call)
if health == 'unused' then
  redis.call('ZREM', starts, call)
end

for _, breaker in ipairs({provider, model, personal}) do
  breaker.is_probe = redis.call('HGET', breaker.key, 'probe') == call
  if breaker.is_probe then
    redis.call('HDEL', breaker.key, 'probe', 'probe_until')
  end
  -- A call from before a breaker opened neither shortens nor extends the period.
  breaker.counts = breaker.is_probe or time_in(breaker, 'open_until') == 0
  if health == 'good' and breaker.counts then
    close(breaker)
  end
end

if health == 'down' and provider.counts and count_failure(provider) then
  open(provider)
end

-- One request can make a model fail or answer 429. So that holds for its caller alone, until a
-- second user meets it too.
if (health == 'bad' or cool_ms > 0) and has_room_for_model() then
  if health == 'bad' and personal.counts and (count_failure(personal) or model.is_probe) then
    open(personal)
  end
  if health == 'bad' and model.counts then
    local is_enough = count_failure(model)
    if fails_for_several() and is_enough then
      open(model)
    end
  end
  if cool_ms > 0 then
    cool(personal)
    if time_in(model, 'limited_until') > now and redis.call('HGET', model.key, 'limited') ~= owner then
      cool(model)
    end
    redis.call('HSET', model.key, 'limited', owner, 'limited_until', now + cool_ms)
    remember(model)
  end
end
return 0
