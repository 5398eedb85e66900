-- Runs the group `drawn`.
local benchmark = require "ropelab.operator.benchmark"
local drawn = require "ropelab.ops.rope.benchmark.drawn"
local errors = require "ropelab.base.errors"
local job = require "ropelab.sweep.job"
local rope_case = require "ropelab.ops.rope.sweep.case"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local sweep = require "ropelab.sweep"
local validate = require "ropelab.base.validate"

local DRAWN, CPU_DIVISOR = "drawn", 32
local RANGES = { seed = { 0, 2 ^ 31 }, draw = { 1, 2 ^ 13 - 1 } }

local function require_ranges()
  for _, override in ipairs(settings.overrides) do
    local range = RANGES[override.name]
    for _, value in ipairs(range and override.values or {}) do
      status.require_usage(validate.integer, "--set", override.name, value, unpack(range))
    end
  end
end

---@param divisor number
---@return ropelab.Case # whose own parameters, where `--set` gives them, override what is drawn
local function drawn_case(divisor)
  local inner = rope_case { impls = { "fused" } }
  ---@type ropelab.Case
  local function case(point)
    return inner(drawn.of_row(point, divisor))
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
  local points, numbers, divisor = {}, {}, on_cpu and CPU_DIVISOR or 1
  for _, size in ipairs(validate.sorted_keys(drawn.SIZES)) do
    points[#points + 1] = rows[size] and { row = size } or nil
  end
  for number = 1, drawn.COUNT do
    numbers[number] = number
  end
  if #points == 0 then
    return
  end
  require_ranges()
  local results = sweep.run {
    name = DRAWN,
    defaults = { seed = 1 },
    points = points,
    grid = { draw = numbers },
    case = drawn_case(divisor),
    budget_us = benchmark.BUDGET_US,
  }
  results:print()
  local summary = drawn.summary(results.rows, divisor)
  if summary ~= "" and (settings.format or "table") == "table" then
    print(summary)
  elseif summary ~= "" then
    errors.tell("%s", summary)
  end
end

---@type ropelab.BenchGroup
return { name = DRAWN, rows = { { "large", {} }, { "medium", {} } }, run = run_drawn }
