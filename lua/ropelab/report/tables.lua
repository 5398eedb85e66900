-- Arranges rows as tables of text, a line a point and a column group an implementation.
-- What the tables say is settled here; a renderer decides only how they look.
local measures = require "ropelab.results.measures"
local params = require "ropelab.base.params"
local text = require "ropelab.report.text"
local validate = require "ropelab.base.validate"

local tables = {}

---@class ropelab.Column
---@field name? string the parameter, in a column of labels
---@field title string
---@field cells string[]

---@class ropelab.ColumnGroup
---@field title string
---@field columns ropelab.Column[]

---@class ropelab.Table
---@field title string
---@field fixed string[] "name=value" for each parameter that its points share
---@field labels ropelab.Column[] the parameters that differ
---@field groups ropelab.ColumnGroup[]

-- Stands for every implementation at a point where the case itself failed.
local WHOLE_CASE = {}

---@param rows ropelab.Row[]
---@return table<string, table<any, ropelab.Row>> by_point then by implementation
---@return string[] impls in order of appearance
function tables.index_rows(rows)
  local by_point, impls, seen = {}, {}, {}
  for _, row in ipairs(rows) do
    local key = params.key(row.params)
    by_point[key] = by_point[key] or {}
    by_point[key][row.impl or WHOLE_CASE] = row
    if row.impl and not seen[row.impl] then
      impls[#impls + 1], seen[row.impl] = row.impl, true
    end
  end
  return by_point, #impls > 0 and impls or { "" }
end

---The section's parameters: the slowest to change first, and its own axis last.
---@param section ropelab.Section
---@param axes string[]
---@return string[]
local function parameter_names(section, axes)
  local others = {}
  for _, point in ipairs(section.points) do
    for name in pairs(point) do
      others[name] = true
    end
  end
  local last = { unpack(axes) }
  last[#last + 1] = section.axis
  for _, name in ipairs(last) do
    others[name] = nil
  end
  local names = validate.sorted_keys(others)
  return table.move(last, 1, #last, #names + 1, names)
end

---@param section ropelab.Section
---@param axes string[]
---@return ropelab.Column[] labels
---@return string[] fixed
function tables.split_parameters(section, axes)
  local labels, fixed = {}, {}
  for _, name in ipairs(parameter_names(section, axes)) do
    local cells, differs = {}, name == section.axis
    for i, point in ipairs(section.points) do
      cells[i] = text.line(params.show(point[name]))
      differs = differs or cells[i] ~= cells[1]
    end
    if differs then
      labels[#labels + 1] = { name = name, title = text.line(name), cells = cells }
    else
      fixed[#fixed + 1] = name .. "=" .. cells[1]
    end
  end
  return labels, fixed
end

---@param impl string
---@param lines table<any, ropelab.Row>[] each point's rows
---@param baseline? string
---@return ropelab.ColumnGroup
local function new_group(impl, lines, baseline)
  local columns = {}
  for _, measure in ipairs(measures.ALL) do
    local cells, used = {}, false
    for i, line in ipairs(lines) do
      local row = line[impl] or line[WHOLE_CASE]
      local cell = measure.title and row and measures.show(measure, row, line[baseline])
      cells[i], used = cell or "-", used or cell ~= nil
    end
    columns[#columns + 1] = used and { title = measure.title, cells = cells } or nil
  end
  return { title = text.line(impl), columns = columns }
end

---@param results ropelab.Results
---@return ropelab.Table[] # one for each varied axis
function tables.build(results)
  local by_point, impls = tables.index_rows(results.rows)
  local built = {}
  for i, section in ipairs(results.outline.sections) do
    local lines, groups = {}, {}
    for j, point in ipairs(section.points) do
      lines[j] = by_point[params.key(point)] or {}
    end
    for _, impl in ipairs(impls) do
      local group = new_group(impl, lines, results.baseline)
      groups[#groups + 1] = #group.columns > 0 and group or nil
    end
    local labels, fixed = tables.split_parameters(section, results.outline.axes)
    local title = results.name .. (section.axis and " by " .. section.axis or "")
    built[i] = { title = title, fixed = fixed, labels = labels, groups = groups }
  end
  return built
end

---@param point ropelab.Params
---@return string # "a=1 b=2"; empty for a point with no parameters
function tables.point_name(point)
  return next(point) and params.label(point) or ""
end

---@param shown { title: string, fixed: string[] } a table or a chart
---@return string
function tables.heading(shown)
  return shown.title .. (#shown.fixed > 0 and ": " .. table.concat(shown.fixed, " ") or "")
end

return tables
