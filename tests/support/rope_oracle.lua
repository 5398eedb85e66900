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

local function grid_position(grid, axis, j)
  local token, index = j - 1 - (grid.prefix or 0), {}
  for dim = #grid.shape, 1, -1 do
    index[dim], token = token % grid.shape[dim], math.floor(token / grid.shape[dim])
  end
  local steps = index[grid.axes and grid.axes[axis] or axis]
  return token == 0
      and (grid.start and grid.start[axis] or 0) + (grid.step and grid.step[axis] or 1) * steps
    or nil
end

local function position_on(axis, token, options, call)
  local ids = call.positions
  if call.grid then
    return grid_position(call.grid, axis, token.j)
  elseif not ids then
    return counted_position(call, token.b, token.j, token.length)
  elseif (options.sections or depth(options.inv_freq) > 1) and depth(ids) > 1 then
    ids = ids[axis]
  end
  return depth(ids) == 1 and ids[token.j] or (ids[token.b] or ids[1])[token.j]
end

-- A pair's axis, from 1, and the first pair and the size of its section. Pairs count from 0.
local function section_of(options, pair)
  local sections, first = options.sections or { (options.rotary_dim or options.head_dim) / 2 }, 0
  if options.section_order == "interleaved" then
    local h, w = sections[2], sections[3]
    return pair % 3 == 1 and pair < 3 * h and 2 or pair % 3 == 2 and pair < 3 * w and 3 or 1
  end
  for axis, size in ipairs(sections) do
    if pair < first + size then
      return axis, first, size
    end
    first = first + size
  end
end

local function angle_of(options, call, token, pair)
  local axis, first, size = section_of(options, pair)
  local given, base, frequencies = options.inv_freq, options.base or 10000, {}
  if depth(given) > 1 then
    for a, row in ipairs(given) do
      frequencies[a] = (depth(row) == 1 and row or row[token.h] or row[1])[pair + 1]
    end
  elseif options.section_freqs == "restart" then
    frequencies[axis] = base ^ (-(pair - first) / size)
  else
    local width = options.rotary_dim or options.head_dim
    frequencies[axis] = given and given[pair + 1] or base ^ (-2 * pair / width)
  end
  local angle, round = 0, options.angles == "f32" and to_f32 or tonumber
  for a = 1, 4 do
    if frequencies[a] then
      angle =
        round(angle + round(round(position_on(a, token, options, call)) * round(frequencies[a])))
    end
  end
  return angle
end

local function innermost(row)
  return depth(row) == 1 and row or innermost(row[1])
end

-- The cosine and sine for one channel of the slice.
local function turn(options, call, token, position, pair, channel)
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
  local angle = options.freqs and innermost(options.freqs[position + 1])[channel]
    or angle_of(options, call, token, pair)
  return math.cos(angle), math.sin(angle)
end

local function rotate_row(row, token, options, call)
  local width, skipped = options.rotary_dim or options.head_dim, options.rotary_offset or 0
  for pair = 0, width / 2 - 1 do
    local u, v = pair + 1, pair + 1 + width / 2
    local axis, first, size = section_of(options, pair)
    if options.pairing == "interleaved" then
      u, v = 2 * pair + 1, 2 * pair + 2
    elseif options.pairing == "section_half" then
      u, v = first + pair + 1, first + pair + 1 + size
    end
    local position = position_on(axis, token, options, call)
    if position then
      local c_u, s_u = turn(options, call, token, position, pair, u)
      local c_v, s_v = turn(options, call, token, position, pair, v)
      local amplitude, xpos = options.amplitude or 1, options.xpos
      if xpos then
        local e = (position - (xpos.center or 0)) / (xpos.scale_base or 512)
        amplitude = amplitude * ((2 * pair + 0.4 * width) / (1.4 * width)) ^ e
      end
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
        local token = {
          b = index[batch_dim],
          j = index[seq_dim],
          length = length,
          h = index[packed and 3 or layout:find "h"],
        }
        rotate_row(row, token, options, call)
      end
    end
  end
  return rl.tensor(values, { dtype = "f64", device = "cpu" })
end
