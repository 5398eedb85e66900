-- What a wrong prologue may have done instead, with the guesses that assume least in front.
local Rows = require "ropelab.ops.prologue.rows"
local dtypes = require "ropelab.base.dtype"
local elementwise = require "ropelab.tensor.elementwise"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.prologue.plan"
local reference = require "ropelab.ops.prologue.reference"

---@class ropelab.PrologueGuess: ropelab.PrologueCause
---@field norm? table|false changes to the norm, in which false removes a key; or no norm at all
---@field t? table changes to the tensors, likewise
---@field eps_outside? boolean
---@field is_systematic? boolean no rounding could have done it
---@field amend? fun(judged: ropelab.Judged): ropelab.Judged changes an output or its answer

local guesses = {}

local where, F64 = elementwise.where, { dtype = "f64" }
local LEAST_FOR_GAIN = 16 -- fewer elements would fit some factor by chance
local COMMON_EPS = { 1e-5, 1e-6, 0, 1e-8, 1e-4, 1e-3, 1e-2 }
local OTHER = {
  before = "after",
  after = "before",
  head = "token",
  token = "head",
  rms = "layer",
  layer = "rms",
  q = "k",
  k = "q",
}

---@param base table
---@param changes? table
---@return table
local function changed(base, changes)
  local result = merge(base)
  for key, value in pairs(changes or {}) do
    result[key] = value or nil
  end
  return result
end

---@param rows ropelab.Rows
---@param guess table a guess, or only its changes
---@return ropelab.Rows
function guesses.suppose(rows, guess)
  local prologue = rows.call.prologue
  local norm = guess.norm ~= false and rows.norm and changed(rows.norm, guess.norm or nil)
  local call = merge(rows.call, { t = changed(rows.call.t, guess.t) })
  call.prologue = plan.make("prologue:check", { rope = prologue.rope, norm = norm })
  local supposed = Rows.new(call, rows.names.x)
  supposed.eps_outside = guess.eps_outside
  return supposed
end

---Another eps scales each head by a factor, which tells most where the head is smallest.
---@param rows ropelab.Rows
---@return number?
local function fit_eps(rows)
  local got = rows.call.t[rows.names.out]
  if not got then
    return nil
  end
  local answer = reference.forward(rows, "exact")
  local linear =
    reference.forward(guesses.suppose(rows, { t = { [rows.names.bias] = false } }), "exact").want
  local seen = got:to(F64) * (rows:scale "scale" or 1) - (answer.want - linear)
  seen, linear = rows:inside(seen), rows:inside(linear)
  local factor, rho = rows:mean(seen * linear) / rows:mean(linear * linear), assert(answer.rho)
  local excess = (factor ^ -2 - 1) * rho ^ -2
  local counts = excess:abs():lt(math.huge)
  local weight = where(counts, rho ^ 4, 0)
  local eps = rows.norm.eps + (where(counts, excess, 0) * weight):sum() / weight:sum()
  return eps > 0 and eps < math.huge and eps or nil
end

---@param rows ropelab.Rows
---@param eps any a number
---@return ropelab.PrologueGuess
local function other_eps(rows, eps)
  local finding = ("The norm has an eps of %g, where %g was expected."):format(eps, rows.norm.eps)
  return { cause = "eps", value = eps, finding = finding, norm = { eps = eps } }
end

---@param rows ropelab.Rows
---@param add fun(guess: ropelab.PrologueGuess)
local function guess_norm(rows, add)
  local norm, t, names = assert(rows.norm), rows.call.t, rows.names
  ---@param cause string
  ---@param key string
  ---@param template string
  local function flip(cause, key, template)
    local value = OTHER[norm[key]]
    add {
      cause = cause,
      value = value,
      finding = template:format(value, norm[key]),
      norm = { [key] = value },
    }
  end
  flip("order", "order", "The order is wrong: the norm comes %s the rotation, and not %s it.")
  flip("extent", "over", "The norm's extent is wrong: it runs over a %s, and not over a %s.")
  flip("type", "type", 'The type of norm is "%s", and not "%s".')
  if norm.dim and not (t[names.weight] or t[names.bias]) then
    local finding = ("The norm's extent is all channels, and not the first %d."):format(norm.dim)
    add { cause = "extent", finding = finding, norm = { dim = false } }
  end
  local weight, others = t[names.weight], OTHER[names.x] and t[OTHER[names.x] .. "_weight"]
  if weight then
    local offset = norm.weight_offset == 0 and 1 or 0
    local finding = offset == 0
        and ("It multiplies by w, and not by %g + w: weight_offset is dropped."):format(
          norm.weight_offset
        )
      or "It multiplies by 1 + w, and not by w: there is a weight_offset of 1."
    add {
      cause = "weight_offset",
      value = offset,
      finding = finding,
      norm = { weight_offset = offset },
    }
    add { cause = "weight", finding = "The weight is ignored.", t = { [names.weight] = false } }
  end
  if weight and others and others:numel() == weight:numel() then
    local finding = ("It uses the weight of %s."):format(OTHER[names.x])
    others = others:reshape(weight.shape)
    add { cause = "weight", finding = finding, t = { [names.weight] = others } }
  end
  if t[names.bias] and not rows.call.backward then
    add { cause = "bias", finding = "The bias is ignored.", t = { [names.bias] = false } }
  end
  for _, eps in ipairs(COMMON_EPS) do
    add(other_eps(rows, eps))
  end
  if not rows.call.backward then
    local finding = "It adds eps after taking the root, and not before."
    add { cause = "eps", value = "outside", finding = finding, eps_outside = true }
    add { cause = "no_norm", finding = "It is not normed.", norm = false }
  end
