-- Arranges rows as charts. What a chart says is settled here; a renderer decides how it looks.
local errors = require "ropelab.base.errors"
local measures = require "ropelab.results.measures"
local params = require "ropelab.base.params"
local tables = require "ropelab.report.tables"
local validate = require "ropelab.base.validate"

local charts = {}

local MAX_PANELS, MAX_SERIES = 12, 8

---@class ropelab.ChartOptions
---@field axis? string only the chart of this parameter
---@field metric? string such as "gbps"; default: the first rate that the rows have, or the time
---@field where? ropelab.Params only the points with these values

---@class ropelab.Mark one place along a panel's axis
---@field label string
---@field at? number the parameter's value, if it is a finite number
---@field rows table<any, ropelab.Row> by implementation
---@field values table<string, number> by implementation
---@field limit? number what a copy of the same bytes reaches

---@class ropelab.Panel
---@field title string the values of the other parameters that differ
---@field marks ropelab.Mark[]
---@field numeric boolean every mark has `at`, and they ascend

---@class ropelab.Chart
---@field title string
---@field fixed string[]
---@field axis string
---@field unit string
---@field is_time boolean
---@field impls string[]
---@field panels ropelab.Panel[]
---@field omitted string[] a sentence for each kind of thing that was left out

---@param value any
---@return number?
local function finite(value)
  return type(value) == "number" and value * 0 == 0 and value or nil
end

---@param rows ropelab.Row[]
---@return string
local function default_metric(rows)
  for _, metric in ipairs(measures.ALL) do
    local everywhere = metric.chart == "rate"
    for _, row in ipairs(rows) do
      everywhere = everywhere and (row.status ~= "ok" or (row[metric.name] or 0) > 0)
    end
    if everywhere then
      return metric.name
    end
  end
  return "median_us"
end

---@param mark ropelab.Mark
---@param impls string[]
---@param metric ropelab.Measure
local function measure(mark, impls, metric)
  for _, impl in ipairs(impls) do
    local row = mark.rows[impl]
    local value = row and row.status == "ok" and finite(row[metric.name])
    if value and value > 0 then
      mark.values[impl] = value
      if (finite(row.copy_ratio) or 0) > 0 then
        mark.limit = metric.chart == "time" and value * row.copy_ratio or value / row.copy_ratio
      end
    end
  end
end

