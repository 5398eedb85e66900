-- Joins the sweeps of several results files, such as the shards of one run.
local host = require "ropelab.host"
local params = require "ropelab.base.params"
local sample = require "ropelab.results.sample"
local tables = require "ropelab.base.tables"

local merge = {}

---@param header table
---@return string # the model, since shards run on different GPUs of one kind
function merge.device(header)
  return tostring(header.device_name or header.device)
end

---@param a table a file's header
---@param b table another's
---@return string? # why their rows do not belong in one table
function merge.conflict(a, b)
  if merge.device(a) ~= merge.device(b) then
    return ("different devices (%s and %s)"):format(merge.device(a), merge.device(b))
  elseif a.script_hash ~= b.script_hash and a.script == b.script then
    return ("different versions of the script %s"):format(a.script)
  elseif a.script_hash ~= b.script_hash or not a.script_hash and a.script ~= b.script then
    return ("different scripts (%s and %s)"):format(a.script, b.script)
  elseif a.shard and b.shard and params.key(a.arguments) ~= params.key(b.arguments) then
    local template = "shards with different arguments (%s and %s)"
    return template:format(params.show(a.arguments), params.show(b.arguments))
  end
end

---@param files ropelab.ResultsFile[]
---@return string? # a file of code that two of them read in different versions
function merge.edited_input(files)
  local earlier = {}
  for _, file in ipairs(files) do
    local own = {}
    for _, input in ipairs(file.inputs) do
      local name = input.file
      if name then
        own[name] = own[name] or {}
        own[name][input.hash] = true
      end
    end
    for name, hashes in pairs(own) do
      local is_shared = not earlier[name]
      for hash in pairs(hashes) do -- a script may rewrite a file, and so read several
        is_shared = is_shared or earlier[name][hash]
      end
      if not is_shared then
        return name
      end
      earlier[name] = tables.merge(earlier[name] or {}, hashes)
    end
  end
end

---@class ropelab.PointSet
---@field points ropelab.Params[]
---@field keys string[] each point's
---@field seen table<string, true>

