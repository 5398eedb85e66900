-- Verdicts: what a comparison found, and how that prints.
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local memory = require "ropelab.base.memory"
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"

local C = native.C

---@class ropelab.WorstElement
---@field index integer[]
---@field got number
---@field want number
---@field allowed number the error that it was allowed
---@field share number its error over that allowance
---@field tensor? integer|string which of several tensors holds it, or the name of an output

---@class ropelab.Verdict
---@field ok boolean false also when nothing was compared
---@field count integer elements compared
---@field mismatches integer
---@field nonfinite integer mismatches that are NaN or infinite
---@field max_abs number the largest error; infinite where there is a NaN
---@field max_ulp number the same in units of the last place of the judged dtype
---@field worst? ropelab.WorstElement the element that used most of its allowance
---@field criterion string what the elements were judged by
---@field warnings string[] reasons to doubt the verdict; they do not change `ok`
---@field where? any where the mismatches lie: in words from a carried bound; an explanation's own
---@field arithmetic? ropelab.Arithmetic that the output needs, where "auto" was asked for
---@field vacuous? boolean the check cannot tell right from wrong; `warnings` says why

---@class ropelab.CompareOptions
---@field atol? number|ropelab.Tensor a tensor is broadcast; its NaN or negative entries never pass
---@field rtol? number
---@field ulps? number units in the last place of `got`'s dtype, at the size of `want`
---@field equal_nan? boolean

local verdict = {}

local Verdict = { __name = "verdict" }

local COMPARE_OPTIONS = validate.set { "atol", "rtol", "ulps", "equal_nan" }

---@param self ropelab.Verdict
---@return string
local function describe_findings(self)
  local worst = self.worst
  if not worst then
    return "FAILED: there were no elements to compare"
  end
  local sizes = ("max error %.3g (%.3g ulp)"):format(self.max_abs, self.max_ulp)
  if self.ok then
    return ("ok: %d elements within %s; %s"):format(self.count, self.criterion, sizes)
  elseif self.mismatches == 0 then
    return ("FAILED, though its %d elements are within %s"):format(self.count, self.criterion)
  end
  local share = 100 * self.mismatches / self.count
  local place = handle.show_list(worst.index)
    .. (worst.tensor and " of tensor " .. worst.tensor or "")
  return table.concat({
    ("FAILED: %d of %d elements (%.3g%%) are outside %s"):format(
      self.mismatches,
      self.count,
      share,
      self.criterion
    ),
    sizes .. (self.nonfinite > 0 and ("; %d are NaN or infinite"):format(self.nonfinite) or ""),
    ("worst at %s: got %.9g, want %.9g, allowed error %.3g"):format(
      place,
      worst.got,
      worst.want,
      worst.allowed
    ),
  }, "\n  ")
end

---@param self ropelab.Verdict
---@return string
function verdict.describe(self)
  local place = type(self.where) == "string" and "\n" .. self.where or ""
  local findings = describe_findings(self) .. place
  return table.concat({ findings, unpack(self.warnings) }, "\n  warning: ")
end

Verdict.__tostring = verdict.describe

---@param flat number a row-major index, from 0
---@param shape integer[]
---@return integer[]
local function unravel(flat, shape)
  local index = {}
  for dim = #shape, 1, -1 do
    index[dim] = flat % shape[dim] + 1
    flat = math.floor(flat / shape[dim])
  end
  return index
end

---@param found any an rl_verdict
---@param field string one that holds an element of a tensor
---@return number
local function read_element(found, field)
  local index = ffi.offsetof("rl_verdict", field) / ffi.sizeof "double"
  return native.read_double(ffi.cast("double *", found), index)
end

---@param found any an rl_verdict
---@param shape integer[] of the judged tensor
---@param criterion string
---@return ropelab.Verdict
function verdict.from_native(found, shape, criterion)
  local count, mismatches = tonumber(found.count), tonumber(found.mismatches)
  local want = read_element(found, "worst_want")
  return setmetatable({
    ok = count > 0 and mismatches == 0,
    count = count,
    mismatches = mismatches,
    nonfinite = tonumber(found.nonfinite),
    max_abs = found.max_abs,
    max_ulp = found.max_ulp,
    criterion = criterion,
    warnings = {},
    worst = count > 0 and {
      index = unravel(tonumber(found.worst_index) --[[@as number]], shape),
      got = read_element(found, "worst_got"),
      want = want,
      allowed = math.abs(want) < math.huge and read_element(found, "worst_allowed") or 0,
      share = found.worst_share,
    } or nil,
  }, Verdict)
end

