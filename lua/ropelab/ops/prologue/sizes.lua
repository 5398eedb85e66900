-- What the rotation adds to a prologue's error bound.
local create = require "ropelab.tensor.create"
local elementwise = require "ropelab.tensor.elementwise"
local rope_reference = require "ropelab.ops.rope.reference"
local ropes = require "ropelab.ops.rope.plan"

local sizes = {}

local where = elementwise.where

---@param rows ropelab.Rows
---@param value fun(pair?: integer, is_second: boolean, partner: integer): number pairs count from 1
---@param dtype? string
---@return ropelab.Tensor # with a value for each channel of a head
local function by_channel(rows, value, dtype)
  local rope, values = assert(rows.rope), {}
  for channel = 1, rows.width do
    values[channel] = value(nil, false, channel - 1)
  end
  local firsts, seconds = ropes.channels(rope)
  for pair, first in ipairs(firsts) do
    local u, v = rope.rotary_offset + first, rope.rotary_offset + seconds[pair]
    values[u + 1], values[v + 1] = value(pair, false, v), value(pair, true, u)
  end
  return create.tensor(values, { dtype = dtype or "f64", device = rows.x.device })
end

---The gain is measured on unit pairs, so that tables and xPos need no rule of their own.
---@param rows ropelab.Rows
---@return fun(values: ropelab.Tensor): ropelab.Tensor # bounds each channel after the rotation
function sizes.rotated(rows)
  local rope, shape = rows.rope, rows.x.shape
  if not rope then
    return rows.x.abs
  end
  shape[rows.head_dim] = ropes.has_head_angles(rope) and rows.heads or 1
  local partners = by_channel(rows, function(_, _, partner)
    return partner
  end, "i64")
  ---@param side boolean
  ---@return ropelab.Tensor
  local function squared_response(side)
    -- A channel that passes through is its own partner, and so is counted twice below.
    local probe = by_channel(rows, function(pair, is_second)
      return not pair and 0.5 or is_second == side and 1 or 0
    end)
    return rope:reference(probe:expand(shape), rows.call.places) ^ 2
  end
  local squares = squared_response(false) + squared_response(true)
  local gain = elementwise.maximum(squares, squares:index_select(-1, partners)):sqrt()
  return function(values)
    local squared = values * values
    return (squared + squared:index_select(-1, partners)):sqrt() * gain
  end
end

---@param rows ropelab.Rows
---@return ropelab.Tensor # for each token, at least the size of each term of its coordinates
local function reach_of(rows)
  local places = rows.call.places
  local found = rope_reference.positions("prologue:check", assert(rows.rope), rows.x, places)
  found = found:to({ dtype = "f64" }):abs()
  found = where(found:lt(2 ^ 63), found, 0):max(1) -- the rest mark tokens that have no position
  local start = 0
  for _, value in ipairs(places.grid and places.grid.start or {}) do
    start = math.max(start, math.abs(value))
  end
  local batch, seq = unpack(found.shape)
  local size, shape = { b = batch, s = seq, t = seq }, {}
  for letter in rows.layout:gmatch "." do
    shape[#shape + 1] = size[letter] or 1
  end
  found = rows.layout == "sbhd" and found:transpose(1, 2) or found
  return (found + 2 * start):reshape(shape):to { device = rows.x.device }
end

---@param rows ropelab.Rows
---@return ropelab.Tensor # for each channel, what one position adds to an f32 angle's error
local function error_of_one_position(rows)
  local rope = assert(rows.rope)
  local rates = rope:inv_freq({ device = rows.x.device }):abs()
  rates = where(rates:gt(0), (rates:log():abs() * 4 + 12) * rates, 0)
  rates = ropes.has_matrix(rope) and rates:sum(1) or rates
  local pair_of = by_channel(rows, function(pair)
    return (pair or 1) - 1
  end, "i64")
  local turns = by_channel(rows, function(pair)
    return pair and 1 or 0
  end)
  return rows:spread(rates:index_select(-1, pair_of) * turns, rows.width)
end

---The error of the angles and of xPos's gain, in units of 2^-24.
---@param rows ropelab.Rows
---@param has_f32_angles boolean
---@return ropelab.Tensor|number # which broadcasts against the rows
function sizes.angle_error(rows, has_f32_angles)
  local rope = rows.rope
  if not rope then
    return 0
  end
  local tables, xpos = ropes.tables(rope), rope.xpos
  local reach = (xpos or has_f32_angles and not tables) and reach_of(rows)
  local total = xpos and (reach + math.abs(xpos.center)) * (8 / math.abs(xpos.scale_base)) or 0
  if has_f32_angles and not tables then
    return error_of_one_position(rows) * reach + total
  end
  return has_f32_angles and tables and tables.freqs and total + 12 * tables.freqs:abs():max()
    or total
end

return sizes
