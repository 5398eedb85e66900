-- Judges a kernel's output by a reference's value and bound.
local dtype = require "ropelab.base.dtype"
local handle = require "ropelab.tensor.handle"
local mismatches = require "ropelab.check.mismatches"
local nonfinite = require "ropelab.check.bound.nonfinite"
local rounding = require "ropelab.check.bound.rounding"
local scratch = require "ropelab.check.bound.scratch"
local storage = require "ropelab.tensor.storage"
local verdict = require "ropelab.check.verdict"

local add, count, hold, op = scratch.add, scratch.count, scratch.hold, scratch.op
local is_nan = nonfinite.is_nan

local INF = math.huge

---@class ropelab.Judging
---@field got ropelab.Tensor
---@field want ropelab.Tensor
---@field bound? ropelab.Tensor
---@field alone? ropelab.Tensor true where the reference left an element as it was
---@field warnings string[]

---@param a ropelab.Tensor
---@param b ropelab.Tensor
---@return ropelab.Tensor
local function both(a, b)
  return op("minimum", a, b)
end

---@param condition ropelab.Tensor
---@return ropelab.Tensor
local function negate(condition)
  return op("eq", condition, 0)
end

---@param case ropelab.Judging
---@param condition ropelab.Tensor
---@return number # of the elements that the reference computed, those for which it holds
local function count_computed(case, condition)
  return count(case.alone and both(condition, negate(case.alone)) or condition)
end

---@param case ropelab.Judging
---@param before ropelab.Tensor
---@return ropelab.Tensor
local function left_alone(case, before)
  local same = op("eq", case.want, before)
  if not dtype.TRAITS[before.dtype].is_integer then
    -- Reciprocals tell 0 from -0.
    local signs = op("eq", op("__div", 1, case.want), op("__div", 1, scratch.wide(before)))
    same = op("maximum", both(same, signs), both(is_nan(case.want), is_nan(before)))
  end
  return hold(case.bound and both(same, op("eq", case.bound, 0)) or same)
end

---@param a ropelab.Tensor
---@param b ropelab.Tensor of the same shape and dtype
---@return ropelab.Tensor
local function bits_differ(a, b)
  local shape, bytes = { a:numel(), dtype.size(a.dtype) }, {}
  for i, tensor in ipairs { a, b } do
    local all = scratch.call(storage.bytes, op("clone", tensor))
    bytes[i] = op("view", op("narrow", all, 1, 1, tensor:nbytes()), shape)
  end
  return op("view", op("gt", op("max", op("ne", bytes[1], bytes[2]), 2), 0), a.shape)
end

---@param case ropelab.Judging
---@return boolean # whether the bound says nothing about any element
local function review_bound(case)
  if not case.bound then
    return false
  end
  local total, nans = case.want:numel(), count(is_nan(case.want))
  -- A NaN may have no bound, but that is not the bound's fault.
  local infinite = op("eq", case.bound, INF)
  local unbounded = count(nans > 0 and both(infinite, negate(is_nan(case.want))) or infinite)
  if nans == total and total > 0 then
    table.insert(case.warnings, nonfinite.ALL_NAN)
    return true
  end
  if unbounded > 0 then
    local text = "the bound is infinite for %d of %d elements, so any finite value passes there"
    table.insert(case.warnings, text:format(unbounded, total))
  end
  -- Where the reference gives zeros, they ought to pass.
  local vacuous = unbounded + nans == total
    or nans == 0
      and count_computed(case, op("gt", op("abs", scratch.wide(case.want)), case.bound)) == 0
      and (unbounded > 0 or count_computed(case, op("ne", case.want, 0)) > 0)
  if vacuous and unbounded + nans < total then
    table.insert(case.warnings, "the bound is so wide that zeros would pass for every element")
  end
  return vacuous
end