---One verdict on several tensors. It takes the first one over.
---@param parts ropelab.Verdict[]
---@return ropelab.Verdict
function verdict.merge(parts)
  local total, warnings, seen = parts[1], {}, {}
  for i, part in ipairs(parts) do
    for _, warning in ipairs(part.warnings) do
      warnings[#warnings + 1] = not seen[warning] and warning or nil
      seen[warning] = true
    end
    if part.worst and #parts > 1 then
      part.worst.tensor = i
      total.worst = (not total.worst or part.worst.share > total.worst.share) and part.worst
        or total.worst
    end
    if i > 1 then
      total.count = total.count + part.count
      total.mismatches = total.mismatches + part.mismatches
      total.nonfinite = total.nonfinite + part.nonfinite
      total.max_abs = math.max(total.max_abs, part.max_abs)
      total.max_ulp = math.max(total.max_ulp, part.max_ulp)
    end
  end
  total.ok, total.warnings = total.count > 0 and total.mismatches == 0, warnings
  return total
end

---Reads `atol` and `rtol`; where only one is given, the other is 0.
---@param where string
---@param options { atol: number?, rtol: number?, equal_nan: boolean? }
---@return any tolerance an rl_tolerance
---@return string criterion
function verdict.fixed_tolerance(where, options)
  local atol = validate.number(where, "atol", options.atol == nil and 0 or options.atol, 0)
  local rtol = validate.number(where, "rtol", options.rtol == nil and 0 or options.rtol, 0)
  local equal_nan = validate.flag(where, "equal_nan", options.equal_nan)
  local tolerance =
    ffi.new("rl_tolerance", { fixed = true, equal_nan = equal_nan, atol = atol, rtol = rtol })
  return tolerance, ("atol %g + rtol %g"):format(atol, rtol)
end

---@param where string
---@param got ropelab.Tensor
---@param options ropelab.CompareOptions
---@return any tolerance an rl_tolerance
---@return number ulps
---@return string criterion
local function read_tolerance(where, got, options)
  local atol, rtol = options.atol, options.rtol
  if atol == nil and rtol == nil and options.ulps == nil then
    atol, rtol = unpack(dtype.TRAITS[got.dtype].tolerance or { 0, 0 })
  end
  local each = handle.is_tensor(atol)
  if not each and atol ~= nil and type(atol) ~= "number" then
    validate.fail(where, "atol", "a finite number of at least 0, or a tensor", atol)
  end
  local fixed = { atol = not each and atol or nil, rtol = rtol, equal_nan = options.equal_nan }
  local tolerance, criterion = verdict.fixed_tolerance(where, fixed)
  local ulps = validate.number(where, "ulps", options.ulps == nil and 0 or options.ulps, 0)
  local terms = {}
  if each then
    terms = { "each element's atol", rtol and ("rtol %g"):format(rtol) }
  elseif atol or rtol then
    terms = { criterion }
  end
  terms[#terms + 1] = options.ulps and ("%g ulp"):format(ulps)
  return tolerance, ulps, table.concat(terms, " + ")
end

---@param got ropelab.Tensor
---@param options ropelab.CompareOptions valid ones
---@return boolean # whether they allow no error at all
function verdict.is_exact(got, options)
  local tolerance, ulps = read_tolerance("rl.compare", got, options)
  return tolerance.atol + tolerance.rtol + ulps == 0 and not handle.is_tensor(options.atol)
end

---Marks a verdict whose check could not have told right from wrong.
---@param self ropelab.Verdict
---@param why string
function verdict.mark_vacuous(self, why)
  self.vacuous = true
  table.insert(self.warnings, "the check shows little: " .. why)
end

---`rl.compare`, without asking whether the comparison could have failed.
---@param got ropelab.Tensor
---@param want ropelab.Tensor of any dtype, on any device
---@param options? ropelab.CompareOptions
---@return ropelab.Verdict
function verdict.compare(got, want, options)
  local where = "rl.compare"
  local got_view = handle.of(where, "got", got)
  handle.of(where, "want", want)
  if type(options) == "table" and not getmetatable(options) and options[1] ~= nil then
    errors.raise("%s: name the tolerances, as in { atol = 1e-5, rtol = 1e-3 }", where)
  end
  options = validate.options(where, options, COMPARE_OPTIONS)
  local tolerance, ulps, criterion = read_tolerance(where, got, options)
  local atol
  if handle.is_tensor(options.atol) then
    handle.of(where, "atol", options.atol)
    atol = options.atol:to { device = got.device }
  end
  local beside, found = want:to { device = got.device }, ffi.new "rl_verdict"
  memory.call(
    where,
    C.rl_tensor_compare_within,
    got_view,
    handle.of(where, "want", beside),
    tolerance,
    ulps,
    atol and handle.of(where, "atol", atol),
    found
  )
  beside:free()
  if atol then
    atol:free()
  end
  return verdict.from_native(found, got.shape, criterion)
end

return verdict
