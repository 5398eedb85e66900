-- Takes a sweep through its points: those of this shard, less those already done, each under
-- guard, with its rows saved as they come.
local Budget = require "ropelab.sweep.budget"
local Row = require "ropelab.results.row"
local create = require "ropelab.tensor.create"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local isolation = require "ropelab.sweep.isolation"
local host = require "ropelab.host"
local identity = require "ropelab.sweep.identity"
local inputs = require "ropelab.base.inputs"
local journal = require "ropelab.sweep.journal"
local ledger = require "ropelab.sweep.ledger"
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
---@field identity? ropelab.Identity set when it runs

---@alias ropelab.PointRunner fun(point: ropelab.Params): ropelab.Row[]

---@class ropelab.Place
---@field record ropelab.SweepRecord
---@field numbers? integer[] each point's number in the record, where the two orders differ
---@field first integer the number of this shard's first point
---@field stride integer
---@field seeds integer picks the range of its unseeded values
---@field saved table<integer, ropelab.Row[]> by point: the rows of the resumed file
---@field replayed table<integer, ropelab.Row[]> those of the processes before a restart
---@field budget? ropelab.Budget
---@field entered? boolean

local SEED_RANGES = 2 ^ 12

local points_dealt = 0

---Finds a sweep's earlier rows, and deals its points to the shards in turn. The turn carries over
---from sweep to sweep, so that a script of many small ones is split evenly too. Sweeps that come in
---another order in each shard cannot share a turn, so each takes its own from its identity.
---@param sweep ropelab.Schedule
---@param known ropelab.Identity
---@return ropelab.Place
local function locate(sweep, known)
  local record, numbers = ledger.claim(sweep, known)
  local shard, dealt, seeds =
    settings.shard or { index = 1, count = 1 }, points_dealt, record.number
  if known.unordered then
    dealt = tonumber(host.digest({ known.turn, known.nth }):sub(1, 8), 16)
    seeds = dealt % SEED_RANGES
  else
    points_dealt = points_dealt + #sweep.points
  end
  if not journal.past.sweeps[record.number] then
    local description = tables.merge(record)
    description.header = nil
    journal.add("described", nil, description)
  end
  return {
    record = record,
    numbers = numbers,
    first = (shard.index - 1 - dealt) % shard.count + 1,
    stride = shard.count,
    seeds = seeds,
    budget = Budget.new(record),
    saved = out.found.finished[record.number] or {},
    replayed = journal.past.rows[record.number] or {},
  }
end

---@param place ropelab.Place
---@param index integer a point's place in the sweep
---@return integer? # its number; nil if it is another shard's
local function own_number(place, index)
  local number = place.numbers and place.numbers[index] or index
  return ((number - place.first) % place.stride == 0 or place.saved[number]) and number or nil
end

---Notes the sweep as under way, with what Ctrl-C should print. One that is only replayed never is.
---@param sweep ropelab.Schedule
---@param place ropelab.Place
local function enter(sweep, place)
  local number = place.record.number
  journal.add("entered", nil, { number = number, header = sweep.header })
  for point, rows in pairs(place.saved) do
    if not place.replayed[point] then
      journal.add("finished", number .. ":" .. point, rows)
    end
  end
  place.entered = true
end

---@param sweep ropelab.Schedule
---@param place ropelab.Place
local function list_points(sweep, place)
  local lines = {}
  for index, point in ipairs(sweep.points) do
    local number = own_number(place, index)
    if number and not place.saved[number] then
      lines[#lines + 1] = "  " .. printable.line(params.label(point)) .. "\n"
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
---@param budget? ropelab.Budget
---@return ropelab.Row[]
---@return string? fault
local function run_guarded(sweep, id, point, run, budget)
  local in_use = memory.in_use()
  ---@param row ropelab.Row
  ---@return ropelab.Row
  local function stamped(row)
    row.search_s = budget and budget:elapsed_s()
    return row
  end
  local rows, fault = isolation.run(id, function()
    local made = run(point)
    stamped(made[1])
    return made
  end, function(impl)
    return stamped(Row.new(sweep.name, point, impl))
  end)
  memory.reclaim(in_use)
  return rows, fault
end

---@param sweep ropelab.Schedule
---@param place ropelab.Place
---@param point ropelab.Params
---@param number integer
---@param run ropelab.PointRunner
---@return ropelab.Row[]
---@return string? fault
local function run_point(sweep, place, point, number, run)
  local is_first = not (place.entered or next(place.saved) or next(place.replayed))
  if not place.entered then
    enter(sweep, place)
  end
  if place.budget then
    place.budget:start()
  end
  -- A point draws the same values after a restart, on resuming, and in any shard.
  local restore_seeds = create.use_seeds(place.seeds * 2 ^ 20 + number)
  ranges.push(params.label(point))
  inputs.within_point = true
  local id = place.record.number .. ":" .. number
  local rows, fault = run_guarded(sweep, id, point, run, place.budget)
  ranges.pop()
  restore_seeds()
  out.add(place.record, number, rows, is_first)
  return rows, fault
end

---@param sweep ropelab.Schedule
---@param place ropelab.Place
---@param run ropelab.PointRunner
---@return ropelab.Row[]
local function run_points(sweep, place, run)
  local total = math.floor((#sweep.points - place.first) / place.stride) + 1
  local all, bar, done = {}, progress.new(sweep.name, total), 0
  local budget = place.budget
  for index, point in ipairs(sweep.points) do
    local number = own_number(place, index)
    if number then
      local rows, fault = place.saved[number] or place.replayed[number], nil
      if not rows then
        bar:show(done, budget and budget.seconds - budget:elapsed_s())
        rows, fault = run_point(sweep, place, point, number, run)
      end
      table.move(rows, 1, #rows, #all + 1, all)
      done = done + 1
      if fault then
        progress.clear()
        local template = 'sweep "%s" stops after %d of %d points, and keeps their rows: %s'
        errors.warn(template, sweep.name, done, total, fault)
        journal.add "stopped"
        break
      elseif budget and budget:ends_at(index, rows) then
        break
      end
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
---@param case function the user's, whose upvalues help to tell this sweep from others
---@return ropelab.Row[]? # nil after `--dry-run`
function schedule.run(sweep, run, case)
  if isolation.is_busy() then
    return run_nested(sweep, run) -- a sweep inside a case is part of the outer point
  elseif not native.faulted then
    device.sync() -- so that no point takes the blame for earlier work
  end
  out.begin(sweep.header)
  sweep.identity = identity.of(sweep.name, case)
  local place = locate(sweep, sweep.identity)
  if settings.dry_run then
    return list_points(sweep, place)
  end

  local ok, result = pcall(run_points, sweep, place, run)
  if result == "interrupted" then -- by Ctrl-C in the REPL
    host.forget_interrupt()
    partial.print(journal.read())
  end
  isolation.release()
  inputs.within_point = false
  if place.entered then
    progress.clear()
    journal.add "left"
  end
  if not ok then
    journal.add "stopped"
    error(result, 0)
  end
  if sweep.outline.sample then
    sweep.outline.sample = place.record.outline.sample
  end
  return result --[[@as ropelab.Row[] ]]
end

return schedule
