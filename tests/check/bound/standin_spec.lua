local bound = require "ropelab.check.bound"
local handle = require "ropelab.tensor.handle"
local helpers = require "check.bound.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"

local expect, tensor = helpers.expect, helpers.tensor

local function inside(body)
  bound.evaluate("test", function(t)
    body(t.x)
    return {}
  end, { x = tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, "bf16") })
end

local function inexact(expected)
  return expected.bound:gt(0):totable()
end

describe("a stand-in", function()
  it("supports or refuses every method and operator of tensors", function()
    inside(function(x)
      for name in pairs(handle.methods) do
        assert.is_function(x[name], name)
      end
      for name, method in pairs(handle.metatable) do
        assert.is_true(type(method) ~= "function" or getmetatable(x)[name] ~= nil, name)
      end
    end)
  end)

  it("has the fields that the tensor would", function()
    inside(function(x)
      assert.same(
        { { 2, 3 }, "bf16", "cpu", 6, 12 },
        { x.shape, x.dtype, x.device, x:numel(), x:nbytes() }
      )
      assert.same({ "bf16", "f64", "bool" }, { (x * 2).dtype, x:sum(1).dtype, x:lt(2).dtype })
    end)
  end)

  it("gives Lua only exact values", function()
    inside(function(x)
      assert.same({ 6, { 1, 2, 3 }, 2 }, { x:get(2, 3), x:select(1, 1):totable(), x:gt(4):sum() })
      refuses("tensor:get: a Lua number cannot carry the error", function()
        x:sum():get()
      end)
      refuses("tensor:totable: a Lua number cannot carry the error", function()
        x:exp():totable()
      end)
    end)
  end)

  it("names what has no bound", function()
    inside(function(x)
      refuses("tensor:bitcast has no error bound", function()
        x:bitcast "u8"
      end)
      refuses("tensor:address has no error bound", function()
        x:address()
      end)
      refuses("rounding could change an index", function()
        x:index_select(2, (x:select(1, 1) / 3):to { dtype = "i32" })
      end)
      refuses("use lt or gt", function()
        assert(x:sum() < x:max())
      end)
    end)
  end)

  it("points from what tensors lack to what they have", function()
    for hint, body in pairs {
      ["as in x:gt(0)"] = function(x)
        return x > 0
      end,
      ["write a - (a / b):floor() * b"] = function(x)
        return x % 2
      end,
      ['no method or field "sigmod"; did you mean "sigmoid"?'] = function(x)
        return x:sigmod()
      end,
      ["x:sqrt()"] = math.sqrt,
    } do
      assert.error_matches(function()
        inside(body)
      end, hint, 1, true)
    end
  end)

  it("cannot be written to a captured tensor, or outlive its reference", function()
    local outside, kept = tensor { 0, 0, 0 }, nil
    inside(function(x)
      kept = x
      refuses("cannot write to a tensor that was made outside", function()
        outside:copy(x:select(1, 1))
      end)
    end)
    refuses("used after that call of it has returned", function()
      kept:exp()
    end)
  end)

  it("carries errors through writes to views, and leaves the input alone", function()
    local x = tensor({ { 1, 2 }, { 3, 4 }, { 5, 6 } }, "f64")
    local expected = expect(function(t)
      local earlier = t.x:transpose(1, 2)
      t.x:narrow(1, 2, 2):copy(t.x:select(1, 1) * 3)
      t.x:set(3, 1, 7):set(1, 1, 0.1)
      return earlier
    end, { x = x })
    assert.same({ { 0.1, 3, 7 }, { 2, 6, 6 } }, expected.want:totable())
    assert.same({ { 1, 1, 0 }, { 0, 1, 1 } }, inexact(expected))
    assert.same({ { 1, 2 }, { 3, 4 }, { 5, 6 } }, x:totable())
  end)

  it("shares no errors with the results made from it", function()
    local expected = expect(function(t)
      local y = t.x * 3
      local copies = { y:abs(), y:clone(), y:to { dtype = "f64" }, rl.may_round(y, "f32") }
      for _, copy in ipairs(copies) do
        copy:fill(0)
      end
      return y
    end, { x = tensor { 1, 2 } })
    assert.same({ { 3, 6 }, { 1, 1 } }, { expected.want:totable(), inexact(expected) })
  end)

  it("moves errors with their elements", function()
    local captured, order = tensor { 8, 9 }, tensor({ 3, 0, 1 }, "i64")
    local expected = expect(function(t)
      local joined = rl.cat { captured, t.x * 3 }
      return joined:view({ 2, 2 }):permute({ 2, 1 }):reshape({ 4 }):index_select(1, order)
    end, { x = tensor { 1, 2 } })
    assert.same({ { 6, 8, 3 }, { 1, 0, 1 } }, { expected.want:totable(), inexact(expected) })
  end)

  it("is what a constructor gives inside a reference, and only there", function()
    local expected = expect(function(t)
      local out = rl.zeros { 3 }
      out:narrow(1, 1, 1):copy(t.x * 3)
      out:narrow(1, 2, 1):copy(rl.tensor({ 2 }):sqrt())
      return out
    end, { x = tensor { 1 } })
    assert.same(
      { { 3, math.sqrt(2), 0 }, { 1, 1, 0 } },
      { expected.want:totable(), inexact(expected) }
    )
    assert.is_false(pcall(inside, error))
    assert.is_true(rl.is_tensor(rl.zeros({ 1 }, { device = "cpu" })))
  end)

  it("keeps index arithmetic exact", function()
    local expected = expect(function()
      local i = rl.arange(6, { dtype = "f32" })
      return i - (i / 3):floor() * 3 + (i * 0.5):floor()
    end, {})
    assert.same({ 0, 1, 3, 1, 3, 4 }, expected.want:totable())
    assert.is_nil(expected.bound)
  end)
end)

