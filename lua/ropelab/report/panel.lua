-- One panel of a chart as SVG elements. Text and rules take `currentColor`, to suit any background.
local charts = require "ropelab.report.charts"
local number = require "ropelab.base.number"
local text = require "ropelab.report.text"

local drawing = {}

local LEFT, RIGHT, TOP, BOTTOM = 52, 20, 28, 44
local CHARACTER_WIDTH, INSET, MOST_MARKERS, LOG_FROM = 7, 12, 32, 30

-- Mid-tones, which stand out on white and on black. The shapes serve those who confuse them.
local COLOURS =
  { "#2f7fd9", "#e07410", "#1a9e6e", "#d1528f", "#8f6fe0", "#a88f00", "#1ba3b8", "#d94a3d" }
local SHAPES = {
  "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0",
  "m-3.5 -3.5h7v7h-7z",
  "m0 -5l5 5l-5 5l-5 -5z",
  "m0 -5l4.5 8h-9z",
}

drawing.LIMIT_STYLE = 'fill="none" stroke="currentColor" stroke-width="1.5" stroke-dasharray="5 4"'

---@param x number
---@param y number
---@param words string
---@param attributes? string
---@return string
function drawing.label(x, y, words, attributes)
  return ('<text x="%.1f" y="%.1f" %s>%s</text>'):format(x, y, attributes or "", text.markup(words))
end

