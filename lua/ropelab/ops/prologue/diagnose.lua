-- Names what a wrong prologue did instead. A name is given only if, under it, all of the tensor's
-- outputs pass.
local Rows = require "ropelab.ops.prologue.rows"
local elementwise = require "ropelab.tensor.elementwise"
local judge = require "ropelab.ops.prologue.judge"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.prologue.plan"
local reference = require "ropelab.ops.prologue.reference"

---@class ropelab.PrologueGuess
---@field cause string
---@field value? number|string
---@field finding string
---@field norm? table|false changes to the norm, in which false removes a key; or no norm at all
---@field t? table changes to the tensors, likewise

local COMMON_EPS = { 1e-5, 1e-6, 0, 1e-8, 1e-4, 1e-3 }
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
local ROUNDED = "It also rounds more than that bound allows, as eager PyTorch does."
local ONLY_ROUNDED = 'It is within the bound for "dtype" arithmetic, which allows the roundings of '
  .. "eager PyTorch. That bound also hides small faults, such as N - 1 for N."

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
---@param guess { norm: table|false|nil, t: table? }
---@return ropelab.Rows
local function suppose(rows, guess)
  local prologue = rows.call.prologue
  local norm = guess.norm ~= false and rows.norm and changed(rows.norm, guess.norm or nil)
  local call = merge(rows.call, { t = changed(rows.call.t, guess.t) })
  call.prologue = plan.make("prologue:check", { rope = prologue.rope, norm = norm })
  return Rows.new(call, rows.names.x)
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
    reference.forward(suppose(rows, { t = { [rows.names.bias] = false } }), "exact").want
  local seen = got:to { dtype = "f64" } * (rows:scale "scale" or 1) - (answer.want - linear)
  seen, linear = rows:inside(seen), rows:inside(linear)
  local factor, rho = rows:mean(seen * linear) / rows:mean(linear * linear), assert(answer.rho)
  local excess = (factor ^ -2 - 1) * rho ^ -2
  local counts = excess:abs():lt(math.huge)
  local weight = elementwise.where(counts, rho ^ 4, 0)
  local eps = rows.norm.eps + (elementwise.where(counts, excess, 0) * weight):sum() / weight:sum()
  return eps > 0 and eps < math.huge and eps or nil
end

---@param rows ropelab.Rows
---@param add fun(guess: ropelab.PrologueGuess)
local function guess_eps(rows, add)
  local fitted, values = fit_eps(rows), {}
  if fitted then
    values = { tonumber(("%.0e"):format(fitted)), tonumber(("%.1e"):format(fitted)) }
  end
  table.move(COMMON_EPS, 1, #COMMON_EPS, #values + 1, values)
  values[#values + 1] = fitted and tonumber(("%.4e"):format(fitted))
  for _, eps in ipairs(values) do
    local finding = ("The norm has an eps of %g, where %g was expected."):format(eps, rows.norm.eps)
    add { cause = "eps", value = eps, finding = finding, norm = { eps = eps } }
  end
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
  guess_eps(rows, add)
  if not rows.call.backward then
    add { cause = "no_norm", finding = "It is not normed.", norm = false }
  end
end

---@param rows ropelab.Rows
---@return ropelab.PrologueGuess[]
local function list_guesses(rows)
  local guesses = {}
  ---@param guess ropelab.PrologueGuess
  local function add(guess)
    guesses[#guesses + 1] = guess
  end
  for _, name in ipairs { rows.names.scale, rows.names.cache_scale } do
    local scale = rows.call.t[name]
    if scale then
      local finding = ("The scale is inverted: it multiplies by %s, and should divide."):format(
        name
      )
      add { cause = "scale", value = "inverted", finding = finding, t = { [name] = 1 / scale } }
      add {
        cause = "scale",
        value = "ignored",
        finding = name .. " is ignored.",
        t = { [name] = false },
      }
    end
  end
  if rows.norm then
    guess_norm(rows, add)
  end
  return guesses
end

---@param rows ropelab.Rows of a tensor with a wrong output
---@param arithmetic string under which it failed
---@return { cause: string, value: any, finding: string }
return function(rows, arithmetic)
  local guesses = list_guesses(rows)
  for _, guess in ipairs(guesses) do
    if judge.passes(suppose(rows, guess), arithmetic) then
      return guess
    end
  end
  if arithmetic ~= "dtype" and judge.passes(rows, "dtype") then
    return { cause = "rounding", finding = ONLY_ROUNDED }
  end
  for _, guess in ipairs(arithmetic ~= "dtype" and guesses or {}) do
    if judge.passes(suppose(rows, guess), "dtype") then
      return merge(guess, { finding = guess.finding .. " " .. ROUNDED })
    end
  end
  return { cause = "unknown", finding = "No other norm or scale explains it." }
end
