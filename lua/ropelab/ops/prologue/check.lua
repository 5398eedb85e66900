-- prologue:reference and prologue:check.
local Rows = require "ropelab.ops.prologue.rows"
local apply = require "ropelab.ops.prologue.apply"
local attempt = require "ropelab.base.attempt"
local cache = require "ropelab.ops.prologue.cache"
local calls = require "ropelab.ops.prologue.call"
local create = require "ropelab.tensor.create"
local diagnose = require "ropelab.ops.prologue.diagnose"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local judge = require "ropelab.ops.prologue.judge"
local merge = require("ropelab.base.tables").merge
local native = require "ropelab.ops.prologue.native"
local plan = require "ropelab.ops.prologue.plan"
local reference = require "ropelab.ops.prologue.reference"
local validate = require "ropelab.base.validate"
local verdicts = require "ropelab.check.verdict"

---@class ropelab.PrologueReferenceOptions: ropelab.PrologueCallOptions
---@field backward? ropelab.PrologueTensors the gradients of the outputs

---@class ropelab.PrologueCheckOptions: ropelab.PrologueReferenceOptions
---@field arithmetic? "exact"|"f32_angles"|"dtype" selects the bound; "exact" by default
---@field before? ropelab.PrologueTensors `k` and `v`: the cache before the call

---@class ropelab.PrologueVerdict: ropelab.Verdict
---@field cause? string of a failure
---@field value? number|string what it used instead
---@field finding? string the cause, in words

---@class ropelab.Prologue
local Prologue = plan.methods

local check = {}

local REFERENCE_OPTIONS = validate.set(calls.FORWARD_OPTIONS, { "backward" })
local CHECK_OPTIONS = validate.set(REFERENCE_OPTIONS, { "arithmetic", "before" })
local BEFORE_KEYS = validate.set { "k", "v" }
local WIDE = "the bound is so wide here that a %s which is 10%% too large would pass; it widens "
  .. "with the positions, so check small ones too"

---@param judged ropelab.Judged
---@param verdict ropelab.Verdict a passing one
---@return boolean
local function would_zeros_pass(judged, verdict)
  local worst, got = assert(verdict.worst), judged.got
  if math.abs(worst.want) > worst.allowed then
    return false
  end
  local zeros = create.full({}, 0, { dtype = got.dtype, device = got.device }):expand(got.shape)
  return judge.output(merge(judged, { got = zeros })).ok
end

---@param judged ropelab.Judged
---@param verdict ropelab.Verdict a passing one
---@return boolean # whether an output that is a tenth too large would pass
local function is_wide(judged, verdict)
  local worst, want = assert(verdict.worst), judged.want
  if math.abs(worst.want) > 10 * worst.allowed or want:abs():max() == 0 then
    return false
  end
  return ((want:abs() * 0.1):gt(judged.slack)):sum() == 0
end

---@param verdict any
---@param found ropelab.PrologueCause
local function set_cause(verdict, found)
  verdict.ok, verdict.cause, verdict.value, verdict.finding =
    false, found.cause, found.value, found.finding
  verdict.where = ("  cause: %s. %s"):format(found.cause, found.finding)
end

---@param verdict any
---@param rows ropelab.Rows
---@param wrong ropelab.Judged
---@param arithmetic string
local function explain(verdict, rows, wrong, arithmetic)
  local ran, found = attempt(diagnose, rows, wrong, arithmetic) -- it may run out of memory
  local failure = not ran and "The search for a cause failed: " .. tostring(found):match "[^\n]*"
  set_cause(verdict, failure and { cause = "unknown", finding = failure } or found)
end

