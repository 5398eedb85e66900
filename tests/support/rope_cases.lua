-- Builds RoPE problems in many arrangements of memory, and judges implementations on them.
local arrange = require "ropelab.ops.rope.arrange"
local assert = require "luassert"
local rl = require "ropelab"

local cases = {
  DTYPES = { "f32", "f16", "bf16" },
  LAYOUTS = { "bshd", "sbhd", "bhsd" },
  PAIRINGS = { "half", "interleaved" },
  DIRECTIONS = { "forward", "backward" },
  ARITHMETIC = { fused = "exact", naive = "exact", unfused = "dtype" },
  IMPLS = { "fused", "naive", "unfused" },
}

cases.MEMORY = {
  dense = {},
  padded = { pad = 8 },
  padded_by_2 = { pad = 2 },
  padded_by_1 = { pad = 1 },
  shifted_by_1 = { start = 1 },
  shifted_by_2 = { start = 2 },
  shifted_by_4 = { start = 4 },
  spaced = { step = 2 },
  heads_outermost = { order = "hsbd" },
  swapped = { order = "bsdh" },
  swapped_seq_first = { order = "sbdh" },
  swapped_shifted = { order = "bsdh", start = 1 },
  reversed = { order = "dhsb" },
}

cases.MEMORY_NAMES = require("ropelab.base.validate").sorted_keys(cases.MEMORY)

-- Whether the GPU takes `config = { overlap = true }`.
function cases.can_overlap()
  return rl.devices()[2].arch >= 90
end

cases.shape, cases.place = arrange.shape, arrange.place

function cases.assert_equal(got, want, context)
  local verdict = rl.compare(got, want, { atol = 0, equal_nan = true })
  assert(verdict.ok, ("%s: %s"):format(context or "not equal", verdict))
end

function cases.describe(case)
  local parts = {}
  for key, value in pairs(case) do
    local plain = type(value) == "table" and not getmetatable(value)
    local text = plain and cases.describe(value) or tostring(value):match "[^\n]*"
    parts[#parts + 1] = #case > 0 and text or key .. " = " .. text
  end
  if #case == 0 then
    table.sort(parts)
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

-- Holds an implementation to one conformance case. Besides `rope`, `device` and `dtype`, it may
-- have `impl`, `b`, `s`, `h`, `offset`, `config`, `inplace`, and `x` and `y`: keys of MEMORY.
function cases.verify(given)
  local case = {
    plan = given.rope,
    dtype = given.dtype,
    batch = given.b or 2,
    seq = given.s or 3,
    heads = { given.h or 4 },
    call = { offset = given.offset },
    output = given.inplace and "inplace" or "out",
    x = { cases.MEMORY[given.x or "dense"] },
    y = { cases.MEMORY[given.y or "dense"] },
  }
  local options = { device = given.device, config = given.config, case = case }
  local verdict = rl.conform(given.impl or "fused", options)
  assert(verdict.ok and verdict.backward, ("%s\n%s"):format(given.rope, verdict))
end

-- Calls `body` with `fixed` plus each combination of the values in `axes`.
function cases.combine(fixed, axes, body)
  local names = require("ropelab.base.validate").sorted_keys(axes)
  local function choose(depth, chosen)
    if depth > #names then
      return body(chosen)
    end
    for _, value in ipairs(axes[names[depth]]) do
      local extended = { [names[depth]] = value }
      for key, earlier in pairs(chosen) do
        extended[key] = earlier
      end
      choose(depth + 1, extended)
    end
  end
  choose(1, fixed)
end

-- The plans with `fixed` plus each combination of the values in `axes`.
function cases.plans(fixed, axes)
  local plans = {}
  cases.combine(fixed, axes, function(options)
    plans[#plans + 1] = rl.rope(options)
  end)
  return plans
end

-- Verifies each combination.
function cases.verify_all(fixed, axes)
  cases.combine(fixed, axes, cases.verify)
end

return cases
