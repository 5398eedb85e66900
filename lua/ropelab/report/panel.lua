-- A panel of lines or upright bars, as SVG elements.
local charts = require "ropelab.report.charts"
local drawing = require "ropelab.report.drawing"
local text = require "ropelab.report.text"

local upright = {}

local LEFT, RIGHT, TOP, BOTTOM = 52, 20, 28, 44
local CHARACTER_WIDTH = drawing.CHARACTER_WIDTH
local INSET, MOST_MARKERS, LOG_FROM, MOST_WORDS, LEAST_NAME = 12, 32, 30, 4, 6

---@param panel ropelab.Panel
---@param width number
---@return boolean # evenly spaced marks have room for their whole labels
function upright.labels_fit(panel, width)
  local room = (width - LEFT - RIGHT - 2 * INSET) / #panel.marks / CHARACTER_WIDTH
  for _, mark in ipairs(panel.marks) do
    local count = 0
    for word in mark.label:gmatch "%S+" do
      count = count + 1
      if count > MOST_WORDS or text.length(word) > math.min(room, 24) then
        return false
      end
    end
  end
  return true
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
      words[#words + 1] = #words < MOST_WORDS and text.shorten(word, math.max(8, math.floor(room)))
        or nil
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
        markers[#markers + 1] = drawing.marker(series, x, y, drawing.tip(chart, mark, impl))
      end
    end
    pen = value and "L" or "M" -- a point with no time leaves a gap
  end
  out[#out + 1] = drawing.line(series, table.concat(path)) .. table.concat(markers)
end

---@param out string[]
---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@param frame ropelab.Frame
---@param series integer
local function add_bars(out, chart, panel, frame, series)
  local impl, width = chart.impls[series], frame.slot / #chart.impls
  for i, mark in ipairs(panel.marks) do
    local x = frame.places[i] - frame.slot / 2 + (series - 0.5) * width
    if mark.values[impl] then
      local y = math.min(frame.y(mark.values[impl]), frame.floor - 1)
      local path = ("M%.1f %dV%.1f"):format(x, frame.floor, y)
      out[#out + 1] = drawing.bar(series, path, 0.85 * width, drawing.tip(chart, mark, impl))
    elseif mark.failures[impl] then
      out[#out + 1] = drawing.cross(x, frame.floor - 7, drawing.tip(chart, mark, impl))
    end
  end
end

---A failed row has no height, so its cross stands on the axis, under its name if there is room.
---@param out string[]
---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@param frame ropelab.Frame
local function add_crosses(out, chart, panel, frame)
  local gap = (frame.places[#panel.marks] - frame.places[1]) / (#panel.marks - 1)
  local room = math.floor(math.min(gap, 2 * (RIGHT + INSET)) / CHARACTER_WIDTH)
  local style = 'text-anchor="middle" font-size="10" ' .. drawing.BAD_STYLE
  for i, mark in ipairs(panel.marks) do
    local x, y = frame.places[i], frame.floor - 7
    for _, impl in ipairs(chart.impls) do
      if mark.failures[impl] then
        out[#out + 1] = drawing.cross(x, y, drawing.tip(chart, mark, impl))
        if room >= LEAST_NAME and #chart.impls > 1 then
          out[#out + 1] = drawing.label(x, y - 8, text.shorten(impl, room), style)
          y = y - 11
        end
        y = y - 11
      end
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
  return path[1] and drawing.limit(table.concat(path))
end

---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@param width number
---@param height number with labels of one line
---@return string elements
---@return number height with the labels that it has
function upright.panel(chart, panel, width, height)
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
  out[#out + 1] = drawing.label(
    (LEFT + right) / 2,
    floor + 33 + extra,
    text.shorten(chart.axis, room),
    'text-anchor="middle"'
  )
  local add_series = frame.joined and add_line or add_bars
  for series = 1, #chart.impls do
    add_series(out, chart, panel, frame, series)
  end
  if frame.joined then
    add_crosses(out, chart, panel, frame)
  end
  out[#out + 1] = limit_line(panel, frame)
  return table.concat(out), height + extra
end

return upright
