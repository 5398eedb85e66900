-- A RoPE written with tensor operations, for the specs of rl.register_rope and rl.conform.
local helpers = {}

-- The views of a tensor's first and second channels of each pair.
local function halves(rope, x)
  local shape, strides = x.shape, x.strides
  local last, count = #shape, rope.rotary_dim / 2
  local slice = x:narrow(last, rope.rotary_offset + 1, rope.rotary_dim)
  if rope.pairing == "half" then
    return slice:narrow(last, 1, count), slice:narrow(last, count + 1, count)
  end
  shape[last], strides[last] = count, 2 * strides[last]
  return slice:as_strided(shape, strides), slice:narrow(last, 2, 1):as_strided(shape, strides)
end

function helpers.prepare(problem)
  local shape = {}
  for axis in problem.rope.layout:gmatch "." do
    shape[#shape + 1] = axis == "d" and -1 or axis:find "[st]" and problem.seq or 1
  end
  local cos, sin = problem.rope:tables(problem.seq, { device = problem.device })
  return { cos = cos:view(shape), sin = sin:view(shape) }
end

function helpers.forward(x, y, problem, state)
  local u, v = halves(problem.rope, x:to { dtype = "f32" })
  local y_u, y_v = halves(problem.rope, y:copy(x))
  y_u:copy(u * state.cos - v * state.sin)
  y_v:copy(v * state.cos + u * state.sin)
end

function helpers.backward(dy, dx, problem, state)
  helpers.forward(dy, dx, problem, { cos = state.cos, sin = -state.sin })
end

-- Hands a problem, with some options changed, to the built-in kernel.
function helpers.delegate(direction, x, y, problem, changes)
  local options = {
    positions = problem.positions,
    grid = problem.grid,
    offset = problem.offset,
    cu_seqlens = problem.cu_seqlens,
    cp = problem.cp,
    inplace = problem.inplace,
    out = not problem.inplace and y or nil,
  }
  for key, value in pairs(changes or {}) do
    options[key] = value or nil
  end
  problem.rope[direction](problem.rope, x, options)
end

function helpers.anything()
  return true
end

return helpers
