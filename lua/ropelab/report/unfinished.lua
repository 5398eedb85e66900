-- What a run that stopped early left undone.
local params = require "ropelab.base.params"
local counterparts = require "ropelab.report.counterparts"

local unfinished = {}

---@param sweep table
---@param key_of fun(point: ropelab.Params): string
---@return table<string, true> # the keys of the points that have rows
local function done(sweep, key_of)
  local keys = {}
  for _, row in ipairs(sweep.rows) do
    keys[key_of(row.params)] = true
  end
  return keys
end

---@param sweep table
---@param shard? string
---@return ropelab.Params[] # this shard's points that have no rows
local function undone(sweep, shard)
  local stride = tonumber(shard and shard:match "/(%d+)$") or 1
  local has_rows, own_turns, points = done(sweep, params.key), {}, {}
  for i, point in ipairs(sweep.points) do -- points are dealt to the shards in turn
    own_turns[i % stride] = own_turns[i % stride] or has_rows[params.key(point)]
  end
  for i, point in ipairs(sweep.points) do
    points[#points + 1] = own_turns[i % stride] and not has_rows[params.key(point)] and point or nil
  end
  return points
end

---A file that does not say whether it finished looks whole if it was cut between two sweeps, except
---beside a longer run of the same work.
---@param old ropelab.ResultsFile
---@param new ropelab.ResultsFile
---@return boolean
local function is_start_of(old, new)
  if new.header.finished then
    return false
  end
  for _, name in ipairs { "script_hash", "arguments", "shard" } do
    if params.key(old.header[name]) ~= params.key(new.header[name]) then
      return false
    end
  end
  for i, sweep in ipairs(new.sweeps) do
    local other = old.sweeps[i] or {}
    if other.name ~= sweep.name or params.key(other.points) ~= params.key(sweep.points) then
      return false
    end
  end
  return #new.sweeps < #old.sweeps
end

---@param file ropelab.ResultsFile
---@return boolean # whether its run did not end normally, or a sweep that it began has points left
function unfinished.is(file)
  if file.header.finished == false then
    return true
  end
  for _, sweep in ipairs(file.sweeps) do
    if undone(sweep, file.header.shard)[1] then
      return true
    end
  end
  return false
end

---@param old ropelab.ResultsFile
---@param new ropelab.ResultsFile
---@return integer # how many of the old file's points the new run did not reach
function unfinished.lost(old, new)
  local twin_of, count = counterparts.sweeps(old.sweeps, new.sweeps), 0
  local stopped, last = unfinished.is(new) or is_start_of(old, new), new.sweeps[#new.sweeps]
  for _, sweep in ipairs(old.sweeps) do
    local twin = twin_of[sweep]
    local key_of = twin and counterparts.point_key(sweep, twin) or params.key
    local has_rows = done(sweep, key_of)
    if twin then
      for _, point in ipairs(undone(twin, new.header.shard)) do
        count = count + (has_rows[key_of(point)] and 1 or 0)
      end
    elseif stopped and (not last or sweep.number > last.number) then
      for _ in pairs(has_rows) do
        count = count + 1
      end
    end
  end
  return count
end

return unfinished
