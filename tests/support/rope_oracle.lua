-- RoPE straight from its definition, in plain Lua, to hold the f64 reference to.
local ffi = require "ffi"
local rl = require "ropelab"

local function lists(value)
  return rl.is_tensor(value) and value:totable() or value
end

local function depth(value)
  return type(value) == "table" and 1 + depth(value[1]) or 0
end

local function to_f32(value)
  return ffi.new("float[1]", value)[0]
end

-- Sequence b and token j count from 1. Gives nil for a packed row that is in no sequence.
local function counted_position(call, b, j, length)
  local ranks, rank, index = 1, 0, j - 1
  if call.cp then
    ranks, rank = call.cp.size or call.cp[1], call.cp.rank or call.cp[2]
  end
  local cu = call.cu_seqlens
  if cu then
    b = 1
    while cu[b + 1] and cu[b + 1] / ranks <= index do
      b = b + 1
    end
    if not cu[b + 1] then
      return nil
    end
    index, length = index - cu[b] / ranks, (cu[b + 1] - cu[b]) / ranks
  end
  local chunk = length / 2
  if ranks > 1 then
    index = index < chunk and rank * chunk + index or (2 * ranks - 1 - rank) * chunk + index - chunk
  end
  return index + (type(call.offset) == "table" and call.offset[b] or call.offset or 0)
end

local function given_position(ids, axis, b, j)
  if axis and depth(ids) > 1 then
    ids = ids[axis]
  end
  return depth(ids) == 1 and ids[j] or (ids[b] or ids[1])[j]
end

-- 1, 2 or 3 for time, height or width. Pairs count from 0.
local function axis_of(options, pair)
  local t, h, w = unpack(options.sections)
  if options.section_order == "interleaved" then
    return pair % 3 == 1 and pair < 3 * h and 2 or pair % 3 == 2 and pair < 3 * w and 3 or 1
  end
  return pair < t and 1 or pair < t + h and 2 or 3
end

local function innermost(row)
  return depth(row) == 1 and row or innermost(row[1])
end

-- The cosine and sine for one channel of the slice.
local function turn(options, token, position, pair, channel)
  local width = options.rotary_dim or options.head_dim
  local function entry(values)
    local row = depth(values) == 2 and values[position + 1]
      or innermost((values[token.b] or values[1])[token.j])
    return row[#row == width and channel or pair + 1]
  end
  if options.cos then
    return entry(options.cos), entry(options.sin)
  elseif options.cos_sin then
    local row = options.cos_sin[position + 1]
    return row[pair + 1], row[width / 2 + pair + 1]
  end
  local frequency = options.inv_freq and options.inv_freq[pair + 1]
    or (options.base or 10000) ^ (-2 * pair / width)
  local angle = position * frequency
  if options.freqs then
    angle = innermost(options.freqs[position + 1])[channel]
  elseif options.angles == "f32" then
    angle = to_f32(to_f32(position) * to_f32(frequency))
  end
  return math.cos(angle), math.sin(angle)
end

local function rotate_row(row, token, options, call)
  local width, skipped = options.rotary_dim or options.head_dim, options.rotary_offset or 0
  local amplitude = options.amplitude or 1
  for pair = 0, width / 2 - 1 do
    local u, v = pair + 1, pair + 1 + width / 2
    if options.pairing == "interleaved" then
      u, v = 2 * pair + 1, 2 * pair + 2
    end
    local axis = options.sections and axis_of(options, pair)
    local position = call.positions and given_position(call.positions, axis, token.b, token.j)
      or counted_position(call, token.b, token.j, token.length)
    if position then
      local c_u, s_u = turn(options, token, position, pair, u)
      local c_v, s_v = turn(options, token, position, pair, v)
      local x_u, x_v = amplitude * row[skipped + u], amplitude * row[skipped + v]
      row[skipped + u] = call.backward and c_u * x_u + s_v * x_v or c_u * x_u - s_u * x_v
      row[skipped + v] = call.backward and c_v * x_v - s_u * x_u or c_v * x_v + s_v * x_u
    end
  end
end

local function with_lists(options)
  local plain = {}
  for key, value in pairs(options) do
    plain[key] = lists(value)
  end
  return plain
end

-- The answer for `x`, given the options of rl.rope (without a scaling) and of rope:reference.
return function(x, options, call)
  options, call = with_lists(options), with_lists(call)
  local layout, values = options.layout or "bshd", x:totable()
  local packed = layout == "thd"
  local batch_dim, seq_dim = packed and 1 or layout:find "b", packed and 2 or layout:find "s"
  local length = x.shape[packed and 1 or seq_dim]
  for i, plane in ipairs(packed and { values } or values) do
    for j, rows in ipairs(plane) do
      for k, row in ipairs(rows) do
        local index = { i, j, k }
        local token = { b = index[batch_dim], j = index[seq_dim], length = length }
        rotate_row(row, token, options, call)
      end
    end
  end
  return rl.tensor(values, { dtype = "f64", device = "cpu" })
end
