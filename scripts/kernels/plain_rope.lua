-- What the example RoPE kernels have in common: the calls that they take, and how they see them.
local rl = require "ropelab"

local plain = {}

---@param problem ropelab.Problem
---@return boolean
---@return string
function plain.supports(problem)
  local rope = problem.rope
  return problem.plain and problem.device ~= "cpu" and rope.rotary_offset == 0 and rope.base ~= nil,
    "it takes plain calls on a GPU, with angles from a base and the slice at the start of the head"
end

---As `supports`, for kernels that move several channels at once.
---@param problem ropelab.Problem
---@param multiple integer of which the pairs, and the channels that pass, must be
---@return boolean
---@return string
function plain.supports_vectors(problem, multiple)
  local rope = problem.rope
  local supported, reason = plain.supports(problem)
  if not supported then
    return false, reason
  end
  return rope.pairing == "half"
    and problem.alignment == 16
    and rope.rotary_dim % (2 * multiple) == 0
    and rope.head_dim % (2 * multiple) == 0,
    ("it needs half pairing, aligned tensors, and widths that divide by %d"):format(2 * multiple)
end

---The tensor as [tokens, heads, head_dim], and its tables.
---@param problem ropelab.Problem
---@return table
function plain.describe(problem)
  local rope = problem.rope
  local heads_outside = rope.layout == "bhsd" -- then each head counts as a sequence of its own
  local cos, sin = rope:tables(problem.seq, { device = problem.device })
  return {
    tokens = problem.batch * problem.seq * (heads_outside and problem.heads or 1),
    heads = heads_outside and 1 or problem.heads,
    tokens_per_position = rope.layout == "sbhd" and problem.batch or 1,
    cos = cos,
    sin = sin,
  }
end

---Registers a kernel whose backward is its forward with negated sines.
---@param name string
---@param supports fun(problem: ropelab.Problem): boolean, string
---@param prepare fun(problem: ropelab.Problem): function gives launch(x, y, direction)
function plain.register(name, supports, prepare)
  rl.register_rope(name, {
    arithmetic = "exact",
    supports = supports,
    prepare = prepare,
    forward = function(x, y, _, launch)
      launch(x, y, 1)
    end,
    backward = function(dy, dx, _, launch)
      launch(dy, dx, -1)
    end,
  })
end

-- Where the example files are.
plain.folder = debug.getinfo(1, "S").source:match "^@(.*)/" or "."

return plain
