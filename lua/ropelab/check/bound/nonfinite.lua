-- Where a reference gives NaN or infinity: why it does, and what is then asked of a kernel.
local errors = require "ropelab.base.errors"
local scratch = require "ropelab.check.bound.scratch"
local validate = require "ropelab.base.validate"

local count, hold, op = scratch.count, scratch.hold, scratch.op

local nonfinite = {}

local INF = math.huge
local GROWING = validate.set { "exp", "__pow", "__mul", "__div", "__add", "__sub" }
local USE_FILL = "keep the inputs in the reference's domain with fill"

nonfinite.ALL_NAN = "the reference gives NaN for every element; " .. USE_FILL

---@param a ropelab.Tensor
---@param b ropelab.Tensor
---@return ropelab.Tensor
local function both(a, b)
  return op("minimum", a, b)
end

---@param tensor ropelab.Tensor
---@return ropelab.Tensor
local function is_finite(tensor)
  return op("lt", op("abs", scratch.wide(tensor)), INF)
end

---@param tensor ropelab.Tensor
---@return ropelab.Tensor
function nonfinite.is_nan(tensor)
  return op("ne", tensor, tensor)
end

local is_nan = nonfinite.is_nan

---Whether an elementwise step passed the range of f64. A pole, as in 1 / 0, is no overflow. Finite
---data cost nothing here, since their rules never run with care for infinities.
---@param name string
---@param value ropelab.Tensor
---@param operands ropelab.Bounded[]
---@return boolean
function nonfinite.overflows(name, value, operands)
  if not (GROWING[name] and scratch.has_infinities()) then
    return false
  end
  local found = op("eq", op("abs", scratch.wide(value)), INF)
  for _, x in ipairs(operands) do
    found = both(found, both(is_finite(x.value), op("ne", x.value, 0)))
  end
  return count(found) > 0
end

---Raises if an overflow has left the reference with no answer where the kernel has one.
---@param where string
---@param case ropelab.Judging
---@param step? string the one that overflowed
function nonfinite.blame_overflow(where, case, step)
  local lost = step and count(both(op("eq", is_finite(case.want), 0), is_finite(case.got))) or 0
  if lost > 0 then
    local text = "%s: the reference overflows f64 in %s, so it cannot judge %d of %d elements; "
      .. "write it in a stable form, or narrow its inputs with fill"
    errors.raise(text, where, step, lost, case.want:numel())
  end
end

---@param case ropelab.Judging
---@param elements ropelab.Tensor true for those that are to pass
local function set_aside(case, elements)
  case.got = hold(op("where", elements, 0, case.got))
  case.want = hold(op("where", elements, 0, case.want))
end

---Passes anything where the reference is at a pole, as after 0 / 0. What a kernel that mirrors it
---gives there depends on its roundings, and on whether its clamps and conversions keep a NaN.
---@param case ropelab.Judging
function nonfinite.excuse_poles(case)
  local excused = is_nan(case.want)
  if case.bound then
    local wild = both(op("eq", case.bound, INF), op("eq", is_finite(case.got), 0))
    excused = op("maximum", excused, both(wild, op("ne", case.got, case.want)))
  end
  excused = hold(case.alone and both(excused, op("eq", case.alone, 0)) or excused)
  local found = count(excused)
  if found > 0 then
    local text = "on sparse contents the reference has no value for %d of %d elements, as after "
      .. "0 / 0, so anything passes there; guard the reference, or choose the inputs with fill"
    table.insert(case.warnings, text:format(found, case.want:numel()))
    set_aside(case, excused)
  end
end

---Sets aside the NaNs that the kernel and the reference agree on.
---@param where string
---@param case ropelab.Judging
---@param changed? ropelab.Tensor true where an element that was left alone has other bits
---@param overflow? string the step of the reference that overflowed
function nonfinite.match_nans(where, case, changed, overflow)
  local wanted = hold(is_nan(case.want))
  if count(wanted) == 0 then
    return
  end
  local matched, total = hold(both(wanted, is_nan(case.got))), case.want:numel()
  local is_computed = case.alone and hold(op("eq", case.alone, 0))
  local computed = count(is_computed and both(wanted, is_computed) or wanted)
  local agreed = count(is_computed and both(matched, is_computed) or matched)
  if agreed < computed then
    nonfinite.blame_overflow(where, case, overflow)
    local text = "%s: the reference gives NaN for %d of %d elements where the kernel does not; "
      .. "check the reference and its inputs"
    errors.raise(text, where, computed - agreed, total)
  elseif agreed > 0 then
    local text = "the reference and the kernel both give NaN for %d of %d elements, "
      .. "as an output that was not written would; %s"
    local cure = overflow and "the reference overflows f64 in " .. overflow or USE_FILL
    table.insert(case.warnings, text:format(agreed, total, cure))
  end
  set_aside(case, changed and hold(both(matched, op("eq", changed, 0))) or matched)
end

return nonfinite
