-- Turns a space into its points, and into the tables that show them.
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local tables = require "ropelab.base.tables"

local points = {}

local MOST_POINTS = 1000000

---@class ropelab.Section
---@field axis? string the parameter that this table varies
---@field points ropelab.Params[]

---@class ropelab.Outline
---@field axes string[] the grid's parameters, slowest first
---@field defaults? ropelab.Params
---@field case_defaults? ropelab.Params what the case takes for a parameter that a point leaves out
---@field sample? ropelab.Sample of a search that draws its candidates
---@field sections ropelab.Section[] one for each varied axis; a point may be in several

---Each point with each value of the axis, which changes fastest.
---@param bases ropelab.Params[]
---@param axis ropelab.Entry
---@return ropelab.Params[]
local function cross(bases, axis)
  local crossed = {}
  for _, base in ipairs(bases) do
    for _, value in ipairs(axis.value) do
      crossed[#crossed + 1] = tables.merge(base, { [axis.name] = value })
    end
  end
  return crossed
end

---@param candidates ropelab.Params[]
---@param where? function
---@return ropelab.Params[] # without repeats and what `where` refuses
local function distinct(candidates, where)
  local kept, seen = {}, {}
  for _, point in ipairs(candidates) do
    local key = host.digest(point)
    if not seen[key] and (not where or where(tables.merge(point))) then
      kept[#kept + 1] = point
    end
    seen[key] = true
  end
  return kept
end

---Counts by arithmetic, so that a sweep too large to list is refused at once.
---@param space ropelab.Space
local function check_size(space)
  local count = 0
  for _, axis in ipairs(space.vary) do
    count = count + #axis.value
  end
  count = math.max(count, 1) * #space.points
  for _, axis in ipairs(space.grid) do
    count = count * #axis.value
  end
  if count > MOST_POINTS then
    local template = "sweep: %.0f points are over the limit of %d, which is counted before where; "
      .. "shorten an axis, or list the combinations in points"
    errors.raise(template, count, MOST_POINTS)
  end
end

---@param space ropelab.Space
---@return ropelab.Params[] points each once, in running order
---@return ropelab.Outline
function points.expand(space)
  check_size(space)
  local defaults = tables.merge(space.defaults)
  local outline = { axes = {}, defaults = defaults, sections = {} }
  outline.case_defaults = space.case_defaults
  for _, axis in ipairs(space.vary) do
    if defaults[axis.name] == nil then
      defaults[axis.name] = axis.value[1]
    end
  end
  local bases = {}
  for i, point in ipairs(space.points) do
    bases[i] = tables.merge(defaults, point)
  end
  for i, axis in ipairs(space.grid) do
    bases, outline.axes[i] = cross(bases, axis), axis.name
  end

  local all = {}
  for i = 1, math.max(1, #space.vary) do
    local axis = space.vary[i]
    local shown = distinct(axis and cross(bases, axis) or bases, space.where)
    if #shown > 0 then
      table.insert(outline.sections, { axis = axis and axis.name, points = shown })
      table.move(shown, 1, #shown, #all + 1, all)
    end
  end
  if #all == 0 then
    errors.raise "sweep: where refuses every point"
  end
  return outline.sections[2] and distinct(all) or all, outline
end

return points
