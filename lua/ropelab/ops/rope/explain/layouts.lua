-- Outputs that were computed, read or written in another layout.
local case = require "ropelab.ops.rope.explain.case"
local fault = require "ropelab.ops.rope.explain.fault"
local merge = require("ropelab.base.tables").merge

local layouts = {}

---@param tensor ropelab.Tensor
---@param from string
---@param to string
---@return ropelab.Tensor # the same memory, taken to hold the same sizes in another order
local function reinterpret(tensor, from, to)
  local shape = {}
  for letter in to:gmatch "." do
    shape[#shape + 1] = tensor.shape[from:find(letter)]
  end
  return tensor:contiguous():view(shape)
end

---Each of these changes the case as the user gave it, not its normal form.
---@param rope ropelab.Rope
---@return ropelab.Fault[]
function layouts.of(rope)
  local own, found = rope.layout, {}
  for _, other in ipairs(own == "thd" and {} or { "bshd", "sbhd", "bhsd" }) do
    if other ~= own then
      local computed = fault.of_option("layout", other, rope)
      local memory = merge(computed, {
        advice = "Give the kernel the tensors' strides, or make the tensors in its layout:",
        code = "layout = " .. fault.show(other),
        changes = {},
      })
      found[#found + 1] = computed
      found[#found + 1] = merge(memory, {
        finding = ("The kernel took the memory of x and y to be in %s order, not %s."):format(
          other,
          own
        ),
        change = function(subject)
          local x, y = reinterpret(subject.x, own, other), reinterpret(subject.y, own, other)
          return merge(subject, { rope = subject.rope:with { layout = other }, x = x, y = y })
        end,
      })
      found[#found + 1] = merge(memory, {
        finding = ("The values are right, but y was written in %s order, not %s."):format(
          other,
          own
        ),
        change = function(subject)
          local y = case.as_bshd(reinterpret(subject.y, own, other), other)
          return merge(subject, { y = case.as_bshd(y, own) }) -- the swap is its own inverse
        end,
      })
    end
  end
  return found
end

return layouts
