local help = require "ropelab.repl.help"
local refuses = require "support.refuses"
local rl = require "ropelab"

local function assert_has(text, ...)
  for _, part in ipairs { ... } do
    assert.matches(part, text, 1, true)
  end
  for line in text:gmatch "[^\n]+" do
    assert.is_true(#line <= 80, line)
  end
end

describe("help", function()
  it("describes a function with its options, inherited ones too", function()
    assert_has(help(rl.bench), "rl.bench(run, options?)", "Times a function.", "bytes?", '"steady"')
    assert.equal(help(rl.bench), help "bench")
  end)

  it("covers every public function, in the overview and alone", function()
    local overview = help()
    for name, value in pairs(rl) do
      if type(value) == "function" then
        assert_has(overview, "rl." .. name .. "(")
        assert_has(help(value), "rl." .. name .. "(")
        assert.matches("\n\n%S", help(value))
      end
    end
  end)

  it("lists an object's fields and methods, but no private ones", function()
    local x, rope = rl.zeros { 1, 1, 1, 2 }, rl.rope { head_dim = 2 }
    assert_has(help(x), "strides", ":narrow(dim, first, length)", ":clone()")
    assert_has(help(rope), "rotary_dim", ":forward(x, options?)")
    assert_has(help(rope.forward), "rope:forward(x, options?)", "cu_seqlens?")
    assert_has(help(rope:check(x, x)), "max_ulp")
    assert.not_matches("%f[%w_]_", help(x) .. help(rope) .. help "Kernel")
  end)

  it("describes a type by name", function()
    assert_has(help "Timing", "median_us", "samples")
  end)

  it("spells out an alias that takes several lines", function()
    assert_has(help "Cause", '"correct"', '"unknown"')
    assert_has(help "RopeDefinition", "fun(x: Tensor, y: Tensor")
  end)

  it("reads the annotations in a user's file", function()
    ---Doubles a number.
    ---@param n number any at all
    local function double(n)
      return 2 * n
    end
    assert_has(help(double), "double(n)", "Doubles a number.", "any at all")
    assert_has(help(print), "written in C")
  end)

  it("says when there is nothing to describe", function()
    refuses('did you mean "bench"', function()
      help "bnch"
    end)
    refuses("the argument is nil", function()
      help(rl.bnch)
    end)
  end)
end)
