-- The SVG elements that charts are made of. Text and rules take the page's `currentColor`.
local number = require "ropelab.base.number"
local text = require "ropelab.report.text"

local drawing = {}

-- Mid-tones, which stand out on white and on black. The shapes serve those who confuse them.
local COLOURS =
  { "#2f7fd9", "#e07410", "#1a9e6e", "#d1528f", "#8f6fe0", "#a88f00", "#1ba3b8", "#7d8590" }
local SHAPES = {
  "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0",
  "m-3.5 -3.5h7v7h-7z",
  "m0 -5l5 5l-5 5l-5 -5z",
  "m0 -5l4.5 8h-9z",
}

drawing.LIMIT_STYLE = 'fill="none" stroke="currentColor" stroke-width="1.5" stroke-dasharray="5 4"'
drawing.CHARACTER_WIDTH = 7

-- No series is red, so that red means a failure.
local BAD = "#e5383b"
drawing.BAD_STYLE = ('fill="%s" font-weight="600"'):format(BAD)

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

---@param x number
---@param y number
---@param tip string
---@return string # the mark of a failed row
function drawing.cross(x, y, tip)
  local template = '<path class="failed" d="M%.1f %.1fm-4 -4l8 8m0 -8l-8 8" stroke="%s" '
    .. 'stroke-width="2.5"><title>%s</title></path>'
  return template:format(x, y, BAD, text.markup(tip))
end

---@param series integer
---@param path string along its middle
---@param thickness number
---@param tip string
---@return string
function drawing.bar(series, path, thickness, tip)
  local template = '<path d="%s" stroke="%s" stroke-width="%.2f"><title>%s</title></path>'
  return template:format(path, COLOURS[series], thickness, text.markup(tip, 120))
end

---@param path string
---@return string
function drawing.limit(path)
  return ('<path d="%s" %s><title>copy limit</title></path>'):format(path, drawing.LIMIT_STYLE)
end

---@param row ropelab.Row
---@param impl string
---@return string
function drawing.verdict(row, impl)
  return row.status:upper() .. (impl == "" and "" or " " .. text.shorten(impl, 40))
end

---@param chart ropelab.Chart
---@param mark ropelab.Mark
---@param impl string it has a value or a failure there
---@return string
function drawing.tip(chart, mark, impl)
  if mark.failures[impl] then
    return ("%s at %s"):format(drawing.verdict(mark.failures[impl], impl), mark.label)
  end
  local name = impl == "" and mark.label or impl .. " at " .. mark.label
  return ("%s: %s %s"):format(name, number.significant(mark.values[impl]), chart.unit)
end

---@param series integer
---@param path string
---@return string
function drawing.line(series, path)
  return ('<path d="%s" fill="none" stroke="%s" stroke-width="2"/>'):format(path, COLOURS[series])
end

return drawing