---@param series integer
---@param x number
---@param y number
---@param tip string shown on hovering
---@return string
function drawing.marker(series, x, y, tip)
  local template = '<path d="M%.1f %.1f%s" fill="%s"><title>%s</title></path>'
  return template:format(
    x,
    y,
    SHAPES[(series - 1) % #SHAPES + 1],
    COLOURS[series],
    text.markup(tip)
  )
end

---The same for all of a chart's panels: from zero, or logarithmic for times that are far apart.
---@param chart ropelab.Chart
---@return fun(value: number): number share from 0 at the bottom to 1 at the top
---@return number[] ticks
local function vertical_scale(chart)
  local least, most = charts.range(chart)
  local warp, low, high, ticks = math.abs, 0, 0, {}
  if chart.is_time and most > LOG_FROM * least then
    warp, low, high = math.log10, math.floor(math.log10(least)), math.ceil(math.log10(most))
    for power = low, high, math.ceil((high - low) / 8) do
      ticks[#ticks + 1] = 10 ^ power
    end
  else
    local unit = 10 ^ math.floor(math.log10(most / 5))
    local step = unit
      * (most <= 5 * unit and 1 or most <= 10 * unit and 2 or most <= 25 * unit and 5 or 10)
    for i = 0, math.ceil(most / step) do
      high = i * step
      ticks[i + 1] = high
    end
  end
  return function(value)
    return (warp(value) - low) / (high - low)
  end, ticks
end

---@param panel ropelab.Panel
---@param left number
---@param right number
---@return number[] # each mark's x; logarithmic where that spreads the marks more evenly
local function horizontal_places(panel, left, right)
  local marks, places = panel.marks, {}
  local first, last = marks[1].at, marks[#marks].at
  local spread = panel.numeric and first < last
  local middle = marks[math.ceil(#marks / 2)].at
  local is_log = spread and first > 0 and #marks > 2 and middle < (first + last) / 2 * 0.85
  local warp = is_log and math.log or tonumber
  for i, mark in ipairs(marks) do
    local share = spread and (warp(mark.at) - warp(first)) / (warp(last) - warp(first))
      or (i - 0.5) / #marks
    places[i] = left + share * (right - left)
  end
  return places
end

---Labels as many marks as fit. A name with spaces takes a line for each word.
---@param out string[]
---@param panel ropelab.Panel
---@param places number[]
---@param y number
---@return integer # the most lines that a label took
local function add_mark_labels(out, panel, places, y)
  local free_from, lines = -math.huge, 1
  local room = not panel.numeric and places[2] and (places[2] - places[1]) / CHARACTER_WIDTH or 24
  for i, mark in ipairs(panel.marks) do
    local words = {}
    for word in mark.label:gmatch "%S+" do
      words[#words + 1] = #words < 4 and text.shorten(word, math.max(8, math.floor(room))) or nil
    end
    local half = text.widest(words) * CHARACTER_WIDTH / 2
    if places[i] - half >= free_from then
      for line, word in ipairs(words) do
        out[#out + 1] = drawing.label(places[i], y + 13 * (line - 1), word, 'text-anchor="middle"')
      end
      free_from, lines = places[i] + half + (panel.numeric and 6 or -1), math.max(lines, #words)
    end
  end
  return lines
end

---@class ropelab.Frame
---@field places number[] each mark's x
---@field y fun(value: number): number
---@field floor number the y of the axis
---@field slot number the width that one mark may fill
---@field joined boolean lines join the marks; otherwise each is a group of bars

---@param chart ropelab.Chart
---@param mark ropelab.Mark
---@param impl string
---@return string
local function tip_of(chart, mark, impl)
  local value = number.significant(mark.values[impl])
  return ("%s at %s: %s %s"):format(impl, mark.label, value, chart.unit)
end

---@param out string[]
---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@param frame ropelab.Frame
---@param series integer
local function add_line(out, chart, panel, frame, series)
  local impl, path, markers, pen = chart.impls[series], {}, {}, "M"
  for i, mark in ipairs(panel.marks) do
    local value, following = mark.values[impl], panel.marks[i + 1]
    if value then
      local x, y = frame.places[i], frame.y(value)
      path[#path + 1] = ("%s%.1f %.1f"):format(pen, x, y)
      local alone = pen == "M" and not (following and following.values[impl])
      if #panel.marks <= MOST_MARKERS or alone then
        markers[#markers + 1] = drawing.marker(series, x, y, tip_of(chart, mark, impl))
      end
    end
    pen = value and "L" or "M" -- a point with no time leaves a gap
  end
  local template = '<path d="%s" fill="none" stroke="%s" stroke-width="2"/>'
  out[#out + 1] = template:format(table.concat(path), COLOURS[series]) .. table.concat(markers)
end

---@param out string[]
---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@param frame ropelab.Frame
---@param series integer
local function add_bars(out, chart, panel, frame, series)
  local impl, width = chart.impls[series], frame.slot / #chart.impls
  local template =
    '<path d="M%.1f %dV%.1f" stroke="%s" stroke-width="%.2f"><title>%s</title></path>'
  for i, mark in ipairs(panel.marks) do
    if mark.values[impl] then
      local x = frame.places[i] - frame.slot / 2 + (series - 0.5) * width
      local y = math.min(frame.y(mark.values[impl]), frame.floor - 1)
      local tip = text.markup(tip_of(chart, mark, impl), 120)
      out[#out + 1] = template:format(x, frame.floor, y, COLOURS[series], 0.85 * width, tip)
    end
  end
end

---@param panel ropelab.Panel
---@param frame ropelab.Frame
---@return string? # nil if no mark has a limit
local function limit_line(panel, frame)
  local path, reach = {}, frame.joined and INSET / 2 or frame.slot / 2
  for i, mark in ipairs(panel.marks) do
    if mark.limit then
      local x, y = frame.places[i], frame.y(mark.limit)
      local follows = frame.joined and i > 1 and panel.marks[i - 1].limit
      local leads = frame.joined and i < #panel.marks and panel.marks[i + 1].limit
      path[#path + 1] = (follows or leads) and ("%s%.1f %.1f"):format(follows and "L" or "M", x, y)
        or ("M%.1f %.1fh%.1f"):format(x - reach, y, 2 * reach)
    end
  end
  local template = '<path d="%s" %s><title>copy limit</title></path>'
  return path[1] and template:format(table.concat(path), drawing.LIMIT_STYLE)
end

---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@param width number
---@param height number with labels of one line
---@return string elements
---@return number height with the labels that it has
function drawing.panel(chart, panel, width, height)
  local right, floor = width - RIGHT, height - BOTTOM
  local share, ticks = vertical_scale(chart)
  ---@type ropelab.Frame
  local frame = {
    places = horizontal_places(panel, LEFT + INSET, right - INSET),
    y = function(value)
      return floor - share(value) * (floor - TOP)
    end,
    floor = floor,
    slot = math.min(30 * #chart.impls, 0.75 * (right - LEFT - 2 * INSET) / #panel.marks),
    joined = panel.numeric and #panel.marks > 1,
  }
  -- The values tell the panels apart, so a long title loses its names first.
  local room = math.floor((right - LEFT) / CHARACTER_WIDTH)
  local title = text.length(panel.title) > room and panel.title:gsub("[%w_]+=", "") or panel.title
  title = text.shorten(title, room)
  local out = {
    drawing.label(LEFT - 6, 14, chart.unit, 'text-anchor="end"'),
    drawing.label((LEFT + right) / 2, 14, title, 'text-anchor="middle" font-weight="600"'),
  }
  for _, tick in ipairs(ticks) do
    local y, rule = frame.y(tick), '<path d="M%d %.1fH%d" stroke="currentColor" opacity="0.2"/>'
    out[#out + 1] = rule:format(LEFT, y, right)
    out[#out + 1] = drawing.label(LEFT - 6, y + 4, ("%g"):format(tick), 'text-anchor="end"')
  end
  local extra = 13 * (add_mark_labels(out, panel, frame.places, floor + 16) - 1)
  out[#out + 1] =
    drawing.label((LEFT + right) / 2, floor + 33 + extra, chart.axis, 'text-anchor="middle"')
  local add_series = frame.joined and add_line or add_bars
  for series = 1, #chart.impls do
    add_series(out, chart, panel, frame, series)
  end
  out[#out + 1] = limit_line(panel, frame)
  return table.concat(out), height + extra
end

return drawing