describe("evaluating a reference", function()
  it("takes plain tensors and numbers as results", function()
    local plain = tensor { 1, 2 }
    local expected = bound.evaluate("test", function()
      return { plain = plain, number = 1 / 3 }
    end, {})
    assert.is_true(helpers.judge(plain, expected.plain).ok)
    assert.is_true(helpers.judge(tensor(1 / 3), expected.number).ok)
    bound.free(expected)
    assert.same({ 1, 2 }, plain:totable())
  end)

  it("names what is wrong with its results or options", function()
    local inputs = { x = tensor { 1 } }
    refuses("op: the reference must return a table of its outputs by name, got a tensor", function()
      bound.evaluate("op", function(t)
        return t.x
      end, inputs)
    end)
    refuses('the reference\'s result "y" must be a tensor or a number, got true', function()
      bound.evaluate("op", function()
        return { y = true }
      end, inputs)
    end)
    refuses("arithmetic must be one of dtype, exact", function()
      bound.evaluate("op", tostring, inputs, { arithmetic = "fast" })
    end)
    refuses("rl.may_round: the dtype to round to must be a floating one", function()
      rl.may_round(inputs.x, "i8")
    end)
  end)

  it("leaves no memory behind, without the collector", function()
    local x = helpers.draw({ 8, 64 }, "ordinary", "f32", 1)
    collectgarbage()
    collectgarbage "stop"
    local before = rl.memory_in_use()
    local expected = bound.evaluate("test", function(t)
      local y = rl.where(t.x:gt(0.1), t.x, -math.huge):exp() / 3
      return { y = y:matmul(t.x:transpose(1, 2)):mean() * t.x:to { dtype = "bf16" } }
    end, { x = x })
    local got = expected.y.want:to { dtype = "f32" }
    assert.is_true(helpers.judge(got, expected.y, x).ok)
    got:free()
    bound.free(expected)
    local after = rl.memory_in_use()
    collectgarbage "restart"
    assert.equal(before, after)
  end)
end)
