-- Takes a sweep through its points: those of this shard, less those already done, each under
-- guard, with its rows saved as they come.
local Row = require "ropelab.results.row"
local create = require "ropelab.tensor.create"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local isolation = require "ropelab.sweep.isolation"
local host = require "ropelab.host"
local journal = require "ropelab.sweep.journal"
local json = require "ropelab.base.json"
local memory = require "ropelab.base.memory"
local native = require "ropelab.base.native"
local out = require "ropelab.results.out"
local params = require "ropelab.base.params"
local partial = require "ropelab.sweep.partial"
local printable = require "ropelab.base.printable"
local progress = require "ropelab.sweep.progress"
local ranges = require "ropelab.kernel.ranges"
local settings = require "ropelab.base.settings"
local tables = require "ropelab.base.tables"

local schedule = {}

---@class ropelab.Schedule
---@field name string
---@field baseline? string
---@field outline ropelab.Outline
---@field points ropelab.Params[] each is a unit of work
---@field header ropelab.Header

---@alias ropelab.PointRunner fun(point: ropelab.Params): ropelab.Row[]

local sweeps_begun, points_dealt = 0, 0

---Deals points to the shards in turn. The turn carries over from sweep to sweep, so that a script
---of many small ones is split evenly too.
---@param count integer
---@return integer[] # the numbers of this shard's points
local function deal(count)
  local shard, numbers = settings.shard or { index = 1, count = 1 }, {}
  for number = (shard.index - 1 - points_dealt) % shard.count + 1, count, shard.count do
    numbers[#numbers + 1] = number
  end
  points_dealt = points_dealt + count
  return numbers
end

---Rows are matched to points by number, so a restarted script must repeat itself.
---@param number integer
---@param sweep ropelab.Schedule
local function enter(number, sweep)
  local description = tables.merge(sweep)
  description.header = nil
  local earlier = journal.past.sweeps[tostring(number)]
  if not earlier then
    journal.add("described", number, description)
  elseif earlier ~= json.encode(description) then
    local template = 'sweep: "%s" is not the sweep that ran here before the restart; '
      .. "a script must make the same sweeps, with the same points, every time"
    errors.raise(template, sweep.name)
  end
  journal.add("entered", number, sweep.header)
end

---@param sweep ropelab.Schedule
---@param numbers integer[]
---@param saved table<integer, any>
local function list_points(sweep, numbers, saved)
  local lines = {}
  for _, number in ipairs(numbers) do
    if not saved[number] then
      lines[#lines + 1] = "  " .. printable.line(params.label(sweep.points[number])) .. "\n"
    end
  end
  local total = #lines < #sweep.points and (" of %d"):format(#sweep.points) or ""
  local noun = #sweep.points == 1 and "point" or "points"
  local name = printable.line(sweep.name)
  io.write(("%s: %d%s %s\n"):format(name, #lines, total, noun), table.concat(lines))
end

---@param sweep ropelab.Schedule
---@param id string
---@param point ropelab.Params
---@param run ropelab.PointRunner
---@return ropelab.Row[]
---@return string? fault
local function run_guarded(sweep, id, point, run)
  local in_use = memory.in_use()
  local rows, fault = isolation.run(id, function()
    return run(point)
  end, function(impl)
    return Row.new(sweep.name, point, impl)
  end)
  memory.reclaim(in_use)
  return rows, fault
end

---@param sweep ropelab.Schedule
---@param place { number: integer, points: integer[], saved: table<integer, ropelab.Row[]> }
---@param run ropelab.PointRunner
---@return ropelab.Row[]
local function run_points(sweep, place, run)
  local all, bar = {}, progress.new(sweep.name, #place.points)
  for index, number in ipairs(place.points) do
    local id, rows, fault = place.number .. ":" .. number, place.saved[number], nil
    if not rows then
      bar:show(index - 1)
      -- A point draws the same values after a restart, on resuming, and in any shard.
      local restore_seeds = create.use_seeds(place.number * 2 ^ 20 + number)
      ranges.push(params.label(sweep.points[number]))
      rows, fault = run_guarded(sweep, id, sweep.points[number], run)
      ranges.pop()
      restore_seeds()
      out.add(place.number, number, rows)
    elseif not journal.past.rows[id] then
      journal.add("finished", id, rows)
    end
    table.move(rows, 1, #rows, #all + 1, all)
    if fault then
      progress.clear()
      local template = 'sweep "%s" stops after %d of %d points, and keeps their rows: %s'
      errors.warn(template, sweep.name, index, #place.points, fault)
      journal.add "stopped"
      break
    end
  end
  out.write_header()
  return all
end

---@param sweep ropelab.Schedule
---@param run ropelab.PointRunner
---@return ropelab.Row[]
local function run_nested(sweep, run)
  return isolation.aside(function()
    local all = {}
    for _, point in ipairs(sweep.points) do
      local rows = run(point)
      table.move(rows, 1, #rows, #all + 1, all)
    end
    return all
  end)
end

---@param sweep ropelab.Schedule
---@param run ropelab.PointRunner
---@return ropelab.Row[]? # nil after `--dry-run`
function schedule.run(sweep, run)
  if isolation.is_busy() then
    return run_nested(sweep, run) -- a sweep inside a case is part of the outer point
  elseif not native.faulted then
    device.sync() -- so that no point takes the blame for earlier work
  end
  sweeps_begun = sweeps_begun + 1
  local place = { number = sweeps_begun, points = deal(#sweep.points) }
  place.saved = out.begin(place.number, sweep)
  enter(place.number, sweep)
  if settings.dry_run then
    journal.add "left"
    return list_points(sweep, place.points, place.saved)
  end

  local ok, result = pcall(run_points, sweep, place, run)
  if result == "interrupted" then -- by Ctrl-C in the REPL
    host.forget_interrupt()
    partial.print(journal.read())
  end
  isolation.release()
  progress.clear()
  journal.add "left"
  if not ok then
    journal.add "stopped"
    error(result, 0)
  end
  return result --[[@as ropelab.Row[] ]]
end

return schedule