---@param set? ropelab.PointSet
---@param points ropelab.Params[]
---@return ropelab.PointSet # the set, or a new one, with the points that it lacked
local function unite(set, points)
  set = set or { points = {}, keys = {}, seen = {} }
  for _, point in ipairs(points) do
    local key = params.key(point)
    if not set.seen[key] then
      set.points[#set.points + 1], set.keys[#set.keys + 1], set.seen[key] = point, key, true
    end
  end
  return set
end

---Files that were run with different `--set` values have different outlines.
---@param parts ropelab.SavedSweep[]
---@return ropelab.Outline
local function join_outlines(parts)
  if #parts == 1 then
    return parts[1].outline
  end
  local outline = { axes = parts[1].outline.axes, sections = {} }
  local sets, outlines = {}, {}
  for i, part in ipairs(parts) do
    outlines[i] = part.outline
    for _, section in ipairs(part.outline.sections) do
      local axis = section.axis or ""
      local known = sets[axis]
      local set = unite(known, section.points)
      if not known then
        sets[axis] = set
        table.insert(outline.sections, { axis = section.axis, points = set.points })
      end
    end
  end
  outline.sample = sample.join(outlines)
  return outline
end

---@param row ropelab.Row
---@return string
local function point_key(row)
  return params.key(row.params)
end

---@param rows ropelab.Row[] a point's
---@return boolean # one has no implementation, and so is a failure of them all
local function failed_whole(rows)
  for _, row in ipairs(rows) do
    if not row.impl then
      return true
    end
  end
  return false
end

---@param earlier ropelab.Row[] a point's rows so far
---@param later ropelab.Row[] its rows in the next file
---@return ropelab.Row[] # those that stand
local function overlay(earlier, later)
  if failed_whole(earlier) or failed_whole(later) then
    return later
  end
  local rows, places = {}, {}
  for _, source in ipairs { earlier, later } do
    for _, row in ipairs(source) do
      places[row.impl] = places[row.impl] or #rows + 1
      rows[places[row.impl]] = row
    end
  end
  return rows
end

---@param parts ropelab.SavedSweep[] one sweep, as each file has it
---@return table sweep
---@return integer repeats
local function join(parts)
  local all, by_point, repeats, baseline = unite(nil, {}), {}, 0, nil
  for _, part in ipairs(parts) do
    unite(all, part.points)
    baseline = baseline or part.baseline
    for key, later in pairs(tables.group(part.rows, point_key)) do
      local earlier = by_point[key] or {}
      by_point[key] = overlay(earlier, later)
      repeats = repeats + #earlier + #later - #by_point[key]
    end
  end
  local rows, missing = {}, {}
  for i, key in ipairs(all.keys) do
    local found = by_point[key] or {}
    table.move(found, 1, #found, #rows + 1, rows)
    missing[#missing + 1] = #found == 0 and all.points[i] or nil
  end
  local sweep = tables.merge(parts[1])
  sweep.baseline, sweep.outline = baseline, join_outlines(parts)
  sweep.points, sweep.rows, sweep.missing = all.points, rows, missing
  return sweep, repeats
end

---@param sweep ropelab.SavedSweep
---@param by_turn boolean every file has identities
---@return string # alike for the parts of one sweep
local function place_of(sweep, by_turn)
  local identity = by_turn and sweep.identity
  local place = identity and (identity.turn or "") .. ":" .. identity.nth or sweep.number
  return place .. " " .. sweep.name
end

---@param sweep ropelab.SavedSweep
---@return string? # what tells it from others of its turn, which a `while` loop may reorder
local function closure_of(sweep)
  local identity, points = sweep.identity, host.digest(sweep.points, true)
  return identity
    and host.digest { sweep.name, points, identity.turn or "", identity.site, identity.closure }
end

---@param sweep ropelab.SavedSweep
---@return string? # alike for one place in a fixed order, whatever values the loops ran over
local function order_of(sweep)
  local identity = sweep.identity
  return identity
      and not identity.unordered
      and host.digest { sweep.number, sweep.name, identity.site, identity.closure }
    or nil
end

---@param files ropelab.ResultsFile[]
---@return table[] # the parts of each sweep, with its `number` and `arrival`
local function gather(files)
  local groups, by_place, by_closure, by_order, by_turn = {}, {}, {}, {}, true
  for _, file in ipairs(files) do
    for _, sweep in ipairs(file.sweeps) do
      by_turn = by_turn and sweep.identity ~= nil
    end
  end
  for _, file in ipairs(files) do
    local seen = {}
    for _, sweep in ipairs(file.sweeps) do
      local place, closure = place_of(sweep, by_turn), closure_of(sweep) or ""
      local order = order_of(sweep)
      local group, twin = by_place[place] or by_order[order], by_turn and by_closure[closure]
      if group and twin and not seen[twin] and closure_of(group[1]) ~= closure then
        group = twin
      elseif not group or seen[group] then
        group = { number = sweep.number, arrival = #groups }
        groups[#groups + 1], by_place[place] = group, by_place[place] or group
      end
      seen[group], by_closure[closure] = true, by_closure[closure] or group
      table.insert(group, sweep)
      if order then
        by_order[order] = group
      end
    end
  end
  return groups
end

---@param parts ropelab.SavedSweep[]
---@return ropelab.Header # the first's, but finished only if every run did
local function join_headers(parts)
  local header = parts[1].header
  for _, part in ipairs(parts) do
    if header and header.finished ~= false and part.header.finished ~= true then
      header = tables.merge(header)
      header.finished = part.header.finished
    end
  end
  return header
end

---Rows come out in the order of their points. Of two for one point and implementation, the later
---is kept.
---@param files ropelab.ResultsFile[]
---@return ropelab.Results[] sweeps each with its `missing` points
---@return integer repeats how many rows were dropped
function merge.files(files)
  local groups = gather(files)
  table.sort(groups, function(a, b)
    return a.number < b.number or a.number == b.number and a.arrival < b.arrival
  end)
  local sweeps, total = {}, 0
  for i, parts in ipairs(groups) do
    local sweep, repeats = join(parts)
    sweep.header = join_headers(parts)
    sweeps[i], total = sweep, total + repeats
  end
  return sweeps, total
end

return merge
