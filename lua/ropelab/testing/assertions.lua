-- assert.close and assert.rope_matches.
local assertions = {}

---Registers an assertion that holds when `judge` gives a passing verdict on its arguments.
---@param name string
---@param judge fun(...): table
local function register(name, judge)
  local luassert, util = require "luassert", require "luassert.util"
  luassert:register("assertion", name, function(state, arguments, level)
    local ok, verdict = pcall(judge, unpack(arguments, 1, arguments.n))
    if not ok then
      -- The library took luassert for the user, so move the error to the spec's line.
      local message = tostring(verdict):gsub("^[^\n]-assert%.lua:%d+: ", "")
      error(message, (level or util.errorlevel()) + 1)
    end
    local expectation = state.mod and "expected a match" or "expected a mismatch"
    -- Reading a missing field of the state would chain it as a modifier.
    state.failure_message = rawget(state, "failure_message")
      or expectation .. ", got " .. tostring(verdict)
    return verdict.ok
  end)
end

function assertions.register()
  register("close", function(got, want, options)
    return require("ropelab").compare(got, want, options)
  end)
  register("rope_matches", function(rope, x, y, options)
    if type(rope) ~= "table" or not rope.check then
      require("ropelab.validate").fail("assert.rope_matches", "rope", "a plan from rl.rope", rope)
    end
    return rope:check(x, y, options)
  end)
end

return assertions
