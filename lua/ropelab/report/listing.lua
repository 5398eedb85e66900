-- A panel of horizontal bars as SVG elements, for marks with long names.
local drawing = require "ropelab.report.drawing"
local number = require "ropelab.base.number"
local text = require "ropelab.report.text"
local upright = require "ropelab.report.panel"

local listing = {}

local TOP, BAR, GAP, FIGURE_WIDTH, MOST_LABEL = 24, 13, 5, 72, 56
local CHARACTER_WIDTH = drawing.CHARACTER_WIDTH

---@param chart ropelab.Chart
---@return integer # the characters of its longest label
local function longest_label(chart)
  local longest = 0
  for _, panel in ipairs(chart.panels) do
    for _, mark in ipairs(panel.marks) do
      longest = math.max(longest, text.length(mark.label))
    end
  end
  return longest
end

---@param chart ropelab.Chart
---@param width number of an upright panel
---@return boolean
function listing.suits(chart, width)
  for _, panel in ipairs(chart.panels) do
    if not panel.numeric and not upright.labels_fit(panel, width) then
      return true
    end
  end
  return chart.ranked == true
end

---Each bar has its figure, so every panel may take its own scale.
---@param chart ropelab.Chart
---@param panel ropelab.Panel
---@param width number
---@return string elements
---@return number height
function listing.panel(chart, panel, width)
  local left, most = 12 + CHARACTER_WIDTH * math.min(longest_label(chart), MOST_LABEL), 0
  for _, mark in ipairs(panel.marks) do
    for _, value in pairs(mark.values) do
      most = math.max(most, value, mark.limit or 0)
    end
  end
  local scale, y = (width - left - FIGURE_WIDTH) / most, panel.title == "" and GAP or TOP
  local title = text.shorten(panel.title, math.floor(width / CHARACTER_WIDTH))
  local out = { drawing.label(0, 14, title, 'font-weight="600"') }
  for _, mark in ipairs(panel.marks) do
    local top, label = y, text.shorten(mark.label, MOST_LABEL)
    out[#out + 1] = drawing.label(left - 8, y + 11, label, 'text-anchor="end"')
    for series, impl in ipairs(chart.impls) do
      local value, failure = mark.values[impl], mark.failures[impl]
      if value then
        local length = math.max(1, value * scale)
        local path = ("M%d %.1fh%.1f"):format(left, y + BAR / 2, length)
        out[#out + 1] = drawing.bar(series, path, BAR - 2, drawing.tip(chart, mark, impl))
          .. drawing.label(width - 16, y + 11, number.significant(value), 'text-anchor="end"')
      elseif failure then
        out[#out + 1] = drawing.cross(left + 5, y + BAR / 2, drawing.tip(chart, mark, impl))
          .. drawing.label(left + 16, y + 11, drawing.verdict(failure, impl), drawing.BAD_STYLE)
      end
      y = y + ((value or failure) and BAR or 0)
    end
    y = math.max(y, top + BAR)
    if mark.limit then
      out[#out + 1] = drawing.limit(("M%.1f %dV%d"):format(left + mark.limit * scale, top, y + 1))
    end
    y = y + GAP
  end
  return table.concat(out), y + 2 * GAP
end

return listing
