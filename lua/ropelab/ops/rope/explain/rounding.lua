-- How carefully a kernel rounded: the tightest bound that its output meets.
local case = require "ropelab.ops.rope.explain.case"
local measure = require "ropelab.ops.rope.explain.measure"
local merge = require("ropelab.base.tables").merge
local places = require "ropelab.ops.rope.explain.places"
local plan = require "ropelab.ops.rope.plan"
local profile = require "ropelab.ops.rope.explain.profile"

local TRAITS = require("ropelab.base.dtype").TRAITS

---@class ropelab.Level
---@field rank integer from 1, the tightest
---@field bound table for `case.judge`
---@field arithmetic? ropelab.Arithmetic the named one that it is; the others are faults
---@field fault? ropelab.Fault what to say of it
---@field floor? table a tighter bound, which many elements must miss for it to be believed
---@field roundoff? number of the tables that it allows
---@field bias? number the share by which it may shrink every value

local rounding = {}

local ACCEPT = ', or accept the error. In a test, "auto" does so and hides no fault beneath it; '
  .. "for this bound alone, give the check:"

---@param arithmetic ropelab.Arithmetic
---@param cause ropelab.Cause
---@param finding string
---@param advice string
---@return table
local function named(arithmetic, cause, finding, advice)
  return {
    arithmetic = arithmetic,
    bound = { arithmetic = arithmetic },
    fault = {
      cause = cause,
      finding = finding,
      advice = advice .. ACCEPT,
      changes = { { option = "arithmetic", value = arithmetic, of = "check" } },
    },
  }
end

-- Roundings before the sum: of a table, of its product with an amplitude, and of that with x.
local STEPS = 3.02

local FAST_MATH = { arithmetic = "fast_math" }

local IN_F32 = {
  { arithmetic = "exact", bound = { arithmetic = "exact" } },
  named(
    "f32_angles",
    "f32_angles",
    "The kernel forms its angles in f32, so its error grows with the position.",
    "Reduce the angles in f64 or integers"
  ),
  named(
    "fast_math",
    "fast_math",
    "The angles are a few f32 ulps further off than powf and sincosf leave them, as with __powf "
      .. "and __sincosf.",
    "Compile without fast math"
  ),
}

local IN_DTYPE = named(
  "dtype",
  "low_precision_math",
  "Tables or products were rounded to the tensor's dtype along the way, as in eager PyTorch.",
  "Compute in f32 and round once"
)

