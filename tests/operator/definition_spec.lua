local helpers = require "operator.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"

local function giving(value)
  return function()
    return value
  end
end

local function tensors(dtype)
  local options = { dtype = dtype }
  local t = { x = rl.randn({ 4, 96 }, options), w = rl.randn({ 96 }, options) }
  t.y = rl.empty({ 4, 96 }, options)
  helpers.right(t, { width = 96, eps = 1e-6 })
  return t
end

describe("rl.operator", function()
  it("refuses a bad definition at once", function()
    for message, changes in pairs {
      ["name must be one line of text"] = { name = 3 },
      ["reference must be a function"] = { reference = false },
      ['did you mean "flops"'] = { flop = giving(1) },
      ["params.rows must be a value, or a list of at least one"] = { params = { rows = {} } },
      ["a name other than device and config"] = { params = { device = "cpu" } },
      ["dtype must be one of"] = { params = { dtype = { "bf17" } } },
      ["the result of inputs must be a table"] = { inputs = giving(nil) },
      ["each key of inputs must be a string"] = { inputs = giving { { 2 } } },
      ["outputs is empty"] = { outputs = giving {} },
      ["outputs.y must be a table, got 4"] = { outputs = giving { y = 4 } },
      ["outputs.y.shape[1] must be a positive integer"] = { outputs = giving { y = { 1.5 } } },
      ["or { shape = ..., dtype = ... }"] = { outputs = giving { y = { { 2 }, "f32" } } },
      ["inputs.i is i32, so it needs a fill"] = {
        inputs = giving { i = { shape = { 2 }, dtype = "i32" } },
      },
      ["inputs.x.fill must be one of"] = { inputs = giving { x = { shape = {}, fill = "big" } } },
      ["x is updated in place, but is bf16 [4, 96] in inputs and bf16 [4]"] = {
        outputs = giving { x = { 4 } },
      },
    } do
      local ok, problem = pcall(helpers.rmsnorm, changes)
      assert.is_false(ok, message)
      assert.matches(message, problem, 1, true)
    end
  end)

  it("names a misspelt parameter or input at the user's line", function()
    refuses('no parameter "widht"; did you mean "width"', function()
      helpers.rmsnorm {
        inputs = function(p)
          return { x = { p.rows, p.widht } }
        end,
      }
    end)
    refuses('the reference has no input "y"', function()
      local operator = helpers.rmsnorm {
        reference = function(t)
          return { y = t.y }
        end,
      }
      operator:check(tensors "bf16")
    end)
  end)

  it("blames a bad reference on the definition, not on the implementation", function()
    for message, reference in pairs {
      ["the reference must give y, but gives { out }"] = function(t)
        return { out = t.x }
      end,
      ["gives z, which is not among the outputs"] = function(t)
        return { y = t.x, z = t.x }
      end,
      ["gives y the shape [1], but outputs says [1, 1], at "] = function(t)
        return { y = t.x:sum(-1) }
      end,
      ["bitcast"] = function(t)
        return { y = (t.x * 3):bitcast "i64" }
      end,
    } do
      local operator = helpers.rmsnorm { reference = reference }
      operator:register("right", { run = helpers.right })
      assert.error_matches(function()
        operator:conform "right"
      end, message, 1, true)
    end
  end)

  it("prints its tensors and implementations", function()
    local operator = helpers.rmsnorm()
    operator:register("mine", { run = helpers.right })
    assert.matches("input +x: bf16 %[4, 96%].*output +y: .*impls +mine$", tostring(operator))
  end)
end)

describe("an operator's check", function()
  local operator = helpers.rmsnorm()

  it("takes the dtype from the tensors, and needs no tolerance", function()
    for _, dtype in ipairs { "f32", "f16", "bf16" } do
      local t = tensors(dtype)
      assert.operator_matches(operator, t)
      assert.close(t.y, operator:reference({ x = t.x, w = t.w }).y)
      helpers.normalise(t, { width = 95, eps = 1e-6 })
      assert.is_not.operator_matches(operator, t)
    end
  end)

  it("shows where the error lies", function()
    local t = tensors "f32"
    t.y:select(1, 3):narrow(1, 65, 32):fill(0)
    local verdict = operator:check(t)
    assert.same({ false, 32, "y" }, { verdict.ok, verdict.mismatches, verdict.worst.tensor })
    assert.matches("within [3, 65..96] of shape [4, 96]", tostring(verdict), 1, true)
  end)

  it("refuses tensors and parameters that do not fit", function()
    local t = tensors "f32"
    for message, arguments in pairs {
      ["x must be f32 [5, 96]"] = { t, { rows = 5, dtype = "f32" } },
      ["w must be f16 [96]"] = { t, { dtype = "f16" } },
      ["y must be a tensor, got nil"] = { { x = t.x, w = t.w } },
      ['has no tensor "out"'] = { { x = t.x, w = t.w, out = t.y } },
      ['did you mean "rows"'] = { t, { row = 4 } },
      ["rows must be an integer"] = { t, { rows = 0.5 } },
      ["dtype must be one of bf16,f16,f32"] = { t, { dtype = "f64" } },
      ["arithmetic must be one of"] = { t, {}, { arithmetic = "fast" } },
    } do
      refuses(message, function()
        operator:check(unpack(arguments))
      end)
    end
    refuses("call methods with a colon", function()
      operator.check(t)
    end)
  end)
end)

describe("an operator's implementations", function()
  it("prepare once for each distinct problem, and decline with their reason", function()
    local operator, prepared, t = helpers.rmsnorm(), 0, tensors "f32"
    refuses("no implementation yet", function()
      operator:case()
    end)
    operator:register("mine", {
      supports = function(p)
        return p.dtype == "f32", "f32 only"
      end,
      prepare = function(p)
        prepared = prepared + 1
        return p.config.value or 0
      end,
      run = function(given, _, value)
        given.y:fill(value)
      end,
    })
    for _, value in ipairs { 1, 2, 1 } do
      operator:run("mine", t, { config = { value = value } })
      assert.equal(value, t.y:get(1, 1))
    end
    assert.equal(2, prepared)
    refuses("does not support this call: f32 only", function()
      operator:run("mine", tensors "f16")
    end)
  end)
end)
