-- What a results file says of a sweep as a whole, on the first of its rows.
local json = require "ropelab.base.json"
local params = require "ropelab.base.params"
local sample = require "ropelab.results.sample"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local outlines = {}

---@param points ropelab.Params[]
---@return table<string, integer> # by key
function outlines.number_points(points)
  local numbers = {}
  for number, point in ipairs(points) do
    numbers[params.key(point)] = number
  end
  return numbers
end

---A sweep's outline as it is stored: each point once, and sections that refer to them by number.
---@param sweep ropelab.SweepRecord
---@return table
function outlines.pack(sweep)
  local packed, numbers = tables.merge(sweep.outline), outlines.number_points(sweep.points)
  packed.baseline, packed.points, packed.sections = sweep.baseline, {}, {}
  packed.identity = sweep.identity
  packed.defaults = json.object(tables.merge(packed.defaults or {}))
  for i, point in ipairs(sweep.points) do
    packed.points[i] = json.object(tables.merge(point))
  end
  for i, section in ipairs(sweep.outline.sections) do
    packed.sections[i] = { axis = section.axis, points = {} }
    for j, point in ipairs(section.points) do
      packed.sections[i].points[j] = numbers[params.key(point)]
    end
  end
  return packed
end

---@param row table the first of its sweep
---@param where string
---@return table # a sweep without rows
function outlines.read_sweep(row, where)
  local outline = validate.type(where, "the outline on a sweep's first row", row.outline, "table")
  local points, baseline = validate.list(where, "outline.points", outline.points), outline.baseline
  for _, point in ipairs(points) do
    params.check(where .. ": outline.points", point)
  end
  for _, axis in ipairs(validate.list(where, "outline.axes", outline.axes)) do
    validate.type(where, "each axis", axis, "string")
  end
  for _, section in ipairs(validate.list(where, "outline.sections", outline.sections)) do
    validate.type(where, "each section", section, "table")
    validate.type(where, "a section's axis", section.axis or "", "string")
    for i, number in ipairs(validate.list(where, "a section's points", section.points)) do
      section.points[i] = points[validate.integer(where, "a section's point", number, 1, #points)]
    end
  end
  validate.type(where, "outline.case_defaults", outline.case_defaults or {}, "table")
  validate.type(where, "outline.baseline", baseline or "", "string")
  if outline.sample ~= nil then
    sample.check(where, outline.sample)
  end
  local identity = outline.identity
  if identity ~= nil then
    validate.type(where, "outline.identity", identity, "table")
    validate.integer(where, "outline.identity.nth", identity.nth, 1)
    validate.type(where, "outline.identity.turn", identity.turn or "", "string")
    validate.type(where, "outline.identity.site", identity.site, "string")
    validate.type(where, "outline.identity.closure", identity.closure, "string")
  end
  outline.points, outline.baseline, outline.identity = nil, nil, nil
  local sweep = { name = row.sweep, number = row.sweep_number, baseline = baseline }
  sweep.outline, sweep.points, sweep.identity = outline, points, identity
  return sweep
end

return outlines
