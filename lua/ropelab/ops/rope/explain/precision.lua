-- Guesses that the kernel had the right options, and lost precision.
local case = require "ropelab.ops.rope.explain.case"
local merge = require("ropelab.base.tables").merge

local NO_FREQUENCIES = require("ropelab.ops.rope.explain.guesses").NO_FREQUENCIES
local TRAITS = require("ropelab.base.dtype").TRAITS

local precision = {}

-- Careless rounding spoils a good share of all elements, and so cannot explain a few bad ones.
local WIDESPREAD = 0.02

---What it means when the user's own plan fits, but only under a looser bound.
---@type table<ropelab.Arithmetic, ropelab.Guess>
precision.LOOSER = {
  f32_angles = {
    cause = "f32_angles",
    finding = "The kernel forms its angles in f32, so its error grows with the position.",
    advice = "Reduce the angles in f64 or integers, or accept the error by giving the check:",
    code = 'arithmetic = "f32_angles"',
    changes = { { option = "arithmetic", value = "f32_angles", of = "check" } },
  },
  dtype = {
    cause = "low_precision_math",
    finding = "The tables or the products were rounded to the tensor's dtype along the way.",
    advice = "Compute in f32 and round once, or accept the error by giving the check:",
    code = 'arithmetic = "dtype"',
    changes = { { option = "arithmetic", value = "dtype", of = "check" } },
    least_share = WIDESPREAD,
  },
}

---@param tensor ropelab.Tensor
---@param dtype? string
---@return ropelab.Tensor # rounded to the dtype, if there is one, and back in its own
local function through(tensor, dtype)
  return tensor:to({ dtype = dtype }):to { dtype = tensor.dtype }
end

---@type ropelab.Guesser
local function truncation(evidence, add)
  add {
    cause = "truncation",
    finding = "The results are right until they are stored, and then cut toward zero.",
    advice = "Round to nearest in the kernel's store:",
    code = evidence.whole.y.dtype == "f16" and "__float2half_rn(value)"
      or "__float2bfloat16_rn(value)",
    bound = { truncates = true },
    least_share = WIDESPREAD,
  }
end

---@param evidence ropelab.Evidence
---@return boolean # whether the plan computes its angles
local function has_frequencies(evidence)
  local rope = evidence.whole.rope
  return rope.base ~= nil or case.plan_options(rope).inv_freq ~= nil
end

---The case with angles worked out from rounded parts.
---@param subject ropelab.ExplainCase
---@param dtypes { position: string?, frequency: string?, angle: string? }
---@return ropelab.ExplainCase
local function with_rounded_angles(subject, dtypes)
  local rope = subject.rope
  local frequencies = through(rope:inv_freq { device = subject.x.device }, dtypes.frequency)
  local angles =
    through(through(case.pair_positions(subject), dtypes.position) * frequencies, dtypes.angle)
  local tables = merge(NO_FREQUENCIES, {
    cos = angles:cos():to { dtype = "f32" },
    sin = angles:sin():to { dtype = "f32" },
    amplitude = rope.amplitude,
    angles = false,
    sections = false,
    section_order = false,
  })
  return { rope = rope:with(tables), x = subject.x, y = subject.y, backward = subject.backward }
end

---@type ropelab.Guesser
local function positions(evidence, add)
  local ids = evidence.whole.positions --[[@as ropelab.Tensor]]
  for _, dtype in ipairs { "bf16", "f16", "f32" } do
    if (through(ids, dtype) - ids):abs():max() > 0 then
      local guess = {
        cause = "position_precision",
        value = dtype,
        finding = ("Positions were held in %s, which cannot count past %d by ones."):format(
          dtype,
          1 / TRAITS[dtype].roundoff
        ),
        advice = "Keep the kernel's positions in integers:",
        code = 'positions = rl.arange(seq, { dtype = "i64" })',
        change = function(subject)
          return merge(subject, { positions = through(subject.positions, dtype) })
        end,
      }
      add(guess)
      for _, frequency in
        ipairs(dtype ~= "f32" and has_frequencies(evidence) and { "f32", dtype } or {})
      do
        add(merge(guess, {
          finding = guess.finding .. " So were the angles.",
          change = function(subject)
            return with_rounded_angles(
              subject,
              { position = dtype, frequency = frequency, angle = dtype }
            )
          end,
        }))
      end
    end
  end
end

---@type ropelab.Guesser
local function half_angles(evidence, add)
  for _, dtype in ipairs(has_frequencies(evidence) and { "bf16", "f16" } or {}) do
    for _, rounded in ipairs {
      { "frequencies", { frequency = dtype, angle = "f32" } },
      { "angles", { frequency = "f32", angle = dtype } },
      { "frequencies and angles", { frequency = dtype, angle = dtype } },
    } do
      add {
        cause = "low_precision_math",
        value = dtype,
        finding = ("The %s were rounded to %s."):format(rounded[1], dtype),
        advice = "Keep them in f32 at the least:",
        code = 'inv_freq = rope:inv_freq():to { dtype = "f32" }',
        least_share = WIDESPREAD,
        change = function(subject)
          return with_rounded_angles(subject, rounded[2])
        end,
      }
    end
  end
end

---@type ropelab.Guesser[]
precision.ALL = { truncation, positions, half_angles }

---Tried last, since their bounds are the loosest: arithmetic in a narrower dtype than the output's.
---@param evidence ropelab.Evidence
---@return ropelab.Guess[]
function precision.narrower(evidence)
  local guesses = {}
  for _, dtype in ipairs { "f16", "bf16" } do
    local roundoff = TRAITS[dtype].roundoff
    local bound = { arithmetic = "dtype", pair_rtol = roundoff / 8 }
    -- An error far below the dtype's is not the dtype's doing.
    if
      roundoff > TRAITS[evidence.whole.y.dtype].roundoff
      and not case.judge(evidence.sample, bound).ok
    then
      guesses[#guesses + 1] = {
        cause = "low_precision_math",
        value = dtype,
        finding = ("The tables or the products were rounded to %s along the way."):format(dtype),
        advice = "Compute in f32, from tables in f32:",
        code = 'rope:tables(seq, { dtype = "f32" })',
        bound = { pair_rtol = 4 * roundoff },
        least_share = 0.25,
      }
    end
  end
  return guesses
end

return precision