---@param subject ropelab.ExplainCase
---@return ropelab.Level[]
function rounding.levels(subject)
  local levels, own = { unpack(IN_F32) }, subject.x.dtype
  levels[#levels + 1] = {
    bound = { arithmetic = "f32_angles", truncates = true },
    floor = FAST_MATH,
    bias = 2 * measure.roundoff(subject),
    fault = {
      cause = "truncation",
      finding = "The results are right until they are stored, and then cut toward zero.",
      advice = "Round to nearest in the kernel's store:",
      code = subject.y.dtype == "f16" and "__float2half_rn(value)" or "__float2bfloat16_rn(value)",
    },
  }
  for _, dtype in ipairs { "f16", "bf16" } do
    local roundoff = TRAITS[dtype].roundoff
    -- Unlike the bound for "dtype", this one is small where an element's own products are. A slow
    -- pair's wrong angle then shows in the smaller of its two elements.
    local bound = { steps = dtype == "f16" and 2 ^ -24 or 0, pair_rtol = STEPS * roundoff }
    local level = { bound = bound, roundoff = roundoff, floor = FAST_MATH }
    if dtype == own then
      levels[#levels + 1] = merge(IN_DTYPE, level)
    elseif roundoff > TRAITS[own].roundoff then
      -- An error far below the dtype's is not the dtype's doing.
      level.floor = merge(FAST_MATH, { pair_rtol = roundoff / 8 })
      level.fault = {
        cause = "low_precision_math",
        value = dtype,
        finding = ("The tables or the products were rounded to %s along the way."):format(dtype),
        advice = "Compute in f32, from tables in f32:",
        code = 'rope:tables(seq, { dtype = "f32" })',
      }
      levels[#levels + 1] = level
    end
  end
  for rank, level in ipairs(levels) do
    levels[rank] = merge(level, { rank = rank })
  end
  return levels
end

-- Careless rounding spoils over this share of the elements that turn far, so it cannot explain a
-- few bad ones. Truncation is told from other rounding by the signs of at least `LEAST_CUT` errors.
local WIDESPREAD, LEAST_CUT = 0.02, 12
-- It spoils at least one of this many elements, from this many entries of the tables.
local SURE_ELEMENTS, SURE_PAIRS = 48, 8

---Whether a sample has as many errors as this level of rounding would leave.
---@param level ropelab.Level
---@param sample ropelab.ExplainCase
---@return boolean
function rounding.is_believable(level, sample)
  if not level.floor then
    return true
  end
  local verdict, wrong = profile.mark(sample, level.floor)
  -- At far positions the allowance for an f32 angle covers the rounding of most elements.
  local nudged = case.answer(sample) * (1 + (level.roundoff or level.bias) / 2)
  local _, exposed = profile.mark(merge(sample, { y = nudged }), level.floor)
  local turned, counts, scatter = measure.turned(sample, wrong, exposed)
  local is_clean = counts[1] == 0 and turned >= SURE_PAIRS and counts[2] >= SURE_ELEMENTS
  if is_clean or counts[1] < WIDESPREAD * counts[2] - 2 then
    return false
  end
  -- Rounded tables change the sizes of pairs. Wrong angles do not.
  return level.arithmetic ~= nil
    or turned > 0 and verdict.mismatches >= LEAST_CUT and scatter >= (level.roundoff or 0) / 32
end

---The rounding beneath which a fault stands out, where the fault is not known: the tightest that
---spoils hardly more elements than the loosest, and no more rows.
---@param levels ropelab.Level[]
---@param sample ropelab.ExplainCase
---@return ropelab.Level
function rounding.settle(levels, sample)
  local counts, fewest, fewest_rows = {}, math.huge, math.huge
  for _, level in ipairs(levels) do
    if level.arithmetic then
      local verdict, wrong = profile.mark(sample, level.bound)
      local count = { level = level, elements = verdict.mismatches, rows = wrong:max(4):sum() }
      counts[#counts + 1] = count
      fewest, fewest_rows = math.min(fewest, count.elements), math.min(fewest_rows, count.rows)
    end
  end
  for _, count in ipairs(counts) do
    if count.elements <= 1.1 * fewest and count.rows <= 1.02 * fewest_rows then
      return count.level
    end
  end
  return counts[#counts].level
end

---Angles that were rounded to 16 bits, with or without the positions and the frequencies.
---@param rope ropelab.Rope
---@return ropelab.Fault[]
function rounding.of_angles(rope)
  local found, pair_of = {}, {}
  local u, v = plan.channels(rope)
  for pair = 1, #u do
    pair_of[u[pair] + 1], pair_of[v[pair] + 1] = pair - 1, pair - 1
  end
  for _, dtype in ipairs(case.spectrum(rope) and { "bf16", "f16" } or {}) do
    for _, frequency_dtype in ipairs { "f32", dtype } do
      ---@param subject ropelab.ExplainCase?
      ---@return ropelab.ExplainCase?
      local function change(subject)
        return subject
          and case.with_angles(subject, pair_of, function(positions, frequencies)
            return case.through(positions * case.through(frequencies, frequency_dtype), dtype)
          end)
      end
      local what = frequency_dtype == dtype and "frequencies and angles" or "angles"
      local held = places.held_in(dtype)
      found[#found + 1] = {
        cause = "low_precision_math",
        value = dtype,
        cost = 1.1,
        fitted = true,
        finding = ("The %s were rounded to %s."):format(what, dtype),
        advice = "Keep them in f32 at the least:",
        code = 'inv_freq = rope:inv_freq():to { dtype = "f32" }',
        change = change,
      }
      found[#found + 1] = merge(held, {
        cost = 1.2,
        finding = ("%s So were the %s."):format(held.finding, what),
        change = function(subject)
          return change((held.change(subject)))
        end,
      })
    end
  end
  return found
end

return rounding
