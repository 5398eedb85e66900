local rl = require "ropelab"
local settings = require "ropelab.base.settings"

describe("the reason in a row", function()
  after_each(function()
    settings.failed = false
  end)

  local printing = setmetatable({}, {
    __tostring = function()
      return "its own words"
    end,
  })
  local cyclic = { code = 7, "no room" }
  cyclic.self = cyclic

  for reason, raised in pairs {
    ["an error was raised with no message"] = {},
    ["a table was raised as an error: {code=7, no room, self=(a table)}"] = { cyclic },
    ["too wide"] = { { message = "too wide" } },
    ["its own words"] = { printing },
    ["false was raised as an error"] = { false },
  } do
    it("is: " .. reason, function()
      -- From the case, the first check, and the timing.
      local results = rl.sweep {
        grid = { calls = { 0, 1, 3 } },
        case = function(p)
          local function count()
            if p.calls <= 1 then
              error(raised[1])
            end
            p.calls = p.calls - 1
          end
          return p.calls == 0 and count() or { impls = { count = count } }
        end,
        device = "cpu",
        budget_us = 100,
      }
      for i = 1, 3 do
        assert.same({ "error", reason }, { results.rows[i].status, results.rows[i].reason })
      end
    end)
  end
end)
