-- assert.close and assert.rope_matches.
require "ropelab" -- gives tensors and plans their methods
local compare = require("ropelab.verdict").compare
local judge = require "ropelab.rope.judge"
local mismatches = require "ropelab.testing.mismatches"
local plan = require "ropelab.rope.plan"
local rope_trial = require "ropelab.testing.rope_trial"
local validate = require "ropelab.validate"

local assertions = {}

---Registers an assertion that holds when `test` says so.
---@param name string
---@param test fun(...): boolean, string whether its arguments match, and an account of them
local function register(name, test)
  local luassert, util = require "luassert", require "luassert.util"
  luassert:register("assertion", name, function(state, arguments, level)
    local ok, matches, account = pcall(test, unpack(arguments, 1, arguments.n))
    if not ok then
      -- The library took luassert for the user, so move the error to the spec's line. One from
      -- the user's own function has its place already.
      local message, moved = tostring(matches):gsub("^[^\n]-assert%.lua:%d+: ", "")
      if moved == 0 and message:find "^[^\n]-:%d+: " or type(matches) ~= "string" then
        error(matches, 0)
      end
      error(message, (level or util.errorlevel()) + 1)
    end
    local expectation = state.mod and "expected a match" or "expected a mismatch"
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

---@param rope any
---@param x ropelab.Tensor|ropelab.Tensor[]
---@param y any the output, or what makes it: a function of x and y, or an implementation's name
---@param options? ropelab.CheckOptions
---@return boolean ok
---@return string account
local function rope_matches(rope, x, y, options)
  if not pcall(plan.state, "assert.rope_matches", rope) then
    validate.fail("assert.rope_matches", "rope", "a plan from rl.rope", rope)
  end
  local is_impl = type(y) == "function" or type(y) == "string"
  if not is_impl and type(y) ~= "table" then
    local expected = "the output, a function(x, y) or an implementation's name"
    validate.fail("assert.rope_matches", "y", expected, y)
  end
  local result, context = (is_impl and rope_trial or judge.output)(rope, x, y, options)
  local lines = { result.reason and "FAILED: " .. result.reason or tostring(result) }
  lines[#lines + 1] = not result.cause and result.finding or nil
  lines[#lines + 1] = context
  return result.ok, table.concat(lines, "\n  ")
end

function assertions.register()
  register("close", close)
  register("rope_matches", rope_matches)
end

return assertions
