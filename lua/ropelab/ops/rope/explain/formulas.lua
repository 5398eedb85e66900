-- Slips in the two lines of a rotation. Most give no rotation at all, so no angle can find them.
local case = require "ropelab.ops.rope.explain.case"
local create = require "ropelab.tensor.create"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"

local F64 = { dtype = "f64" }

---@alias ropelab.Formula fun(u: any, v: any, cos: any, sin: any): ropelab.Tensor, ropelab.Tensor

---The output, with the slip's answer taken away and the right one put in its place.
---@param subject ropelab.ExplainCase
---@param formula ropelab.Formula
---@return ropelab.ExplainCase
local function mended(subject, formula)
  local rope, x = subject.rope, subject.x:to(F64)
  local firsts, seconds = plan.channels(rope)
  local is_first, is_second, first_of, second_of = {}, {}, {}, {}
  for channel = 1, rope.head_dim do
    is_first[channel], is_second[channel], first_of[channel], second_of[channel] = 0, 0, 0, 0
  end
  for pair, first in ipairs(firsts) do
    local u, v = rope.rotary_offset + first, rope.rotary_offset + seconds[pair]
    is_first[u + 1], is_second[v + 1] = 1, 1
    first_of[u + 1], first_of[v + 1], second_of[u + 1], second_of[v + 1] = u, u, v, v
  end
  local wide = merge(F64, { device = x.device })
  local in_first, in_second = create.tensor(is_first, wide), create.tensor(is_second, wide)
  local turned = case.answer(merge(subject, { x = in_first:expand(x.shape) }))
  local u, v = case.pick(x, 4, first_of), case.pick(x, 4, second_of)
  local cos, sin = case.pick(turned, 4, first_of), case.pick(turned, 4, second_of)
  local first, second = formula(u, v, cos, sin)
  local excess = (first - (u * cos - v * sin)) * in_first
    + (second - (v * cos + u * sin)) * in_second
  return merge(subject, { y = subject.y:to(F64) - excess })
end

---@param finding string
---@param formula ropelab.Formula
---@return ropelab.Fault
local function slip(finding, formula)
  return {
    cause = "formula",
    cost = 1.5,
    fitted = true,
    repeats = true, -- the mended output is in f64, and still has the rounding of the real one
    finding = finding,
    advice = "Read both channels of a pair first, and then write:",
    code = "u * cos - v * sin, v * cos + u * sin",
    change = function(subject)
      return mended(subject, formula)
    end,
  }
end

---@type ropelab.Fault[]
return {
  slip("The minus is missing: both channels add their partner's term.", function(u, v, cos, sin)
    return u * cos + v * sin, v * cos + u * sin
  end),
  slip("Both channels subtract their partner's term.", function(u, v, cos, sin)
    return u * cos - v * sin, v * cos - u * sin
  end),
  slip("The cosines and the sines are swapped.", function(u, v, cos, sin)
    return u * sin - v * cos, v * sin + u * cos
  end),
  slip(
    "A pair's second channel is computed from its first, after that was overwritten.",
    function(u, v, cos, sin)
      local first = u * cos - v * sin
      return first, v * cos + first * sin
    end
  ),
}
