-- Runs the suite of `ropelab bench`: a sweep for each group of named rows.
local device = require "ropelab.base.device"
local job = require "ropelab.sweep.job"
local select_values = require "ropelab.sweep.select"
local settings = require "ropelab.base.settings"
local sweep = require "ropelab.sweep"
local tables = require "ropelab.base.tables"
local with_shorthand = require "ropelab.sweep.shorthand"

---@class ropelab.BenchRow
---@field [1] string its name
---@field [2] ropelab.Params how it differs from the group's base
---@field dtypes? string[] default: bf16

---@class ropelab.BenchGroup
---@field name string
---@field rows ropelab.BenchRow[] at their sizes on a GPU
---@field base? ropelab.Params
---@field case? ropelab.Case
---@field directions? string[] default: forward
---@field run? fun(rows: table<string, any>, on_cpu: boolean) in place of the three above

local benchmark = { BUDGET_US = 30000 }

local CPU_DIVISORS = { seq = 32, batch = 8 }

---@param group ropelab.BenchGroup
---@param on_cpu boolean
---@return table<string, ropelab.Params> # by row name
local function problems_of(group, on_cpu)
  local problems = {}
  for _, row in ipairs(group.rows) do
    local problem = tables.merge(group.base or {}, row[2])
    if on_cpu and problem.seq > 1 then
      for name, divisor in pairs(CPU_DIVISORS) do
        problem[name] = math.ceil(problem[name] / divisor)
      end
    end
    problems[row[1]] = problem
  end
  return problems
end

---@param group ropelab.BenchGroup
---@param wanted table<string, any> row names
---@return ropelab.Params[]
local function points_of(group, wanted)
  local points = {}
  for _, row in ipairs(group.rows) do
    for _, dtype in ipairs(wanted[row[1]] and (row.dtypes or { "bf16" }) or {}) do
      points[#points + 1] = { row = row[1], dtype = dtype }
    end
  end
  return points
end

---@param group ropelab.BenchGroup
---@param rows table<string, any> the names wanted
---@param on_cpu boolean
local function run_group(group, rows, on_cpu)
  local points = points_of(group, rows)
  if #points > 0 then
    sweep
      .run({
        name = group.name,
        points = points,
        grid = { direction = group.directions or { "forward" } },
        case = with_shorthand(assert(group.case), "row", problems_of(group, on_cpu)),
        budget_us = benchmark.BUDGET_US,
      })
      :print()
  end
end

---@param groups ropelab.BenchGroup[]
---@return ropelab.BenchGroup[] # those that `--set group` picks
---@return table<string, any> rows the names that `--set row` picks among theirs
local function choose(groups)
  local names, chosen, rows = {}, {}, {}
  for _, group in ipairs(groups) do
    names[group.name] = true
  end
  local wanted = select_values("group", names)
  for _, group in ipairs(groups) do
    if wanted[group.name] then
      chosen[#chosen + 1] = group
      for _, row in ipairs(group.rows) do
        rows[row[1]] = true
      end
    end
  end
  return chosen, select_values("row", rows)
end

---Checks and times the rows that `--set` picks, and prints each group as it finishes.
---@param groups ropelab.BenchGroup[]
function benchmark.run(groups)
  local chosen, rows = choose(groups)
  local on_cpu = device.default() == "cpu"
  if on_cpu then
    io.stderr:write "The shapes are shrunk for a CPU, but for the small batches.\n"
  end
  for _, group in ipairs(chosen) do
    if group.run then
      group.run(rows, on_cpu)
    else
      run_group(group, rows, on_cpu)
    end
  end
end

---Runs those of a model's sweeps that have every parameter which `--set` names.
---@param sweeps ropelab.SweepOptions[]
function benchmark.run_model(sweeps)
  local able = {}
  for _, options in ipairs(sweeps) do
    local known, has_all = assert(job.traits[options.case].parameters), true
    for _, override in ipairs(settings.overrides) do
      has_all = has_all and known[override.name]
    end
    able[#able + 1] = has_all and options or nil
  end
  for _, options in ipairs(able[1] and able or { sweeps[#sweeps] }) do -- which names the stranger
    sweep.run(options):print()
  end
end

return benchmark
