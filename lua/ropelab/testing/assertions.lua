-- busted's assertions on tensors and operators.
require "ropelab" -- gives tensors their methods
local compare = require "ropelab.check.compare"
local errors = require "ropelab.base.errors"
local merge = require("ropelab.base.tables").merge
local mismatches = require "ropelab.check.mismatches"
local operator = require "ropelab.operator"
local validate = require "ropelab.base.validate"

---Gives whether its arguments match, and an account of them. A third result of true says that
---nothing was judged, which is no match and no mismatch either.
---@alias ropelab.Assertion fun(...): boolean, string, boolean?

local assertions = {}

---Registers an assertion that holds when `test` says so.
---@param name string
---@param test ropelab.Assertion
local function register(name, test)
  local luassert, util = require "luassert", require "luassert.util"
  luassert:register("assertion", name, function(state, arguments, level)
    local ok, matches, account, is_unjudged = pcall(test, unpack(arguments, 1, arguments.n))
    if not ok then
      -- The library took luassert for the user, so move the error to the spec's line. One from
      -- the user's own function has its place already.
      local message, moved = tostring(matches):gsub("^[^\n]-assert%.lua:%d+: ", "")
      if moved == 0 and message:find "^[^\n]-:%d+: " or type(matches) ~= "string" then
        error(matches, 0)
      end
      error(message, (level or util.errorlevel()) + 1)
    end
    -- A passing assertion prints no account, so its doubts would go unseen.
    for warning in (matches and state.mod and account or ""):gmatch "\n  warning: ([^\n]*)" do
      errors.warn("assert.%s: %s", name, warning)
    end
    local expectation = state.mod and "expected a match" or "expected a mismatch"
    if is_unjudged and not state.mod then
      matches, account = true, "no result to judge: " .. account
    end
    -- Reading a missing field of the state would chain it as a modifier.
    state.failure_message = rawget(state, "failure_message") or expectation .. ", got " .. account
    return matches
  end)
end

---@param got ropelab.Tensor
---@param want ropelab.Tensor
---@param options? table
---@return boolean ok
---@return string account
local function close(got, want, options)
  local verdict = compare(got, want, options)
  local where = verdict.mismatches > 0 and "\n" .. mismatches.describe(got, want, options) or ""
  return verdict.ok, tostring(verdict) .. where
end

---@param where string
---@param value any
local function require_operator(where, value)
  if not operator.is_operator(value) then
    validate.fail(where, "its first argument", "an operator from rl.operator", value)
  end
end

---@param subject ropelab.Operator
---@param name string
---@param options? ropelab.ConformOptions
---@return boolean ok
---@return string account
---@return boolean is_unjudged
local function conforms(subject, name, options)
  if type(subject) ~= "table" or type(subject.conform) ~= "function" then -- as a built-in one has
    require_operator("assert.conforms", subject)
  end
  local verdict = subject:conform(name, options)
  local is_unjudged = not verdict.ok and (verdict.check == nil or verdict.check == "error")
  return verdict.ok, tostring(verdict), is_unjudged
end

---@param subject ropelab.Operator
---@param t table|string the inputs and outputs, or an implementation to run on drawn inputs
---@param p? ropelab.Params
---@param options? table those of `check` for tensors, and of `conform` for an implementation
---@return boolean ok
---@return string account
---@return boolean? is_unjudged
local function operator_matches(subject, t, p, options)
  require_operator("assert.operator_matches", subject)
  if type(t) == "string" then
    return conforms(subject, t, merge(options or {}, { case = { params = p } }))
  end
  local verdict = subject:check(t, p, options)
  return verdict.ok, tostring(verdict)
end

function assertions.register()
  register("close", close)
  register("conforms", conforms)
  register("operator_matches", operator_matches)
  for _, builtin in ipairs(require "ropelab.ops") do
    for name, test in pairs(builtin.assertions) do
      register(name, test)
    end
  end
end

return assertions
