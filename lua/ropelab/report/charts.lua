-- Arranges rows as charts. What a chart says is settled here; a renderer decides how it looks.
local Row = require "ropelab.results.row"
local axes = require "ropelab.report.axes"
local errors = require "ropelab.base.errors"
local measures = require "ropelab.results.measures"
local params = require "ropelab.base.params"
local tables = require "ropelab.report.tables"
local thin = require "ropelab.report.thin"
local validate = require "ropelab.base.validate"

local charts = {}

local MAX_PANELS, MAX_SERIES, MAX_CANDIDATES = 12, 8, 16

---@class ropelab.ChartOptions
---@field axis? string only the chart of this parameter
---@field metric? string such as "gbps"; default: the first rate that the rows have, or the time
---@field where? ropelab.Params only the points with these values

---@class ropelab.Mark one place along a panel's axis
---@field label string
---@field at? number the parameter's value, if it is a finite number
---@field rows table<any, ropelab.Row> by implementation
---@field values table<string, number> by implementation
---@field failures table<string, ropelab.Row> by implementation
---@field limit? number what a copy of the same bytes reaches

---@class ropelab.Panel
---@field title string the values of the other parameters that differ
---@field marks ropelab.Mark[]
---@field numeric boolean every mark has `at`, and they ascend

---@class ropelab.Chart
---@field title string
---@field section integer its place among those drawn
---@field fixed string[]
---@field axis string
---@field unit string
---@field is_time boolean
---@field ranked? boolean its marks are a tuning's candidates, fastest first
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
    local row = tables.row_of(mark.rows, impl)
    mark.failures[impl] = row and Row.has_failed(row) and row or nil
    local value = row and row.status == "ok" and finite(row[metric.name])
    if row and value and value > 0 then
      mark.values[impl] = value
      if (finite(row.copy_ratio) or 0) > 0 then
        mark.limit = metric.chart == "time" and value * row.copy_ratio or value / row.copy_ratio
      end
    end
  end
end

---@param chart ropelab.Chart
---@return table<any, true> # the panels, marks and implementations that have a failed row
local function find_failing(chart)
  local failing = {}
  for _, panel in ipairs(chart.panels) do
    for _, mark in ipairs(panel.marks) do
      for impl, row in pairs(mark.rows) do
        if Row.has_failed(row) then
          failing[panel], failing[mark], failing[impl] = true, true, true
        end
      end
    end
  end
  return failing
end

---@param a ropelab.Mark
---@param b ropelab.Mark
---@return boolean
local function is_faster(a, b)
  local first, second = a.rows[""].median_us or math.huge, b.rows[""].median_us or math.huge
  return first < second or first == second and a.label < b.label
end

---@param a ropelab.Mark
---@param b ropelab.Mark
---@return boolean
local function is_before(a, b)
  return a.at < b.at
end

---Cuts a chart down to what can be read, and fills in its values.
---@param chart ropelab.Chart
---@param metric ropelab.Measure
---@param most_marks integer even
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
  local failing, longest, drawn = find_failing(chart), 0, false
  chart.panels = thin.keep(chart.panels, MAX_PANELS, thin.spaced, failing)
  chart.impls = thin.keep(chart.impls, MAX_SERIES, thin.leading, failing)
  most_marks = chart.ranked and MAX_CANDIDATES or most_marks
  for _, panel in ipairs(chart.panels) do
    if panel.numeric or chart.ranked then
      table.sort(panel.marks, chart.ranked and is_faster or is_before)
    end
    longest = math.max(longest, #panel.marks)
    panel.marks =
      thin.keep(panel.marks, most_marks, chart.ranked and thin.leading or thin.spaced, failing)
    for _, mark in ipairs(panel.marks) do
      measure(mark, chart.impls, metric)
      local usage = chart.ranked and measures.usage(mark.rows[""])
      mark.label = usage and ("%s (%s)"):format(mark.label, usage) or mark.label
      drawn = drawn or next(mark.values) ~= nil
    end
  end
  admit(
    most_marks,
    longest,
    chart.ranked and "candidates, fastest first," or "values, evenly spaced,"
  )
  return drawn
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
  local rows_at = results.winners and not options.axis and tables.rows_by_point(results.rows)
  for i, section in ipairs(choose_sections(results, options)) do
    local labels, fixed = tables.split_parameters(section, results.outline.axes)
    local layouts = rows_at and { axes.candidates(section, labels, rows_at) }
      or axes.layouts(section, labels, results.outline.axes, by_point, options.axis)
    for _, layout in ipairs(layouts) do
      local chart = {
        title = results.name .. (layout.title and " by " .. layout.title or ""),
        section = i,
        fixed = fixed,
        axis = layout.axis,
        unit = metric.title,
        is_time = metric.chart == "time",
        ranked = layout.ranked,
        impls = layout.ranked and { "" } or impls,
        panels = layout.panels,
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

---@param chart ropelab.Chart
---@return string # the parameters that it fixes, its caption, and what it leaves out
function charts.note(chart)
  local fixed = chart.fixed[1] and table.concat(chart.fixed, " ") .. ". " or ""
  return fixed .. charts.caption(chart) .. ". " .. table.concat(chart.omitted, " ")
end

return charts
