-- A sweep's rows under their measured ceilings, as SVG elements on logarithmic axes.
local drawing = require "ropelab.report.drawing"
local number = require "ropelab.base.number"
local tables = require "ropelab.report.tables"
local thin = require "ropelab.report.thin"
local validate = require "ropelab.base.validate"

local roofline = { WIDTH = 728, HEIGHT = 320 }

local LEFT, RIGHT, TOP, FLOOR = 60, roofline.WIDTH - 20, 28, roofline.HEIGHT - 44
local MOST_SERIES, MOST_ROWS = 8, 400
local FIELDS = { "intensity", "tflops", "peak_gbps", "peak_tflops" }

---@class ropelab.RooflineChart
---@field title string
---@field note string
---@field impls string[]
---@field rows ropelab.Row[]

---@param row ropelab.Row
---@return boolean # it has a place on logarithmic axes
local function is_placed(row)
  for _, name in ipairs(FIELDS) do
    if not (row[name] and row[name] > 1e-30 and row[name] < 1e30) then
      return false
    end
  end
  return row.status == "ok" and row.impl ~= nil
end

---@param results ropelab.Results
---@return ropelab.RooflineChart? # nil if no row has a place
function roofline.build(results)
  local impls, rows, count = {}, {}, 0
  for _, row in ipairs(results.rows) do
    if is_placed(row) then
      count = count + 1
      if not validate.set(impls)[row.impl] and #impls < MOST_SERIES then
        impls[#impls + 1] = row.impl
      end
      rows[#rows + 1] = validate.set(impls)[row.impl] and row or nil
    end
  end
  rows = thin.keep(rows, MOST_ROWS, thin.spaced, {})
  local note = "TFLOP/s against flops over bytes. The dashed lines are the measured ceilings."
    .. (#rows < count and (" %d of %d rows are drawn."):format(#rows, count) or "")
  return rows[1]
    and { title = results.name .. ": roofline", note = note, impls = impls, rows = rows }
end

---@param values number[]
---@param from number where the lowest power of ten goes
---@param to number and the highest
---@return fun(value: number): number place
---@return number[] ticks
local function log_scale(values, from, to)
  local low = math.ceil(math.log10(math.min(unpack(values)))) - 1
  local high, ticks = math.floor(math.log10(math.max(unpack(values)))) + 1, {}
  for power = low, high, math.ceil((high - low) / 8) do
    ticks[#ticks + 1] = 10 ^ power
  end
  return function(value)
    return from + (to - from) * (math.log10(value) - low) / (high - low)
  end,
    ticks
end

---@param row ropelab.Row
---@return number # the intensity at which its two ceilings meet
local function ridge_of(row)
  return 1e3 * row.peak_tflops / row.peak_gbps
end

---@param chart ropelab.RooflineChart
---@return string
function roofline.panel(chart)
  local intensities, rates, roofs, out = {}, {}, {}, {}
  for i, row in ipairs(chart.rows) do
    intensities[2 * i - 1], intensities[2 * i] = row.intensity, ridge_of(row)
    local name = "%s GB/s, %s TFLOP/s"
    roofs[name:format(number.significant(row.peak_gbps), number.significant(row.peak_tflops))] = row
  end
  local x, across = log_scale(intensities, LEFT, RIGHT)
  for _, row in ipairs(chart.rows) do
    local start = across[1] * row.peak_gbps / 1e3
    table.move({ row.tflops, row.peak_tflops, start }, 1, 3, #rates + 1, rates)
  end
  local y, upwards = log_scale(rates, FLOOR, TOP)

  local middle, ending = 'text-anchor="middle"', 'text-anchor="end"'
  local rule = '<path d="M%.1f %.1f%s%d" stroke="currentColor" opacity="0.2"/>'
  for _, tick in ipairs(across) do
    out[#out + 1] = rule:format(x(tick), TOP, "V", FLOOR)
      .. drawing.label(x(tick), FLOOR + 16, ("%g"):format(tick), middle)
  end
  for _, tick in ipairs(upwards) do
    out[#out + 1] = rule:format(LEFT, y(tick), "H", RIGHT)
      .. drawing.label(LEFT - 6, y(tick) + 4, ("%g"):format(tick), ending)
  end
  out[#out + 1] = drawing.label(LEFT - 6, 14, "TFLOP/s", ending)
    .. drawing.label((LEFT + RIGHT) / 2, FLOOR + 33, "FLOP/byte", middle)
  for _, name in ipairs(validate.sorted_keys(roofs)) do
    local row, path = roofs[name], '<path d="M%d %.1fL%.1f %.1fH%d" %s/>'
    local start, top = y(across[1] * row.peak_gbps / 1e3), y(row.peak_tflops)
    out[#out + 1] = path:format(LEFT, start, x(ridge_of(row)), top, RIGHT, drawing.LIMIT_STYLE)
      .. drawing.label(RIGHT, top - 5, name, ending)
  end
  for series, impl in ipairs(chart.impls) do
    for _, row in ipairs(chart.rows) do
      if row.impl == impl then
        local tip = ("%s: %s TFLOP/s"):format(tables.row_name(row), number.significant(row.tflops))
        out[#out + 1] = drawing.marker(series, x(row.intensity), y(row.tflops), tip)
      end
    end
  end
  return table.concat(out)
end

return roofline
