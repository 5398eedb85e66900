-- Which sweeps and points of two runs are the same ones.
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"

local counterparts = {}

---@alias ropelab.SweepKey fun(sweep: ropelab.SavedSweep, identity: table): any

---@param sweep ropelab.SavedSweep
---@return string
local function points_of(sweep)
  return host.digest(sweep.points, true)
end

-- The ways to pair namesakes, surest first. `alone` needs the key to be unique in both files; the
-- others pair equal keys in running order.
---@type { key: ropelab.SweepKey, alone?: boolean }[]
local STAGES = {
  {
    alone = true,
    key = function(sweep, identity)
      local script = identity.site and sweep.header.script_hash
      local turn = identity.turn or ""
      return script and { script, turn, identity.site, identity.closure, points_of(sweep) }
    end,
  },
  {
    key = function(sweep, identity)
      local script = sweep.header.script_hash
      return identity.turn and script and { script, identity.turn, identity.nth }
    end,
  },
  {
    key = function(_, identity)
      return identity.turn
    end,
  },
  { alone = true, key = points_of },
}

---@param sweeps ropelab.SavedSweep[]
---@param key_of ropelab.SweepKey
---@param paired table<ropelab.SavedSweep, true>
---@return table<string, ropelab.SavedSweep[]> # those not yet paired, by name and key
local function group(sweeps, key_of, paired)
  local groups = tables.group(sweeps, function(sweep)
    local key = not paired[sweep] and key_of(sweep, sweep.identity or {})
    return key and host.digest { sweep.name, key } or ""
  end)
  groups[""] = nil
  return groups
end

---@param sweeps ropelab.SavedSweep[]
---@return boolean
local function any_unordered(sweeps)
  for _, sweep in ipairs(sweeps) do
    if sweep.identity and sweep.identity.unordered then
      return true
    end
  end
  return false
end

---@type table<string, true> the names that the user has been warned of
local doubted = {}

---@param name string
local function report_doubt(name)
  if not doubted[name] then
    doubted[name] = true
    local template = 'the sweeps named "%s" were made in no fixed order and cannot be told apart, '
      .. "so they are not compared; give each a name of its own"
    errors.warn(template, name)
  end
end

---Rules out the unpaired sweeps of a `pairs` loop that share their key and their lines.
---@param sweeps ropelab.SavedSweep[]
---@param paired table<ropelab.SavedSweep, true>
local function rule_out_twins(sweeps, paired)
  local groups = group(sweeps, function(_, identity)
    return identity.unordered and { identity.turn, identity.site }
  end, paired)
  for _, twins in pairs(groups) do
    for _, sweep in ipairs(twins[2] and twins or {}) do
      paired[sweep] = true
      report_doubt(sweep.name)
    end
  end
end

---Each old sweep's counterpart: the one that has its name and its identity, or else its points, or
---else its place among those of that name. Sweeps made in no fixed order have no such place.
---@param old ropelab.SavedSweep[]
---@param new ropelab.SavedSweep[]
---@return table<ropelab.SavedSweep, ropelab.SavedSweep>
function counterparts.sweeps(old, new)
  local found, paired = {}, {}
  ---@param key_of ropelab.SweepKey
  ---@param may_pair fun(before: ropelab.SavedSweep[], after: ropelab.SavedSweep[]): any
  local function pair(key_of, may_pair)
    local after = group(new, key_of, paired)
    for key, before in pairs(group(old, key_of, paired)) do
      if after[key] and may_pair(before, after[key]) then
        for i = 1, math.min(#before, #after[key]) do
          found[before[i]], paired[before[i]], paired[after[key][i]] = after[key][i], true, true
        end
      end
    end
  end

  local a, b = old[1] and old[1].header or {}, new[1] and new[1].header or {}
  -- A shard may have no rows of a sweep, so only the numbers tell namesakes apart.
  local by_number = (a.shard or b.shard) and a.script_hash and a.script_hash == b.script_hash
  for _, stage in ipairs(STAGES) do
    if not stage.alone then
      rule_out_twins(old, paired)
      rule_out_twins(new, paired)
    end
    pair(stage.key, function(before, after)
      local one, other = before[1].identity or {}, after[1].identity or {}
      if one.turn ~= other.turn and one.unordered and other.unordered then
        return false -- two keys of a loop are two sweeps, however alike
      elseif by_number and not (one.turn and one.turn == other.turn) then
        return false
      end
      return not stage.alone or not (before[2] or after[2])
    end)
  end
  pair(function(sweep)
    return by_number and sweep.number or true
  end, function(before, after)
    local is_loose, other_is_loose = any_unordered(before), any_unordered(after)
    if is_loose == other_is_loose then
      return not is_loose
    elseif before[2] or after[2] or by_number then
      report_doubt(before[1].name)
      return false
    end
    return true
  end)
  return found
end

---@param old ropelab.SavedSweep
---@param new ropelab.SavedSweep
---@return fun(point: ropelab.Params): string # a key, alike whether a default is stated or left out
function counterparts.point_key(old, new)
  local shared, others = {}, new.outline.case_defaults or {}
  for name, value in pairs(old.outline.case_defaults or {}) do
    shared[name] = params.key(value) == params.key(others[name]) and params.key(value) or nil
  end
  return function(point)
    local stated = {}
    for name, value in pairs(point) do
      if shared[name] ~= params.key(value) then
        stated[name] = value
      end
    end
    return params.key(stated)
  end
end

return counterparts
