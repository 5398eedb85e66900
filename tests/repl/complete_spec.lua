local complete = require "ropelab.repl.complete"
local rl = require "ropelab"

describe("completion", function()
  local calls

  before_each(function()
    calls = 0
    local function count()
      calls = calls + 1
    end
    local freed = rl.zeros { 2 }
    freed:free() -- reading any field of it would raise
    -- A spec's own _G is not the one that the REPL sees.
    getfenv(complete).sample = {
      rl = rl,
      freed = freed,
      rope = rl.rope { head_dim = 2 },
      verdict = rl.compare(rl.zeros { 1 }, rl.zeros { 1 }),
      rows = { { median_us = 1, _hidden = 2 } },
      trap = setmetatable({ own = 1 }, { __index = count, __pairs = count, __metatable = false }),
      make = count,
      word = "text",
    }
  end)

  after_each(function()
    getfenv(complete).sample = nil
    assert.equal(0, calls)
  end)

  for line, addition in pairs {
    ["x = collectg"] = "arbage",
    ["whi"] = "le",
    ["print(sample.rl.ben"] = "ch",
    ["'a' ..sample.rl.ran"] = "d",
    ["sample.freed.sh"] = "ape",
    ["sample.freed:tot"] = "able",
    ["sample.freed:sh"] = "",
    ["sample.freed._"] = "",
    ["sample.rope:forw"] = "ard",
    ["sample.rope.head"] = "_dim",
    ["sample.verdict.worst.al"] = "lowed",
    ["sample.rows[1]."] = "median_us",
    ["sample.word:up"] = "per",
    ["sample.trap."] = "own",
    ["sample.trap.absent.a"] = "",
    ["sample.make().a"] = "",
    ["absent.a"] = "",
    ["x = 'collectg"] = "",
    ["x = 'it\\'s collectg"] = "",
    ["x = [[collectg"] = "",
    ["x = 1 -- collectg"] = "",
    ["x = t['a'] - collectg"] = "arbage",
    [""] = "  ",
  } do
    it(("adds %q to %q"):format(addition, line), function()
      assert.same({ addition }, { (complete(line)) })
    end)
  end

  it("lists the public members when they share nothing more", function()
    for line, member in pairs { ["sample.freed."] = "strides", ["sample.rope:"] = "backward" } do
      local _, listing = complete(line)
      assert.matches(member, listing)
      assert.not_matches("%f[%w_]_", listing)
    end
  end)
end)
