-- Implementations of RoPE that a naive check passes. Each is made for one plan, by `make(rope)`,
-- and is a function of x and y, both [batch, seq, heads, head_dim], with positions from `OFFSET`.
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local rl = require "ropelab"

local OFFSET = 300 -- past 256, where bf16 skips integers

local function rotate(rope, x, y)
  return rope:forward(x, { out = y, offset = OFFSET })
end

-- The element that lies `distance` elements from a tensor's first, as a kernel's pointer finds it.
local function at_distance(tensor, distance)
  local element = tensor:as_strided({ 1 }, { 1 })
  local view = handle.of("spec", "element", element)
  view.data = ffi.cast("char *", view.data) + distance * element:nbytes()
  return element
end

local function address(tensor)
  return tostring(handle.of("spec", "tensor", tensor).data)
end

-- Right, and then `spoil(x, y)`.
local function right_then(spoil)
  return function(rope)
    return function(x, y)
      rotate(rope, x, y)
      spoil(x, y)
    end
  end
end

local function truncate_to_bf16(exact)
  local values = exact:view({ -1 }):totable()
  for i, value in ipairs(values) do
    local fraction, exponent = math.frexp(value)
    values[i] = math.ldexp(math.modf(fraction * 256), exponent - 8)
  end
  return rl.tensor(values):view(exact.shape)
end

-- `says` is a pattern in the reason for its rejection, and `cause` is what its row must name.
local kernels = {
  {
    name = "an output left over from an earlier run",
    cause = "unwritten",
    make = function()
      return function() end
    end,
  },
  {
    name = "a changed input",
    cause = "changed_input",
    says = "it changed",
    make = right_then(function(x, y)
      x:select(2, 3):copy(y:select(2, 3))
    end),
  },
  {
    name = "a write past the end",
    cause = "stray_write",
    says = "past the end",
    make = right_then(function(_, y)
      at_distance(y, y:numel()):fill(0)
    end),
  },
  {
    name = "a write before the start",
    cause = "stray_write",
    says = "before the start",
    make = right_then(function(_, y)
      at_distance(y, -1):fill(0)
    end),
  },
  {
    name = "a copy of what follows x to what follows y",
    cause = "stray_write",
    says = "past the end",
    make = right_then(function(x, y)
      at_distance(y, y:numel()):copy(at_distance(x, x:numel()))
    end),
  },
  {
    name = "NaN",
    make = right_then(function(_, y)
      y:set(1, 2, 1, 3, 0 / 0)
    end),
  },
  {
    name = "zeros, on inputs of size 1e-3",
    scale = 1e-3,
    dtype = "bf16",
    make = function()
      return function(_, y)
        y:fill(0)
      end
    end,
  },
  {
    name = "the identity",
    cause = "identity",
    make = function()
      return function(x, y)
        y:copy(x)
      end
    end,
  },
  {
    name = "a truncating store",
    cause = "truncation",
    dtype = "bf16",
    make = function(rope)
      return function(x, y)
        y:copy(truncate_to_bf16(rope:reference(x, { offset = OFFSET })))
      end
    end,
  },
  {
    name = "a slow pair left unrotated",
    make = right_then(function(x, y)
      for _, channel in ipairs { x.shape[4] / 2, x.shape[4] } do
        y:select(4, channel):copy(x:select(4, channel))
      end
    end),
  },
  {
    name = "positions held in bf16",
    cause = "position_precision",
    make = function(rope)
      return function(x, y)
        local rounded = (rl.arange(x.shape[2]) + OFFSET):to { dtype = "bf16" }
        rope:forward(x, { out = y, positions = rounded:to { dtype = "i64" } })
      end
    end,
  },
  {
    name = "a skipped tail",
    cause = "unwritten",
    make = function(rope)
      return function(x, y)
        local whole_blocks = x.shape[2] - x.shape[2] % 8
        rotate(rope, x:narrow(2, 1, whole_blocks), y:narrow(2, 1, whole_blocks))
      end
    end,
  },
  {
    name = "one bad element",
    says = "1 of %d+ elements",
    make = right_then(function(_, y)
      y:set(2, 5, 2, 7, y:get(2, 5, 2, 7) + 1e-4)
    end),
  },
  {
    name = "right only on the first call",
    says = "right.*, but not",
    make = function(rope)
      local done = false
      return function(x, y)
        done = done or rotate(rope, x, y)
      end
    end,
  },
  {
    name = "an answer remembered by address",
    says = "right.*, but not",
    make = function(rope)
      local last_address, answer
      return function(x, y)
        if address(x) ~= last_address then
          last_address, answer = address(x), rotate(rope, x)
        end
        y:copy(answer)
      end
    end,
  },
  {
    name = "zero elements compared",
    says = "no elements",
    tokens = 0,
    make = function()
      return function(x, y)
        y:copy(x)
      end
    end,
  },
}

return {
  OFFSET = OFFSET,
  rotate = rotate,
  at_distance = at_distance,
  truncate_to_bf16 = truncate_to_bf16,
  kernels = kernels,
}
