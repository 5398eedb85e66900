-- Charts as SVG: pieces for the HTML page, and an image that stands alone.
local charts = require "ropelab.report.charts"
local drawing = require "ropelab.report.drawing"
local listing = require "ropelab.report.listing"
local notes = require "ropelab.report.notes"
local roofline = require "ropelab.report.roofline"
local text = require "ropelab.report.text"
local upright = require "ropelab.report.panel"
local validate = require "ropelab.base.validate"

local svg = {}

svg.MOST_MARKS = 100

local WIDTH, MARGIN, LINE = 760, 16, 18
local PANEL_WIDTH, PANEL_HEIGHT, SINGLE_HEIGHT = 364, 250, 320
local NOTE_CHARACTERS, CHARACTER_WIDTH = 100, drawing.CHARACTER_WIDTH
local FONT = 'font-family="system-ui, sans-serif" font-size="12" fill="currentColor"'

---@alias ropelab.Box { elements: string, width: number, height?: number, title?: string }

---@class ropelab.Figure
---@field title string
---@field note string
---@field keys ropelab.Box[]
---@field panels ropelab.Box[]

---@param symbol string
---@param name string
---@return ropelab.Box
local function new_key(symbol, name)
  name = text.shorten(name, 40)
  local elements = symbol .. drawing.label(28, 13, name)
  return { elements = elements, width = 44 + CHARACTER_WIDTH * text.length(name) }
end

---@param impls string[]
---@return ropelab.Box[]
local function series_keys(impls)
  local list = {}
  for series, impl in ipairs(impls) do
    list[series] = new_key(drawing.marker(series, 16, 9, impl), impl)
  end
  return list
end

---@param chart ropelab.Chart
---@return ropelab.Box[] # a key for each series, and for the limit
local function keys(chart)
  local list, statuses = series_keys(chart.ranked and {} or chart.impls), {}
  for _, panel in ipairs(chart.ranked and {} or chart.panels) do
    for _, mark in ipairs(panel.marks) do
      for _, row in pairs(mark.failures) do
        statuses[row.status] = true
      end
    end
  end
  if next(statuses) then
    list[#list + 1] =
      new_key(drawing.cross(16, 9, "failed"), table.concat(validate.sorted_keys(statuses), " or "))
  end
  if select(3, charts.range(chart)) then
    list[#list + 1] = new_key(('<path d="M0 9H23" %s/>'):format(drawing.LIMIT_STYLE), "copy limit")
  end
  return list
end

---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@return string elements
---@return number width
---@return number height
local function draw(chart, panel)
  local single = #chart.panels == 1
  local width = single and 2 * PANEL_WIDTH or PANEL_WIDTH
  if listing.suits(chart, width) then
    local elements, height = listing.panel(chart, panel, 2 * PANEL_WIDTH)
    return elements, 2 * PANEL_WIDTH, height
  end
  local elements, height =
    upright.panel(chart, panel, width, single and SINGLE_HEIGHT or PANEL_HEIGHT)
  return elements, width, height
end

---@param chart ropelab.Chart
---@return ropelab.Figure
function svg.figure(chart)
  local panels = {}
  for i, panel in ipairs(chart.panels) do
    local elements, width, height = draw(chart, panel)
    panels[i] = { elements = elements, width = width, height = height, title = panel.title }
  end
  return { title = chart.title, note = charts.note(chart), keys = keys(chart), panels = panels }
end

---@param results ropelab.Results
---@return ropelab.Figure? # nil if no row has a place on one
function svg.roofline(results)
  local chart = roofline.build(results)
  if chart then
    local panel =
      { elements = roofline.panel(chart), width = roofline.WIDTH, height = roofline.HEIGHT }
    return {
      title = chart.title,
      note = chart.note,
      keys = series_keys(chart.impls),
      panels = { panel },
    }
  end
end

---Each key and each panel is an element of its own, so that the page can reflow them.
---@param figure ropelab.Figure
---@return string keys
---@return string panels
function svg.inline(figure)
  local open = '<svg width="%d" viewBox="0 0 %d %d" role="img" aria-label="%s" %s>%s</svg>'
  local legend, panels = {}, {}
  for i, key in ipairs(figure.keys) do
    legend[i] = open:format(key.width, key.width, LINE, "key", FONT, key.elements)
  end
  for i, panel in ipairs(figure.panels) do
    local name = text.markup(figure.title .. " " .. (panel.title or ""))
    panels[i] = open:format(panel.width, panel.width, panel.height, name, FONT, panel.elements)
  end
  return table.concat(legend), table.concat(panels, "\n")
end

---Sets boxes left to right, starting a new line when one is full.
---@param out string[]
---@param boxes ropelab.Box[]
---@param y number
---@return number # the y below them
local function flow(out, boxes, y)
  local x, below = MARGIN, y
  for _, box in ipairs(boxes) do
    if x + box.width > WIDTH - MARGIN then
      x, y = MARGIN, below
    end
    out[#out + 1] = ('<g transform="translate(%d %d)">%s</g>'):format(x, y, box.elements)
    x, below = x + box.width, math.max(below, y + (box.height or LINE))
  end
  return below
end

---@param out string[]
---@param figure ropelab.Figure
---@param device string
---@param y number
---@return number # the y below it
local function add_figure(out, figure, device, y)
  local title = text.shorten(figure.title .. device, 76)
  out[#out + 1] = drawing.label(MARGIN, y + 14, title, 'font-size="15" font-weight="600"')
  local lines = {}
  text.wrap(lines, figure.note, NOTE_CHARACTERS)
  for i, line in ipairs(lines) do
    out[#out + 1] = drawing.label(MARGIN, y + 16 + i * LINE, line, 'opacity="0.75"')
  end
  return flow(out, figure.panels, flow(out, figure.keys, y + 26 + #lines * LINE) + 8) + 8
end

---@param out string[]
---@param paragraphs string[]
---@param y number
---@return number # the y below them
local function add_text(out, paragraphs, y)
  local lines = {}
  for _, paragraph in ipairs(paragraphs) do
    text.wrap(lines, paragraph, NOTE_CHARACTERS)
  end
  for i, line in ipairs(lines) do
    out[#out + 1] = drawing.label(MARGIN, y + 12 + (i - 1) * LINE, line)
  end
  return y + #lines * LINE + (lines[1] and MARGIN or 0)
end

---One image with a background of its own, and the charts one under another.
---@param sweeps ropelab.Results[]
---@param options ropelab.ChartOptions
---@return string
function svg.render(sweeps, options)
  local out, y = {}, MARGIN
  local header = sweeps[1] and sweeps[1].header
  local device = header and header.device_name and (" on %s"):format(header.device_name) or ""
  local said = {}
  for _, results in ipairs(sweeps) do
    y = add_text(out, notes.winners(results, said), y)
  end
  for _, chart in ipairs(charts.demand(sweeps, options, svg.MOST_MARKS)) do
    y = add_figure(out, svg.figure(chart), device, y)
  end
  local is_particular = options.metric or options.axis or options.where
  for _, results in ipairs(is_particular and {} or sweeps) do
    local figure = svg.roofline(results)
    y = figure and add_figure(out, figure, device, y) or y
  end
  y = add_text(out, notes.counted(sweeps), y)
  local open = '<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %d %d"'
    .. ' role="img" color="#1f2328" %s>\n<rect width="100%%" height="100%%" rx="6" fill="#fff"/>\n'
  return open:format(WIDTH, y, WIDTH, y, FONT) .. table.concat(out, "\n") .. "\n</svg>"
end

return svg
