-- Arranges rows as tables of text, a line a point and a column group an implementation.
-- What the tables say is settled here; a renderer decides only how they look.
local measures = require "ropelab.results.measures"
local params = require "ropelab.base.params"
local text = require "ropelab.report.text"
local validate = require "ropelab.base.validate"

local group_by = require("ropelab.base.tables").group

local tables = {}

-- With more implementations than this, a table that would be mostly gaps has a line for each row.
local MANY_IMPLS, SPARSE = 8, 1 / 4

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
---@field by_row? boolean a line is a row, not a point

-- Stands for every implementation at a point where the case itself failed.
local WHOLE_CASE = {}

---@param rows table<any, ropelab.Row> a point's, from `index_rows`
---@param impl string
---@return ropelab.Row?
function tables.row_of(rows, impl)
  return rows[impl] or rows[WHOLE_CASE]
end

---@param rows ropelab.Row[]
---@return table<string, ropelab.Row[]> # by the point's key
function tables.rows_by_point(rows)
  return group_by(rows, function(row)
    return params.key(row.params)
  end)
end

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
  local last = table.move(axes, 1, #axes, 1, {})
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

---@param title string
---@param count integer of lines
---@param row_at fun(line: integer): ropelab.Row?, ropelab.Row? a line's row, and its baseline's
---@return ropelab.ColumnGroup? # nil if it has no cells
local function new_group(title, count, row_at)
  local columns = {}
  for _, measure in ipairs(measures.ALL) do
    local cells, used = {}, false
    for i = 1, measure.title and count or 0 do
      local row, baseline = row_at(i)
      local cell = row and measures.show(measure, row, baseline)
      cells[i], used = cell or "-", used or cell ~= nil
    end
    columns[#columns + 1] = used and { title = measure.title, cells = cells } or nil
  end
  return columns[1] and { title = text.line(title), columns = columns }
end

---Gives a table a line for each row, and the implementation as its last label.
---@param shown ropelab.Table
---@param lists ropelab.Row[][] each point's rows
---@param baseline_of fun(point: integer): ropelab.Row?
local function list_rows(shown, lists, baseline_of)
  local rows, points, names = {}, {}, {}
  for point, list in ipairs(lists) do
    for _, row in ipairs(list) do
      rows[#rows + 1], points[#points + 1], names[#names + 1] =
        row, point, text.line(row.impl or "-")
    end
  end
  for _, label in ipairs(shown.labels) do
    local cells = {}
    for i, point in ipairs(points) do
      cells[i] = label.cells[point]
    end
    label.cells = cells
  end
  table.insert(shown.labels, { name = "impl", title = "impl", cells = names })
  shown.by_row, shown.groups[1] =
    true, new_group("", #rows, function(i)
      return rows[i], baseline_of(points[i])
    end)
end

---@param results ropelab.Results
---@return ropelab.Table[] # one for each varied axis
function tables.build(results)
  local by_point, impls = tables.index_rows(results.rows)
  local built, rows_at = {}, tables.rows_by_point(results.rows)
  for i, section in ipairs(results.outline.sections) do
    local lines, lists, count = {}, {}, 0
    for j, point in ipairs(section.points) do
      local key = params.key(point)
      lines[j], lists[j] = by_point[key] or {}, rows_at[key] or {}
      count = count + #lists[j]
    end
    local labels, fixed = tables.split_parameters(section, results.outline.axes)
    local title = results.name .. (section.axis and " by " .. section.axis or "")
    built[i] = { title = title, fixed = fixed, labels = labels, groups = {} }
    if
      results.winners and #impls > 1 or #impls > MANY_IMPLS and count < SPARSE * #lines * #impls
    then
      list_rows(built[i], lists, function(j)
        return results.winners and lists[j][1] or lines[j][results.baseline]
      end)
    else
      for _, impl in ipairs(impls) do
        built[i].groups[#built[i].groups + 1] = new_group(impl, #lines, function(j)
          return tables.row_of(lines[j], impl), lines[j][results.baseline]
        end)
      end
    end
  end
  return built
end

---@param point ropelab.Params
---@return string # "a=1 b=2"; empty for a point with no parameters
function tables.point_name(point)
  return next(point) and params.label(point) or ""
end

---@param row ropelab.Row
---@return string # "mine at a=1 b=2"
function tables.row_name(row)
  return (row.impl or "the case") .. (next(row.params) and " at " .. params.label(row.params) or "")
end

---@param shown { title: string, fixed: string[] } a table or a chart
---@return string
function tables.heading(shown)
  return shown.title .. (#shown.fixed > 0 and ": " .. table.concat(shown.fixed, " ") or "")
end

return tables