---@param labels ropelab.Column[]
---@param line integer
---@param except? ropelab.Column
---@return string
local function describe(labels, line, except)
  local words = {}
  for _, label in ipairs(labels) do
    words[#words + 1] = label ~= except and label.title .. "=" .. label.cells[line] or nil
  end
  return table.concat(words, " ")
end

---@param points ropelab.Params[]
---@param labels ropelab.Column[]
---@param along? ropelab.Column without it, the points stand side by side in one panel
---@param by_point table<string, table<any, ropelab.Row>>
---@return ropelab.Panel[]
local function deal(points, labels, along, by_point)
  local panels, by_title = {}, {}
  for i, point in ipairs(points) do
    local rows = by_point[params.key(point)]
    if rows then
      local title = along and describe(labels, i, along) or ""
      if not by_title[title] then
        by_title[title] = { title = title, marks = {}, numeric = true }
        panels[#panels + 1] = by_title[title]
      end
      local panel, at = by_title[title], along and finite(point[along.name])
      local label = along and along.cells[i] or describe(labels, i)
      table.insert(panel.marks, { label = label, at = at, rows = rows, values = {} })
      panel.numeric = panel.numeric and at ~= nil
    end
  end
  return panels
end

---@generic T
---@param list T[]
---@param most integer
---@return T[] # evenly spaced items, with the first and the last
local function thin(list, most)
  if #list <= most then
    return list
  end
  local kept = {}
  for i = 1, most do
    kept[i] = list[1 + math.floor((i - 1) * (#list - 1) / (most - 1) + 0.5)]
  end
  return kept
end

---Cuts a chart down to what can be read, and fills in its values.
---@param chart ropelab.Chart
---@param metric ropelab.Measure
---@param most_marks integer
---@return boolean # it has a value to draw
local function settle(chart, metric, most_marks)
  ---@param kept integer
  ---@param count integer
  ---@param what string
  local function admit(kept, count, what)
    local sentence = ("%d of %d %s are drawn."):format(kept, count, what)
    chart.omitted[#chart.omitted + 1] = kept < count and sentence or nil
  end
  admit(MAX_PANELS, #chart.panels, "panels")
  admit(MAX_SERIES, #chart.impls, "implementations")
  chart.panels = thin(chart.panels, MAX_PANELS)
  chart.impls = table.move(chart.impls, 1, MAX_SERIES, 1, {})
  local longest, drawn = 0, false
  for _, panel in ipairs(chart.panels) do
    if panel.numeric then
      table.sort(panel.marks, function(a, b)
        return a.at < b.at
      end)
    end
    longest = math.max(longest, #panel.marks)
    panel.marks = thin(panel.marks, most_marks)
    for _, mark in ipairs(panel.marks) do
      measure(mark, chart.impls, metric)
      drawn = drawn or next(mark.values) ~= nil
    end
  end
  admit(most_marks, longest, "values, evenly spaced,")
  return drawn
end

---The columns to draw along: the section's own axis, else each of the grid's.
---@param section ropelab.Section
---@param labels ropelab.Column[]
---@param grid string[]
---@param wanted? string
---@return (ropelab.Column|false)[] # false stands for points that lie along no axis
local function choose_axes(section, labels, grid, wanted)
  local in_grid, chosen = validate.set(grid), {}
  for _, label in ipairs(labels) do
    local natural = label.name == section.axis
      or not section.axis and (in_grid[label.name] or #labels == 1)
    chosen[#chosen + 1] = (wanted and label.name == wanted or not wanted and natural) and label
      or nil
  end
  return #chosen == 0 and not wanted and { false } or chosen
end

---@param section ropelab.Section
---@param where ropelab.Params
---@return ropelab.Section
local function narrow(section, where)
  local points = {}
  for _, point in ipairs(section.points) do
    local keep = true
    for name, value in pairs(where) do
      -- The command line gives text, where the point may have a number or a boolean.
      local own = point[name]
      keep = keep
        and own ~= nil
        and (params.show(own) == params.show(value) or own == tonumber(value))
    end
    points[#points + 1] = keep and point or nil
  end
  return { axis = section.axis, points = points }
end

---@param results ropelab.Results
---@param options ropelab.ChartOptions
---@return ropelab.Section[]
local function choose_sections(results, options)
  local own, others = {}, {}
  for _, section in ipairs(results.outline.sections) do
    section = options.where and narrow(section, options.where) or section
    if #section.points > 0 then
      table.insert(options.axis and section.axis == options.axis and own or others, section)
    end
  end
  return #own > 0 and own or others
end

---@param results ropelab.Results
---@param options ropelab.ChartOptions
---@param most_marks integer along one panel
---@return ropelab.Chart[] # without those that have nothing to draw
function charts.build(results, options, most_marks)
  local by_point, impls = tables.index_rows(results.rows)
  local metric, built = measures.charted()[options.metric or default_metric(results.rows)], {}
  for _, section in ipairs(choose_sections(results, options)) do
    local labels, fixed = tables.split_parameters(section, results.outline.axes)
    for _, along in ipairs(choose_axes(section, labels, results.outline.axes, options.axis)) do
      local chart = {
        title = results.name .. (along and " by " .. along.title or ""),
        fixed = fixed,
        axis = along and along.title or "",
        unit = metric.title,
        is_time = metric.chart == "time",
        impls = impls,
        panels = deal(section.points, labels, along or nil, by_point),
        omitted = {},
      }
      built[#built + 1] = settle(chart, metric, most_marks) and chart or nil
    end
  end
  return built
end

---Refuses the name of a parameter that no point has.
---@param sweeps ropelab.Results[]
---@param options ropelab.ChartOptions
local function check_names(sweeps, options)
  local known = {}
  for _, results in ipairs(sweeps) do
    for _, row in ipairs(results.rows) do
      for name in pairs(row.params) do
        known[name] = true
      end
    end
  end
  local names = validate.sorted_keys(options.where or {})
  names[#names + 1] = options.axis
  for _, name in ipairs(names) do
    if not known[name] then
      errors.raise('plot: there is no parameter "%s"; %s', name, validate.suggest(name, known))
    end
  end
end

---The charts of several sweeps. Having none is an error.
---@param sweeps ropelab.Results[]
---@param options ropelab.ChartOptions
---@param most_marks integer
---@return ropelab.Chart[]
function charts.demand(sweeps, options, most_marks)
  local all = {}
  for _, results in ipairs(sweeps) do
    local built = charts.build(results, options, most_marks)
    table.move(built, 1, #built, #all + 1, all)
  end
  if #all == 0 then
    check_names(sweeps, options)
    errors.raise(
      "plot: nothing to draw: no row has %s%s%s",
      options.metric or "a time",
      options.where and " at " .. tables.point_name(options.where) or "",
      options.axis and (" where %s varies"):format(options.axis) or ""
    )
  end
  return all
end

---@param chart ropelab.Chart
---@return number least of all its values and limits
---@return number most
---@return boolean has_limit
function charts.range(chart)
  local least, most, has_limit = math.huge, 0, false
  for _, panel in ipairs(chart.panels) do
    for _, mark in ipairs(panel.marks) do
      for _, value in pairs(mark.values) do
        least = math.min(least, value, mark.limit or value)
        most = math.max(most, value, mark.limit or value)
      end
      has_limit = has_limit or mark.limit ~= nil
    end
  end
  return least, most, has_limit
end

---@param chart ropelab.Chart
---@return string # what the values are
function charts.caption(chart)
  return chart.unit .. (chart.is_time and ", lower is better" or ", higher is better")
end

return charts
