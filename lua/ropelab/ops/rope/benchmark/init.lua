-- Runs the suite of `ropelab bench`: a sweep for each group of named rows.
local groups = require "ropelab.ops.rope.benchmark.groups"
local device = require "ropelab.base.device"
local drawn = require "ropelab.ops.rope.benchmark.drawn"
local errors = require "ropelab.base.errors"
local job = require "ropelab.sweep.job"
local rope_case = require "ropelab.ops.rope.sweep.case"
local settings = require "ropelab.base.settings"
local sweep = require "ropelab.sweep"
local select_values = require "ropelab.sweep.select"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"
local with_shorthand = require "ropelab.sweep.shorthand"

local bench = {}

local BUDGET_US = 30000
local CPU_DIVISORS = { seq = 32, batch = 8 }
local DRAWN, DRAWN_CPU_DIVISOR = "drawn", 32

---@param group ropelab.BenchGroup
---@param on_cpu boolean
---@return table<string, ropelab.Params> # by row name
local function problems_of(group, on_cpu)
  local problems = {}
  for _, row in ipairs(group.rows) do
    local problem = tables.merge(group.base, row[2])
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
    local case = rope_case { impls = { "fused" }, overlap = group.overlap }
    sweep
      .run({
        name = group.name,
        points = points,
        grid = { direction = group.directions or { "forward" } },
        case = with_shorthand(case, "row", problems_of(group, on_cpu)),
        budget_us = BUDGET_US,
      })
      :print()
  end
end

---@param divisor number
---@return ropelab.Case # whose own parameters, where `--set` gives them, override what is drawn
local function drawn_case(divisor)
  local inner = rope_case { impls = { "fused" } }
  ---@type ropelab.Case
  local function case(point)
    local seed = validate.integer(DRAWN, "seed", point.seed, 0, 2 ^ 31)
    local number = validate.integer(DRAWN, "draw", point.draw, 1, 2 ^ 13 - 1)
    local own = tables.merge(drawn.point(seed, point.row, number, divisor), point)
    own.row, own.seed, own.draw = nil, nil, nil
    return inner(own)
  end
  local traits = job.traits[inner]
  job.traits[case] = {
    parameters = validate.set(traits.parameters, { "row", "seed", "draw" }),
    impls = traits.impls,
  }
  return case
end

---@param rows table<string, any> the names wanted
---@param on_cpu boolean
local function run_drawn(rows, on_cpu)
  local points, numbers, divisor = {}, {}, on_cpu and DRAWN_CPU_DIVISOR or 1
  for _, size in ipairs(validate.sorted_keys(drawn.SIZES)) do
    points[#points + 1] = rows[size] and { row = size } or nil
  end
  for number = 1, drawn.COUNT do
    numbers[number] = number
  end
  if #points == 0 then
    return
  end
  local results = sweep.run {
    name = DRAWN,
    defaults = { seed = 1 },
    points = points,
    grid = { draw = numbers },
    case = drawn_case(divisor),
    budget_us = BUDGET_US,
  }
  results:print()
  local summary = drawn.summary(results.rows, divisor)
  if summary ~= "" and (settings.format or "table") == "table" then
    print(summary)
  elseif summary ~= "" then
    errors.tell("%s", summary)
  end
end

---@return table<string, any> names those of the groups that `--set group` picks
---@return table<string, any> rows the names that `--set row` picks among theirs
local function choose()
  local names = { [DRAWN] = true }
  for _, group in ipairs(groups) do
    names[group.name] = true
  end
  local wanted = select_values("group", names)
  local rows = wanted[DRAWN] and validate.set(drawn.SIZES) or {}
  for _, group in ipairs(groups) do
    for _, row in ipairs(wanted[group.name] and group.rows or {}) do
      rows[row[1]] = true
    end
  end
  return wanted, select_values("row", rows)
end

---Checks and times the rows that `--set` picks, and prints each group as it finishes.
function bench.run()
  local wanted, rows = choose()
  local on_cpu = device.default() == "cpu"
  if on_cpu then
    local template = "The shapes are shrunk for a CPU, but for the small batches: "
      .. "seq / %d, batch / %d, and the bytes of drawn ones / %d.\n"
    io.stderr:write(template:format(CPU_DIVISORS.seq, CPU_DIVISORS.batch, DRAWN_CPU_DIVISOR))
  end
  for _, group in ipairs(groups) do
    if wanted[group.name] then
      run_group(group, rows, on_cpu)
    end
  end
  if wanted[DRAWN] then
    run_drawn(rows, on_cpu)
  end
end

return bench
