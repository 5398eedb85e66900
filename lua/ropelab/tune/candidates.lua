-- A search's candidates: the whole space in order, or a seeded sample that never lists it.
local bit = require "bit"
local entries = require "ropelab.sweep.entries"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local candidates = { OPTIONS = { "space", "allow", "max_candidates", "max_seconds", "seed" } }

local WHERE = "rl.tune"
local MOST_TRIALS, MOST_DRAWS, EXACT = 100000, 1000000, 2 ^ 53
-- A results file lists every planned trial, so a budget of time alone plans only so many.
local PLANNED_TRIALS = 10000

---@param space any
---@return ropelab.Entry[] axes each with distinct values
---@return number size
local function read_axes(space)
  local axes, size = entries("space", validate.type(WHERE, "space", space, "table"), "values"), 1
  for _, axis in ipairs(axes) do
    if #validate.list(WHERE, "space." .. axis.name, axis.value) == 0 then
      errors.raise("%s: space.%s is empty; it needs at least one value", WHERE, axis.name)
    end
    params.check_value("space." .. axis.name, axis.value)
    local distinct, seen = {}, {}
    for _, value in ipairs(axis.value) do
      local key = params.key(value)
      if not seen[key] then
        distinct[#distinct + 1], seen[key] = value, true
      end
    end
    axis.value, size = distinct, size * #distinct
  end
  if #axes == 0 then
    errors.raise("%s: space is empty; it needs at least one setting", WHERE)
  end
  return axes, size
end

---@param axes ropelab.Entry[]
---@param index integer from 0; the last axis changes fastest
---@return table
local function candidate_at(axes, index)
  local candidate = {}
  for place = #axes, 1, -1 do
    local axis = axes[place]
    local digit = math.fmod(index, #axis.value)
    candidate[axis.name], index = axis.value[digit + 1], (index - digit) / #axis.value
  end
  return candidate
end

---@param high integer
---@param low integer
---@return any # a uint64_t
local function word(high, low)
  return ffi.cast("uint64_t", high) * 2 ^ 32 + low
end

---SplitMix64, which leaves the script's `math.random` alone.
---@param seed integer
---@return fun(count: integer): integer # draws from 0 to `count` - 1
local function generator(seed)
  local state, step = word(0, seed), word(0x9e3779b9, 0x7f4a7c15)
  local first, second = word(0xbf58476d, 0x1ce4e5b9), word(0x94d049bb, 0x133111eb)
  return function(count)
    state = state + step
    local mixed = bit.bxor(state, bit.rshift(state, 30)) * first
    mixed = bit.bxor(mixed, bit.rshift(mixed, 27)) * second
    return tonumber(bit.bxor(mixed, bit.rshift(mixed, 31)) % count) --[[@as integer]]
  end
end

---@param axes ropelab.Entry[]
---@param size number
---@param seed integer
---@return fun(drawn: integer): table # the candidate that follows so many others
local function shuffled(axes, size, seed)
  local random, moved = generator(seed), {}
  return function(drawn)
    if size <= EXACT then -- Fisher and Yates's shuffle, which stores only what it has moved
      local place = drawn + random(size - drawn)
      local index = moved[place] or place
      moved[place] = moved[drawn] or drawn
      return candidate_at(axes, index)
    end
    local candidate = {}
    for _, axis in ipairs(axes) do
      candidate[axis.name] = axis.value[random(#axis.value) + 1]
    end
    return candidate
  end
end

---@param options ropelab.TuneOptions
---@param draw fun(drawn: integer): table
---@param most_draws integer
---@param most integer to keep
---@return table[] allowed
---@return integer drawn
local function gather(options, draw, most_draws, most)
  local allowed, seen, drawn = {}, {}, 0
  while drawn < most_draws and #allowed < most do
    local candidate = draw(drawn)
    drawn = drawn + 1
    if not options.allow or options.allow(tables.merge(candidate)) then
      local key = params.key(candidate)
      allowed[#allowed + 1], seen[key] = not seen[key] and candidate or nil, true
    end
  end
  if #allowed == 0 then
    local which = drawn == MOST_DRAWS and (" of the %d that were drawn"):format(drawn) or ""
    errors.raise("%s: allow refuses every candidate%s", WHERE, which)
  end
  return allowed, drawn
end

---@param options ropelab.TuneOptions
---@param axes ropelab.Entry[]
---@param size number
---@param point_count integer
---@return table[]
---@return ropelab.Sample
local function draw_sample(options, axes, size, point_count)
  local seconds, most = options.max_seconds, options.max_candidates
  if seconds ~= nil and not (type(seconds) == "number" and seconds > 0 and seconds < math.huge) then
    validate.fail(WHERE, "max_seconds", "a positive number", seconds)
  end
  most = most == nil and math.ceil(PLANNED_TRIALS / point_count)
    or validate.integer(WHERE, "max_candidates", most, 1)
  if math.min(most, size) * point_count > MOST_TRIALS then
    local template = "%s: max_candidates times points is %.0f, over the limit of %d"
    errors.raise(template, WHERE, most * point_count, MOST_TRIALS)
  end
  local seed = options.seed == nil and 0 or validate.integer(WHERE, "seed", options.seed, 0)
  local allowed, drawn =
    gather(options, shuffled(axes, size, seed), math.min(size, MOST_DRAWS), most)
  if drawn < size and #allowed < most and not seconds then
    local template = "%s: allow kept only %d of the %d candidates that were drawn"
    errors.warn(template, WHERE, #allowed, drawn)
  end
  return allowed,
    {
      space = drawn == size and #allowed or size,
      before_allow = options.allow and drawn < size or nil,
      drawn = #allowed,
      seed = seed,
      max_seconds = seconds,
      group = point_count,
    }
end

---@param options ropelab.TuneOptions
---@param point_count integer
---@return table[] # in the order in which to try them
---@return ropelab.Sample? # nil if they are the whole space
function candidates.read(options, point_count)
  local axes, size = read_axes(options.space)
  if options.max_candidates ~= nil or options.max_seconds ~= nil then
    return draw_sample(options, axes, size, point_count)
  elseif options.seed ~= nil then
    errors.raise("%s: seed picks a sample, so it needs max_candidates or max_seconds", WHERE)
  elseif size * point_count > MOST_TRIALS then
    local template = "%s: %.0f candidates times points are over the limit of %d, counted before "
      .. "allow; max_candidates or max_seconds tries a sample"
    errors.raise(template, WHERE, size * point_count, MOST_TRIALS)
  end
  return (gather(options, function(index)
    return candidate_at(axes, index)
  end, size, size))
end

return candidates
