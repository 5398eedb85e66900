-- Charts as text: a labelled bar for each value, which needs neither colour nor a special font.
local charts = require "ropelab.report.charts"
local notes = require "ropelab.report.notes"
local number = require "ropelab.base.number"
local tables = require "ropelab.report.tables"
local text = require "ropelab.report.text"

local MOST_MARKS, LEAST_BAR, FIGURE_WIDTH = 24, 10, 8

---@param value number
---@param limit? number
---@param scale number characters for one unit
---@return string
local function bar(value, limit, scale)
  local drawn = ("#"):rep(math.max(1, math.floor(value * scale + 0.5)))
  if not limit then
    return drawn
  end
  local before = math.floor(limit * scale + 0.5)
  return drawn:sub(1, before) .. (" "):rep(before - #drawn) .. "|" .. drawn:sub(before + 2)
end

---@param out string[]
---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@param width integer
---@param most number the value that fills the width
local function add_panel(out, chart, panel, width, most)
  local labels, names = {}, {}
  for i, mark in ipairs(panel.marks) do
    labels[i] = text.line(mark.label)
  end
  for i, impl in ipairs(chart.impls) do
    names[i] = text.shorten(impl, 16)
  end
  -- Long labels get a line of their own.
  local inline = text.widest(labels) <= width / (chart.ranked and 2 or 5)
  local label_width, name_width = inline and text.widest(labels) or 1, text.widest(names)
  local scale = math.max(LEAST_BAR, width - label_width - name_width - FIGURE_WIDTH - 4) / most
  for at, mark in ipairs(panel.marks) do
    if not inline then
      text.wrap(out, mark.label, width)
    end
    for i, impl in ipairs(chart.impls) do
      local label, value, row =
        inline and i == 1 and labels[at] or "", mark.values[impl], tables.row_of(mark.rows, impl)
      local figure = value and number.significant(value)
        or row and row.status ~= "ok" and row.status:upper()
        or "-"
      out[#out + 1] = table.concat({
        text.padding(label, label_width) .. label,
        names[i] .. text.padding(names[i], name_width),
        text.padding(figure, FIGURE_WIDTH) .. figure,
        value and bar(value, mark.limit, scale) or nil,
      }, " ")
    end
  end
  out[#out + 1] = ""
end

---@param sweeps ropelab.Results[]
---@param options ropelab.RenderOptions
---@return string
local function render(sweeps, options)
  local out, width = {}, options.width or text.default_width()
  local said = {}
  for _, results in ipairs(sweeps) do
    for _, paragraph in ipairs(notes.winners(results, said)) do
      text.wrap(out, paragraph, width)
    end
  end
  out[#out + 1] = out[1] and ""
  for _, chart in ipairs(charts.demand(sweeps, options, MOST_MARKS)) do
    local _, most, has_limit = charts.range(chart)
    local key = has_limit and ". | is a copy of the same bytes. " or ". "
    text.wrap(out, tables.heading(chart), width)
    text.wrap(out, charts.caption(chart) .. key .. table.concat(chart.omitted, " "), width)
    out[#out + 1] = ""
    for _, panel in ipairs(chart.panels) do
      text.wrap(out, panel.title, width)
      add_panel(out, chart, panel, width, most)
    end
  end
  for _, paragraph in ipairs(notes.counted(sweeps, true)) do
    text.wrap(out, paragraph, width)
  end
  return table.concat(out, "\n")
end

return render
