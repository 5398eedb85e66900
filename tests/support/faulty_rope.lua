-- A RoPE in plain Lua that shares nothing with ropelab's, and makes mistakes on request.
local ffi = require "ffi"
local rl = require "ropelab"

local BITS = { f32 = 24, f16 = 11, bf16 = 8 }
local single = ffi.new "float[1]"

local function f32(value)
  single[0] = value
  return single[0]
end

local function round(value, dtype, truncate)
  if not dtype or value == 0 then
    return value
  end
  local exponent = math.max(select(2, math.frexp(value)), dtype == "f16" and -13 or -125)
  local step = 2 ^ (exponent - BITS[dtype])
  local steps = math.abs(value) / step
  local whole = math.floor(steps)
  if not truncate and (steps - whole > 0.5 or steps - whole == 0.5 and whole % 2 == 1) then
    whole = whole + 1
  end
  return (value < 0 and -whole or whole) * step
end

local function rotate_row(row, position, how, dtype)
  local width = how.rotary_dim or #row
  local half = width / 2
  position = round(position + (how.offset or 0), how.position_dtype)
  for i = 0, half - 1 do
    local frequency = (how.base or 10000) ^ (-2 * i / width)
    local angle = how.f32_angles and f32(position * f32(frequency))
      or position * round(frequency, how.frequency_dtype)
    local gain, math_dtype = how.amplitude or 1, how.math_dtype
    local c = round(gain * math.cos(angle), math_dtype)
    local s = round(gain * math.sin(angle), math_dtype) * (how.backward and -1 or 1)
    local u = how.pairing == "interleaved" and 2 * i + 1 or i + 1
    local v = how.pairing == "interleaved" and u + 1 or u + half
    local a, b = row[u], row[v]
    row[u] = round(round(c * a, math_dtype) - round(s * b, math_dtype), dtype, how.truncate)
    row[v] = round(round(c * b, math_dtype) + round(s * a, math_dtype), dtype, how.truncate)
  end
end

-- `how` has a plan's options, `offset` and `backward`, and the mistakes named above.
return function(x, how)
  local values, seq_dim, dtype = x:totable(), (how.layout or "bshd"):find "s", x.dtype
  for i, plane in ipairs(values) do
    for j, line in ipairs(plane) do
      for k, row in ipairs(line) do
        rotate_row(row, select(seq_dim, i, j, k) - 1, how, dtype)
      end
    end
  end
  return rl.tensor(values, { dtype = dtype, device = x.device })
end
