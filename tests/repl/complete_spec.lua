local complete = require "ropelab.repl.complete"
local rl = require "ropelab"
local support = require "support"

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
    ["sample.rl.rope { head_"] = "dim",
    ["x = sample.rl.rope({ base = f(1, { 2 }), head_"] = "dim",
    ["sample.rl.sweep {\n  name = 'a, }', -- b {\n  basel"] = "ine",
    ["sample.rl.sweep {\n"] = "  ",
    ["sample.rl.sweep { case = function(p) if p then return {} end end, budget_"] = "us",
    ["sample.rl.sweep { case = function(p) local a, basel"] = "",
    ["sample.rl.sweep { name = basel"] = "",
    ["sample.rl.sweep { name = collectg"] = "arbage",
    ["sample.rl.sweep { baseline = 'a', basel"] = "",
    ["sample.rl.sweep { grid = { basel"] = "",
    ["sample.rl.randn({ 2, 3 }, { dt"] = "ype",
    ["sample.rl.randn({ dt"] = "",
    ["sample.rl.randn { collectg"] = "arbage",
    ["sample.rope:forward(x, { inpl"] = "ace",
    ["sample.rope.forward(sample.rope, x, { inpl"] = "ace",
    ["sample.freed:sum(1, { ke"] = "ep",
    ["sample.rl.rope { pairing = 'inter"] = "leaved",
    ["sample.make():forward(x, { inpl"] = "",
    ["}) end { zz"] = "",
  } do
    it(("adds %q to %q"):format(addition, line), function()
      assert.same({ addition }, { (complete(line)) })
    end)
  end

  it("offers every function's options, and only those that it takes", function()
    for _, name in ipairs { "rope", "sweep", "tune", "operator", "rope_case", "points" } do
      local _, listing = complete(("sample.rl.%s { "):format(name))
      for key in listing:gmatch "%S+" do
        local _, problem = pcall(rl[name], { [key] = io.stdout })
        assert.not_matches("unknown option", tostring(problem))
      end
      assert.matches("unknown option", select(2, pcall(rl[name], { absent = 1 })))
    end
  end)

  it("completes a path to a string that opens the file, whatever its name holds", function()
    local names = { "a b.cu", 'b"q', "c'q", "d\\e", "e\27[2J", "f\255", "gé", "h\n1", "i%]" }
    local files = { [".hidden"] = "", ["zé"] = "", ["zè"] = "" }
    for _, name in ipairs(names) do
      files[name] = name
    end
    support.with_folder(files, function(folder)
      for _, name in ipairs(names) do
        for _, quote in ipairs { '"', "'" } do
          local typed = quote .. folder .. "/" .. name:sub(1, 1)
          local addition = complete("f { file = " .. typed)
          assert.not_matches("%c", addition)
          assert.equal(name, support.read(loadstring("return " .. typed .. addition .. quote)()))
        end
      end
      assert.equal("/", (complete('"' .. folder)))
      assert.equal("idden", (complete('"' .. folder .. "/.h")))
      assert.same({ "", "zè  zé\n" }, { complete('"' .. folder .. "/z") })
      assert.not_matches("hidden", select(2, complete('"' .. folder .. "/")))
      assert.equal("", (complete('"' .. folder .. "/absent/")))
    end)
  end)

  it("lists the public members when they share nothing more", function()
    for line, member in pairs { ["sample.freed."] = "strides", ["sample.rope:"] = "backward" } do
      local _, listing = complete(line)
      assert.matches(member, listing)
      assert.not_matches("%f[%w_]_", listing)
    end
  end)
end)