---@param call ropelab.PrologueCall a valid one, that has run
---@param arithmetic string
---@param before? table<string, ropelab.Tensor> by the cache's name in `t`
---@return ropelab.PrologueVerdict
---@return fun()? # gives a failed verdict its cause, which takes far longer than finding it
function check.call(call, arithmetic, before)
  local parts, names, wrong, stray, wide, tells = {}, {}, nil, nil, nil, false
  for _, name in ipairs(plan.TENSORS) do
    local rows = call.t[name] and Rows.new(call, name)
    for _, judged in ipairs(rows and judge.pair_up(rows, arithmetic) or {}) do
      local verdict = judge.output(judged)
      parts[#parts + 1], names[#parts + 1] = verdict, judged.name
      wrong = wrong or not verdict.ok and { rows = rows, judged = judged }
      wide = wide
        or verdict.ok and arithmetic ~= "exact" and is_wide(judged, verdict) and judged.name
      tells = tells or not (verdict.ok and would_zeros_pass(judged, verdict))
      if verdict.ok and judged.want:sum() ~= judged.want:sum() then
        table.insert(verdict.warnings, judged.name .. " is NaN in places, and so is the reference")
      end
    end
    local held = rows and call.t[rows.names.cache] and before and before[rows.names.cache]
    local slot = held and cache.find_stray(rows, held)
    stray = stray
      or slot and ("Slot %d of %s changed, and no token names it."):format(slot, rows.names.cache)
  end
  ---@type any
  local total = parts[1] and verdicts.merge(parts)
    or verdicts.from_native(ffi.new "rl_verdict", {}, "")
  total.criterion = ("the bound for %s arithmetic"):format(arithmetic)
  if total.worst then
    total.worst.tensor = names[total.worst.tensor or 1]
  end
  if stray and not wrong then
    set_cause(total, { cause = "stray_write", finding = stray })
    total.reason = stray -- as the guard gives it
  elseif total.ok and not tells then
    verdicts.mark_vacuous(total, "the allowance is so wide that zeros would pass too")
  elseif total.ok and wide then
    table.insert(total.warnings, WIDE:format(wide))
  end
  return total,
    wrong and function()
      explain(total, wrong.rows, wrong.judged, arithmetic)
    end or nil
end

---@param where string
---@param prologue ropelab.Prologue
---@param inputs any
---@param outputs any
---@param options table
---@return ropelab.PrologueCall
---@return ropelab.PrologueTensors # its outputs, with new tensors for those that were not given
local function read_call(where, prologue, inputs, outputs, options)
  local own = merge(options, { out = outputs, inplace = false })
  local call, results
  if options.backward == nil then
    call, results = calls.forward(where, prologue, inputs, own)
  else
    own.backward, own.arithmetic = nil, nil
    validate.options(where .. ", with backward", own, calls.BACKWARD_OPTIONS)
    call, results = calls.backward(where, prologue, inputs, options.backward, own)
  end
  native.choose(where, call)
  return call, results
end

---The answers in f64, from code that shares nothing with the kernels. K and V are as a cache would
---get them, but token by token, and before its scale.
---@param inputs ropelab.PrologueTensors
---@param options? ropelab.PrologueReferenceOptions
---@return ropelab.PrologueTensors # by the names that `forward` or `backward` gives them
function Prologue:reference(inputs, options)
  local where = "prologue:reference"
  options = validate.options(where, options, REFERENCE_OPTIONS)
  local call, results = read_call(where, self, inputs, {}, options)
  local answers = {}
  for name, names in pairs(calls.NAMES) do
    if call.t[names.dy] then
      for gradient, answer in pairs(reference.backward(Rows.new(call, name), "exact")) do
        answers[gradient:sub(2)] = answer.want:clone()
      end
    elseif results[name] or call.t[names.cache] then
      local rows = Rows.new(call, name)
      answers[name] = reference.forward(rows, "exact").want / (rows:scale "scale" or 1)
    end
  end
  return answers
end

---@param where string
---@param label string of `earlier`
---@param earlier? ropelab.Tensor which should hold what the call found
---@param written? ropelab.Tensor
local function require_distinct(where, label, earlier, written)
  if earlier and written and earlier:numel() > 0 and earlier:address() == written:address() then
    local template = "%s: %s is the memory that the call wrote; give a clone from before the call"
    errors.raise(template, where, label)
  end
end

---@param where string
---@param call ropelab.PrologueCall
---@param before any
---@return table<string, ropelab.Tensor>
local function read_before(where, call, before)
  local held = {}
  for name, tensor in pairs(validate.options(where .. ": before", before, BEFORE_KEYS)) do
    local now = call.t[calls.NAMES[name].cache]
    local shape = handle.show_shape(handle.of(where, "before." .. name, tensor))
    if not now or shape ~= handle.show_list(now.shape) or tensor.dtype ~= now.dtype then
      errors.raise("%s: before.%s must have the shape and the dtype of cache.%s", where, name, name)
    end
    require_distinct(where, "before." .. name, tensor, now)
    held[calls.NAMES[name].cache] = tensor:to { device = now.device }
  end
  return held
end

---Judges the outputs, and the cache in `options`, by the error that the arithmetic allows. A
---failure names its cause where a known mistake explains it.
---@param inputs ropelab.PrologueTensors as they were before the call
---@param outputs ropelab.PrologueTensors as `forward` or `backward` gives them
---@param options? ropelab.PrologueCheckOptions
---@return ropelab.PrologueVerdict
function Prologue:check(inputs, outputs, options)
  local where = "prologue:check"
  options = validate.options(where, options, CHECK_OPTIONS)
  local arithmetic = options.arithmetic == nil and "exact" or options.arithmetic
  validate.choice(where, "arithmetic", arithmetic, apply.ARITHMETICS)
  local call, results =
    read_call(where, self, inputs, validate.type(where, "outputs", outputs, "table"), options)
  local missing = {}
  for _, name in ipairs(validate.sorted_keys(results)) do
    local read = call.backward and "backward." or "inputs."
    require_distinct(where, read .. name, (options.backward or inputs)[name], outputs[name])
    if not outputs[name] then
      missing[#missing + 1] = name
      call.t[call.backward and "d" .. name or calls.NAMES[name].out] = nil
    end
  end
  local verdict, find_cause = check.call(call, arithmetic, read_before(where, call, options.before))
  if find_cause then
    find_cause()
  end
  if missing[1] then
    table.insert(verdict.warnings, "not given, and so not checked: " .. table.concat(missing, ", "))
  end
  return verdict
end

return check