---Moves the wanted values to where a conversion to the output's dtype may put them.
---@param case ropelab.Judging
---@param format ropelab.DtypeTraits
local function fit_range(case, format)
  local want, bound = case.want, case.bound
  if dtype.TRAITS[want.dtype].is_integer and format.is_integer then
    return
  elseif
    want:numel() == 0 or op("max", add(op("abs", scratch.wide(want)), bound)) <= format.most
  then
    return
  end
  local x = { value = hold(scratch.wide(want)), error = bound }
  if bound then
    local any = both(op("eq", bound, INF), op("eq", op("abs", x.value), INF))
    want = op("where", any, 0, x.value)
  end
  if rounding.saturates(format) then
    want = hold(op("minimum", op("maximum", want, format.least), format.most))
    ---@param side fun(x: ropelab.Bounded): ropelab.Tensor
    ---@return ropelab.Tensor
    local function limited(side)
      return op("minimum", op("maximum", side(x), format.least), format.most)
    end
    case.bound = bound and hold(scratch.between(want, limited))
  end
  if not format.is_integer then
    local overflows = 2 ^ math.floor(math.log(format.most, 2)) * format.roundoff + format.most
    local above = both(op("eq", case.got, INF), op("ge", scratch.upper(x), overflows))
    local below = both(op("eq", case.got, -INF), op("le", scratch.lower(x), -overflows))
    want = op("where", below, -INF, op("where", above, INF, want))
  end
  case.want = hold(want)
end

---@param case ropelab.Judging
---@param format ropelab.DtypeTraits
---@return ropelab.Tensor|number
local function allowance(case, format)
  if format.is_integer then
    return add(case.bound, dtype.TRAITS[case.want.dtype].is_integer and 0 or 0.5)
  end
  return add(rounding.half_ulp(add(scratch.size(case.want), case.bound), format), case.bound)
end

---@param where string
---@param got ropelab.Tensor
---@param expected ropelab.Expected
---@param before? ropelab.Tensor
---@return ropelab.Verdict
local function judge(where, got, expected, before)
  local format, beside = dtype.TRAITS[got.dtype], { device = got.device }
  ---@type ropelab.Judging
  local case = {
    got = got,
    want = hold(op("to", expected.want, beside)),
    bound = expected.bound and hold(op("to", expected.bound, beside)),
    warnings = {},
  }
  local changed
  if before then
    before = hold(op("to", before, beside))
    case.alone = left_alone(case, before)
    changed = hold(both(case.alone, bits_differ(got, before)))
  end
  local vacuous = review_bound(case)
  if expected.is_sparse then
    nonfinite.excuse_poles(case)
  end
  nonfinite.match_nans(where, case, changed, expected.overflow)
  local kept = case.want
  fit_range(case, format)
  local allowed = allowance(case, format)
  if changed and not format.is_integer then
    allowed = op("where", case.alone, 0, allowed)
    -- A zero of the other sign is equal, so the least possible distance is put between the two.
    local flipped = both(changed, op("eq", case.got, kept))
    case.want = hold(op("where", case.alone, op("where", flipped, 2 ^ -1074, kept), case.want))
  end
  local strays = changed and count(changed) or 0
  if strays > 0 then
    local text = "%d of the elements that the reference leaves alone did not keep their bits"
    table.insert(case.warnings, text:format(strays))
  end

  local options = { atol = hold(allowed) }
  local found = verdict.compare(case.got, case.want, options)
  found.criterion, found.vacuous = expected.criterion, vacuous
  found.warnings = case.warnings
  if found.mismatches > 0 then
    nonfinite.blame_overflow(where, case, expected.overflow)
    found.where = mismatches.describe(case.got, case.want, options)
  end
  return found
end

---Allows each element the carried bound and half an ulp of the output's dtype.
---@param where string
---@param got ropelab.Tensor
---@param expected ropelab.Expected of the same shape
---@param before? ropelab.Tensor what `got` held, if it was updated in place
---@return ropelab.Verdict
return function(where, got, expected, before)
  handle.of(where, "got", got)
  return scratch.scope(function()
    return judge(where, got, expected, before)
  end, true)
end
