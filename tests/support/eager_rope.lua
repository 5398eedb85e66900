-- A RoPE written as a model writes it, x * cos + turned(x) * sin, in a choice of arithmetic. It
-- takes only its frequencies and amplitude from ropelab.
local rl = require "ropelab"

local eager = {}

-- Tensors in these dtypes, by arithmetic.
eager.DTYPES = {
  exact = { "f32", "bf16", "f16" },
  f32 = { "f32" },
  bf16 = { "bf16" },
  f16 = { "f16" },
  fast_math = { "f32", "bf16" },
}

local function pick(tensor, dim, indices)
  return tensor:index_select(dim, rl.tensor(indices, { dtype = "i64", device = tensor.device }))
end

-- Each pair's two channels, counted from 0.
local function channels(pairing, plan, count)
  local u, v, start = {}, {}, plan.rotary_offset or 0
  for _, size in ipairs(pairing == "section_half" and plan.sections or { count }) do
    for j = 0, size - 1 do
      u[#u + 1] = start + (pairing == "interleaved" and 2 * j or j)
      v[#u] = u[#u] + (pairing == "interleaved" and 1 or size)
    end
    start = start + 2 * size
  end
  return u, v
end

-- Each pair's axis, counted from 0.
local function followed(plan, count)
  local axes = {}
  for axis, size in ipairs(plan.sections or { count }) do
    for _ = 1, size do
      local i = #axes
      local mixed = plan.section_order == "interleaved"
        and (i < 3 * plan.sections[i % 3 + 1] and i % 3 or 0)
      axes[i + 1] = mixed or axis - 1
    end
  end
  return axes
end

local function angles_of(positions, frequencies, arithmetic)
  local f32 = { dtype = "f32" }
  if arithmetic == "exact" then
    return positions:to { dtype = "f64" } * frequencies
  elseif arithmetic ~= "fast_math" then
    return positions:to(f32) * (1 / (1 / frequencies):to(f32))
  end
  -- __powf is exp2 of an f32 product, and __sincosf counts in turns.
  local logs = (frequencies + 1e-30):log():to(f32) * (1 + 2 ^ -21)
  local turns = positions:to(f32) * logs:exp() * (0.5 / math.pi)
  return turns:to { dtype = "f64" } * (2 * math.pi)
end

-- Rotates x [b, s, h, d] by `how.plan`, at `how.positions` [axes, b, s]. Mistakes are `backward`,
-- `unsigned`, `swapped` tables, `bend(frequencies)`, and the pairings `stored` and `tabled`.
function eager.rotate(x, how, arithmetic)
  local plan, rope = how.plan, rl.rope(how.plan)
  local spectrum, pairing = rope:inv_freq({ device = "cpu" }):totable(), rope.pairing
  if how.bend then
    how.bend(spectrum)
  end
  local u, v = channels(pairing, plan, #spectrum)
  local stored_u, stored_v = channels(how.stored or pairing, plan, #spectrum)
  local tabled_u, tabled_v = channels(how.tabled or pairing, plan, #spectrum)
  local column, partner, source, sign = {}, {}, {}, {}
  for d = 1, plan.head_dim do
    column[d], partner[d], source[d], sign[d] = 0, d - 1, d - 1, 0
  end
  for i = 1, #u do
    column[tabled_u[i] + 1], column[tabled_v[i] + 1] = i - 1, i - 1
    partner[u[i] + 1], partner[v[i] + 1] = v[i], u[i]
    source[stored_u[i] + 1], source[stored_v[i] + 1] = u[i], v[i]
    sign[u[i] + 1], sign[v[i] + 1] = how.backward and 1 or -1, how.backward and -1 or 1
  end
  local positions = pick(how.positions:permute { 2, 3, 1 }, 3, followed(plan, #u))
  local frequencies = rl.tensor(spectrum, { dtype = "f64", device = x.device })
  local angles = angles_of(positions, frequencies, arithmetic)
  local work = { dtype = eager.DTYPES[arithmetic][2] and "f64" or x.dtype, device = x.device }
  local function tabled(values)
    return pick((values * rope.amplitude):to(work), 3, column):unsqueeze(3)
  end
  local wide, signs = x:to(work), rl.tensor(sign, work)
  local tables = { tabled(angles:cos()), tabled(angles:sin()) }
  local turned = pick(wide, 4, partner) * (how.unsigned and signs:abs() or signs)
  local y = wide * tables[how.swapped and 2 or 1] + turned * tables[how.swapped and 1 or 2]
  return pick(rl.where(signs:ne(0), y, wide), 4, source):to { dtype = x.dtype }
end

return eager