end

---@param rows ropelab.Rows
---@param add fun(guess: ropelab.PrologueGuess)
local function guess_scales(rows, add)
  for _, name in ipairs { rows.names.scale, rows.names.cache_scale } do
    local scale = rows.call.t[name]
    if scale then
      local inverted = ("The scale is inverted: it multiplies by %s, and should divide."):format(
        name
      )
      local ignored = name .. " is ignored."
      add { cause = "scale", value = "inverted", finding = inverted, t = { [name] = 1 / scale } }
      add { cause = "scale", value = "ignored", finding = ignored, t = { [name] = false } }
    end
  end
end

---@param rows ropelab.Rows with a cache
---@param add fun(guess: ropelab.PrologueGuess)
local function guess_slots(rows, add)
  local slots, pages = rows.call.t.slots, rows.call.t[rows.names.cache]
  local count = pages:numel() / (rows.heads * rows.width)
  for _, shift in ipairs { -1, 1 } do
    local moved = where(slots:lt(0), -1, slots + shift)
    add {
      cause = "slots",
      value = shift,
      finding = ("Each token is stored one slot too %s."):format(shift < 0 and "early" or "late"),
      t = { slots = where(moved:lt(count), moved, -1):to { dtype = "i64" } },
    }
  end
end

---@type ropelab.PrologueGuess
local UNSATURATED = {
  cause = "saturation",
  finding = "Values past the range of FP8 become NaN or infinite, as in PyTorch's cast. "
    .. "They must saturate.",
  amend = function(judged)
    local got, want = judged.got, judged.want
    if dtypes.size(got.dtype) > 1 then
      return judged
    end
    local wide = got:to(F64)
    local past = where(want:abs():gt(dtypes.TRAITS[got.dtype].most), want, wide)
    return merge(
      judged,
      { got = where(wide:abs():lt(math.huge), wide, past):to { dtype = got.dtype } }
    )
  end,
}

---@param rows ropelab.Rows
---@param wrong ropelab.Judged
---@return ropelab.PrologueGuess?
local function guess_gain(rows, wrong)
  local gain = (wrong.got:to(F64) * wrong.want):sum() / (wrong.want * wrong.want):sum()
  local count, hint, roundoff = rows:count(), "", assert(dtypes.TRAITS[wrong.got.dtype].roundoff)
  ---@cast gain number
  local shows = math.abs(gain - 1) > roundoff / 2 and wrong.got:numel() >= LEAST_FOR_GAIN
  if not shows or gain == 0 or math.abs(gain) == math.huge then
    return nil
  end
  for text, known in pairs {
    [", as when the mean divides by N - 1"] = math.sqrt(1 - 1 / count),
    [", as when the sum of squares is not divided by N"] = 1 / math.sqrt(count),
  } do
    if count > 1 and math.abs(gain - known) < math.min(known, 1 - known) / 8 then
      hint = text
    end
  end
  return {
    cause = "gain",
    is_systematic = math.abs(gain - 1) > 2 * math.max(roundoff, 2 ^ -11),
    value = tonumber(("%.4g"):format(gain)),
    finding = ("All of %s is %.4g times what it should be%s."):format(wrong.name, gain, hint),
    amend = function(judged)
      local want = judged.want * gain
      local of_fit = want:abs() * (roundoff / 4)
      local scaled = { want = want, slack = judged.slack * math.abs(gain) + of_fit }
      return merge(judged, judged.name == wrong.name and scaled or {})
    end,
  }
end

---@param rows ropelab.Rows
---@param wrong ropelab.Judged one of its outputs that failed
---@return ropelab.PrologueGuess[]
function guesses.list(rows, wrong)
  local list = {}
  ---@param guess? ropelab.PrologueGuess
  local function add(guess)
    list[#list + 1] = guess
  end
  add(dtypes.size(wrong.got.dtype) == 1 and UNSATURATED or nil)
  guess_scales(rows, add)
  if wrong.tokens then
    guess_slots(rows, add)
  end
  if rows.norm then
    guess_norm(rows, add)
  end
  add(guess_gain(rows, wrong))
  local eps = rows.norm and fit_eps(rows)
  for _, template in ipairs(eps and { "%.0e", "%.1e", "%.4e" } or {}) do
    add(other_eps(rows, tonumber(template:format(eps))))
  end
  return list
end

return guesses
