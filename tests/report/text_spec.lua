local formats = require("ropelab.report").formats
local json = require "ropelab.base.json"
local printable = require "ropelab.base.printable"
local saved = require "report.saved"
local support = require "support"
local text = require "ropelab.report.text"

local ODD = "é\27[2J\7\194\155\155\239\191\190\239\191\191\127<&]]>"

local function assert_harmless(output)
  assert.matches("é", output)
  assert.equal(output, require("ropelab.base.utf8").mend(output))
  for _, pattern in ipairs { "[%z\1-\8\11-\31\127]", "\194[\128-\159]" } do
    assert.not_matches(pattern, output)
  end
end

describe("users' text", function()
  it("stays as it is where it is ordinary", function()
    local ordinary = "naïve ½ 日本語 🙂 \194\160 100% a\\b"
    assert.equal(ordinary, printable.line(ordinary))
    assert.equal("a\n\tb", printable.lines "a\n\tb")
  end)

  it("is shortened between characters, however long", function()
    assert.equal(("é"):rep(397) .. "...", text.shorten(("é"):rep(1000), 400))
  end)

  for name, format in pairs(formats) do
    it("is harmless in " .. name, function()
      local results = saved.sweep(ODD, ODD, {
        saved.row({ [ODD] = ODD, fixed = ODD }, ODD, 2, { warnings = { ODD }, mode = ODD }),
        saved.row({ [ODD] = 2, fixed = ODD }, ODD, nil, { status = "error", reason = ODD }),
      })
      results.header = { device_name = ODD, script = ODD }
      local output = format.render({ results }, {})
      assert_harmless(output)
      if name == "svg" or name == "html" then
        assert.not_matches("\239\191[\190\191]", output)
        assert.not_matches("]]>", output, 1, true)
      end
    end)
  end

  it("keeps its controls in JSON, as escapes", function()
    local name = "\27\194\155\127"
    local output = formats.json.render({ saved.sweep(name, nil, { saved.row({}, "x", 1) }) }, {})
    assert.equal(name, json.decode(output, "")[1].sweep)
  end)

  local SWEEP = "rl.sweep { name = odd, grid = { n = { odd } }, device = 'cpu', case = %s }"
  for what, words in pairs {
    ["an error"] = { "-e", "error(odd)" },
    ["a path"] = { "report", ODD },
    ["a dry run"] = { "--dry-run", "-e", SWEEP:format "print" },
    ["an unprinted failure"] = { "-e", SWEEP:format "function() error(odd) end" },
    ["a restart's warning"] = { "-e", SWEEP:format "function() os.exit(9) end" },
    ["a race"] = { "-e", "print(rl.race({ [odd] = os.clock, b = os.clock }, options))" },
  } do
    it("is harmless in " .. what, function()
      local prelude = ("local odd, options = %q, { device = 'cpu', budget_us = 500 } "):format(ODD)
      words[#words] = (words[1] == "report" and "" or prelude) .. words[#words]
      local result = support.ropelab(words)
      assert_harmless(result.stdout .. result.stderr)
    end)
  end
end)
