local cases = require "ropelab.ops.rope.case"
local devices = require "support.devices"
local helpers = require "ops.rope.conform.helpers"
local literal = require "ropelab.operator.literal"
local refuses = require "support.refuses"
local rl = require "ropelab"

local function right(x, y, problem)
  helpers.delegate("forward", x, y, problem)
end

local function right_backward(dy, dx, problem)
  helpers.delegate("backward", dy, dx, problem)
end

local function flat(tensor)
  return tensor:view { -1 }
end

local function with_plan(changes)
  return function(x, y, problem)
    problem.rope:with(changes):forward(x, { out = y })
  end
end

-- Each is a definition, the fields that its verdict must have, and those of its shrunk case.
local WRONG = {
  ["the identity"] = {
    {
      forward = function(x, y)
        y:copy(x)
      end,
    },
    { cause = "identity" },
    { batch = 1, seq = 2, heads = { 1 }, plan = { head_dim = 2 } },
  },
  ["one pairing for both"] = {
    { forward = with_plan { pairing = "half" } },
    { cause = "pairing" },
    { plan = { head_dim = 4, pairing = "interleaved" } },
  },
  ["a fixed base"] = {
    { forward = with_plan { base = 10000 } },
    { cause = "base", value = 10000 },
  },
  ["a distant start"] = {
    {
      forward = function(x, y, problem)
        helpers.delegate("forward", x, y, problem, { offset = 1000 })
      end,
    },
    { cause = "offset", value = 1000 },
  },
  ["one layout for all"] = {
    {
      forward = function(x, y, problem)
        with_plan { layout = #x.shape == 4 and "bshd" or "thd" }(x, y, problem)
      end,
    },
    { cause = "layout" },
  },
  ["a backward that is forward"] = {
    { forward = right, backward = right },
    { cause = "direction" },
  },
  ["a skipped tail"] = {
    {
      forward = function(x, y, problem)
        local whole = x:numel() - x:numel() % 4
        flat(y):narrow(1, 1, whole):copy(flat(problem.rope:forward(x)):narrow(1, 1, whole))
      end,
    },
    { check = "values", mismatches = 2 },
    { seq = 1, heads = { 1 }, plan = { head_dim = 2 } },
  },
  ["adding to the output"] = {
    {
      forward = function(x, y, problem)
        y:copy(y + problem.rope:forward(x))
      end,
    },
    { check = "values" },
  },
  ["a changed input"] = {
    {
      forward = function(x, y, problem)
        right(x, y, problem)
        flat(x):set(1, 0)
      end,
    },
    { check = "input" },
  },
  ["a copy past the end"] = {
    {
      forward = function(x, y, problem)
        local longer = { x:numel() + 1 }
        y:as_strided(longer, { 1 }):copy(x:as_strided(longer, { 1 }))
        right(x, y, problem)
      end,
    },
    { check = "guard" },
  },
  ["a remembered answer"] = {
    {
      prepare = function()
        return {}
      end,
      forward = function(x, y, problem, state)
        state.answer = state.answer or problem.rope:forward(x)
        y:copy(state.answer)
      end,
    },
    { check = "values" },
  },
  ["remembered positions"] = {
    {
      supports = function(problem)
        return problem.positions
      end,
      prepare = function(problem)
        return problem.positions:clone()
      end,
      forward = function(x, y, problem, positions)
        helpers.delegate("forward", x, y, problem, { positions = positions })
      end,
    },
    { check = "values", cause = "positions" },
    { seq = 2 }, -- one token would pass for a wrong offset
  },
  ["positions held in bf16"] = {
    {
      forward = function(x, y, problem)
        local positions = rl.arange(problem.seq, { device = x.device }):to { dtype = "bf16" }
        helpers.delegate("forward", x, y, problem, { positions = positions:to { dtype = "i64" } })
      end,
    },
    { check = "values" },
    { seq = 258 },
  },
  ["an ignored offset"] = {
    {
      supports = helpers.anything,
      forward = function(x, y, problem)
        helpers.delegate("forward", x, y, problem, { offset = false })
      end,
    },
    { check = "values" },
    { call = { offset = 1 } },
  },
  ["ignored strides"] = {
    {
      supports = helpers.anything,
      forward = function(x, y, problem)
        right(problem.inplace and x or x:as_strided(x.shape, x:clone().strides), y, problem)
      end,
    },
    { check = "values" },
    { x = { { pad = 8 } } },
  },
  -- At such positions the bound for f32 angles lets both pass alone.
  ["a backward with other angles"] = {
    {
      supports = function(problem)
        return problem.offset == 2 ^ 24
      end,
      forward = right,
      backward = function(dy, dx, problem)
        helpers.delegate("backward", dy, dx, problem, { offset = problem.offset + 1 })
      end,
    },
    { check = "adjoint" },
  },
  ["a limit of 65,535 rows"] = {
    {
      forward = function(x, y, problem)
        assert(problem.batch <= 65535, "the grid is too tall")
        right(x, y, problem)
      end,
    },
    { check = "error" },
    { batch = 65536, seq = 1 },
  },
}

for device, title in devices.each "rl.conform" do
  describe(title, function()
    it("passes a built-in implementation", function()
      local verdict = rl.conform("fused", { device = device, cases = 20 })
      assert(verdict.ok, tostring(verdict))
      assert.equal(0, verdict.unsupported)
      assert.matches("^ok: .* forward and backward", tostring(verdict))
    end)

    it("tests one that takes only plain problems, and counts the rest", function()
      local seen = {}
      rl.register_rope("plain", {
        arithmetic = "exact",
        prepare = function(problem)
          local rope = problem.rope
          local partial = rope.rotary_dim < rope.head_dim and "partial" or "full"
          seen[table.concat({ problem.dtype, rope.layout, rope.pairing, partial }, " ")] = true
          return helpers.prepare(problem)
        end,
        forward = helpers.forward,
        backward = helpers.backward,
      })
      local verdict = rl.conform("plain", { device = device })
      assert(verdict.ok, tostring(verdict))
      assert.equal(3 * 4 * 2 * 2, #require("ropelab.base.validate").sorted_keys(seen))
      assert.is_true(verdict.passed > 400 and verdict.unsupported > 200)
      assert.matches(verdict.unsupported .. " cases unsupported: .*only plain", tostring(verdict))
    end)

    for _, name in ipairs(require("ropelab.base.validate").sorted_keys(WRONG)) do
      it("rejects, shrinks and reproduces " .. name, function()
        local definition, fields, case = unpack(WRONG[name])
        rl.register_rope("wrong", definition)
        local verdict = rl.conform("wrong", { device = device, cases = 0 })
        local text = tostring(verdict)
        assert(not verdict.ok and verdict.case, text)
        for field, value in pairs(fields) do
          assert.same(value, verdict[field], text)
        end
        for field, value in pairs(case or {}) do
          assert.same(value, verdict.case[field], text)
        end
        local line = assert(text:match "\n  print%(([^\n]*)%)$")
        local again = assert(loadstring("local rl = ... return " .. line))(rl)
        assert.same({ false, verdict.reason }, { again.ok, again.reason })
      end)
    end
  end)
end

describe("rl.conform", function()
  it("is not ok when nothing ran", function()
    rl.register_rope("never", {
      supports = function()
        return false, "not today"
      end,
      forward = right,
    })
    local verdict = rl.conform("never", { cases = 3 })
    assert.same({ false, 0 }, { verdict.ok, verdict.passed })
    assert.same({ ["not today"] = verdict.unsupported }, verdict.reasons)
    assert.matches("nothing ran", tostring(verdict))
  end)

  it("shrinks a random case to the one feature that fails", function()
    rl.register_rope("no_sections", {
      supports = function(problem)
        return problem.positions and #problem.positions.shape == 3
      end,
      forward = function(x, y, problem)
        local time = problem.positions:narrow(1, 1, 1):expand(problem.positions.shape)
        helpers.delegate("forward", x, y, problem, { positions = time })
      end,
    })
    local verdict = rl.conform "no_sections"
    assert.equal("values", verdict.check)
    assert.is_table(verdict.case.plan.sections)
    assert.same({ 1, { 1 }, "f32" }, { verdict.case.batch, verdict.case.heads, verdict.case.dtype })
  end)

  it("gives every call the config, and puts it in the line", function()
    rl.register_rope("tuned", {
      forward = right,
      backward = function(dy, dx, problem)
        (problem.config.FAST and right or right_backward)(dy, dx, problem)
      end,
    })
    local case = { seq = 3, heads = { 1 }, plan = { head_dim = 4 } }
    assert.is_true(rl.conform("tuned", { config = {}, case = case }).ok)
    local verdict = rl.conform("tuned", { config = { FAST = true }, case = case })
    assert.matches("config = { FAST = true }", verdict.reproduce, 1, true)
  end)

  it("prints any random case as Lua that reads back", function()
    for seed = 1, 100 do
      local case = require "ropelab.ops.rope.conform.draw"(seed, 1000)
      assert.same(case, cases.read("spec", loadstring("return " .. literal.source(case))()))
    end
  end)

  it("refuses bad arguments", function()
    local odd = { seq = 1, heads = { 1 }, plan = { head_dim = 3 } }
    for message, arguments in pairs {
      ["impl must be one of"] = { "missing" },
      ['did you mean "seed"'] = { "fused", { sed = 1 } },
      ["cases must be an integer"] = { "fused", { cases = -1 } },
      ["seed must be an integer"] = { "fused", { seed = 0.5 } },
      ["device must be"] = { "fused", { device = "tpu" } },
      ["case must be a table"] = { "fused", { case = 1 } },
      ["case.seq must be an integer"] = { "fused", { case = { plan = {} } } },
      ["case is not a valid call"] = { "fused", { case = odd } },
      ["case runs alone"] = { "fused", { case = odd, seed = 1 } },
    } do
      refuses(message, function()
        rl.conform(arguments[1], arguments[2])
      end)
    end
  end)
end)
