-- What a conformance verdict says of its own reach, and whom it blames.
local rl = require "ropelab"

local KEEP = { keep = true }
local FEW = { device = "cpu", cases = 0 }

-- `changes` may have `where`, `most` for the largest n, and `dtype` for the output.
local function unary(reference, run, changes)
  changes = changes or {}
  local operator = rl.operator {
    name = "unary",
    params = { n = 8 },
    where = changes.where or function(p)
      return p.n <= (changes.most or 128)
    end,
    inputs = function(p)
      return { x = { 4, p.n } }
    end,
    outputs = function(p)
      return { y = { shape = { 4, p.n }, dtype = changes.dtype } }
    end,
    reference = function(t)
      return { y = reference(t.x) }
    end,
  }
  operator:register("mine", {
    run = run or function(t)
      t.y:copy(reference(t.x))
    end,
  })
  return operator
end

local function conform(...)
  local verdict = unary(...):conform("mine", FEW)
  return verdict, tostring(verdict)
end

local function double(x)
  return x * 2
end

local function nothing() end

describe("a conformance verdict", function()
  it("says how far each size was tested", function()
    local verdict, text = conform(function(x)
      return x + x:unsqueeze(2):expand({ 4, x.shape[2], x.shape[2] }):clone():max(2)
    end, nil, { most = 1000 })
    assert.is_true(verdict.ok and verdict.too_large > 0, text)
    assert.same({ n = { least = 1, most = 257 } }, verdict.sizes)
    assert.matches("sizes tested: n 1 to 257\n  %d+ cases left out as too large", text)
    local _, narrow = conform(double, nil, {
      where = function(p)
        return p.n == 8
      end,
    })
    assert.matches("sizes tested: n only 8", narrow)
  end)

  it("warns once where both sides give NaN", function()
    local verdict, text = conform(function(x)
      return x:log()
    end)
    assert.is_true(verdict.ok, text)
    assert.equal(1, select(2, text:gsub("both give NaN[^\n]*with fill", "")), text)
    assert.not_matches("bound is", text)
  end)

  it("blames a reference that is all NaN, and not its bound", function()
    local verdict, text = conform(function(x)
      return (-(x * x) - 1):sqrt()
    end, nothing)
    assert.is_false(verdict.ok)
    assert.matches("the reference gives NaN for every element.*fill", text)
    assert.not_matches("bound", text)
  end)

  it("blames a reference that overflows, unless that does no harm", function()
    local _, text = conform(function(x)
      return ((x * 4):exp() + 1):log()
    end, function(t)
      t.y:copy(rl.maximum(t.x * 4, 0) + ((-4 * t.x:abs()):exp() + 1):log())
    end)
    assert.matches("the reference overflows f64 in tensor:exp", text)
    local function logistic(x)
      return 1 / (1 + (x * -4):exp())
    end
    assert.conforms(unary(logistic), "mine", FEW)
    local wrong = unary(logistic, function(t)
      t.y:fill(0.5)
    end)
    local case = { contents = "hundreds", params = { n = 100 } }
    assert.equal("values", wrong:conform("mine", { device = "cpu", case = case }).check)
  end)

  it("passes a kernel that divides by zero where its reference does", function()
    local function scaled(x)
      return x / x:abs():max(-1, KEEP):to { dtype = x.dtype } * 127
    end
    local function normalised(x)
      return x / (x * x):sum(-1, KEEP):sqrt()
    end
    local function standardised(x)
      local centred = x * 0.1 - (x * 0.1):mean(-1, KEEP):to { dtype = x.dtype }
      return centred / (centred * centred):mean(-1, KEEP):sqrt()
    end
    local function clamping(t) -- as fmaxf, which drops a NaN
      local y = scaled(t.x):round()
      t.y:copy(rl.where(y:eq(y), y, -127))
    end
    assert.conforms(unary(normalised), "mine", FEW)
    assert.conforms(
      unary(standardised, nil, {
        where = function(p)
          return p.n > 4 and p.n <= 128
        end,
      }),
      "mine",
      FEW
    )
    for _, dtype in ipairs { "f32", "i8" } do
      assert.conforms(
        unary(function(x)
          return scaled(x):round():to { dtype = dtype }
        end, clamping, { dtype = dtype }),
        "mine",
        FEW
      )
    end
  end)

  it("finds a fault at zero", function()
    local verdict = conform(function(x)
      return x:gt(0)
    end, function(t)
      t.y:copy(t.x:ge(0))
    end)
    assert.same({ "values", "sparse" }, { verdict.check, verdict.case.contents })
  end)

  it("tells an output that was never written from a wrong one", function()
    for _, dtype in ipairs { "f32", "i32", "u8" } do
      assert.matches(
        "y was never written.*t%.y:copy",
        (select(2, conform(double, nothing, { dtype = dtype })))
      )
    end
    local _, text = conform(double, function(t)
      t.y:fill(0)
    end)
    assert.not_matches("never written", text)
  end)

  it("refuses an assignment to an output", function()
    local verdict, text = conform(double, function(t)
      t.y = t.x * 2
    end)
    assert.equal("error", verdict.check)
    assert.matches("run assigned to t.y, which writes nothing; use t.y:copy", text, 1, true)
  end)
end)

describe("a negated assertion on an implementation", function()
  it("holds only for a wrong result", function()
    local operator = unary(double, nothing)
    operator:register("raises", { run = error })
    operator:register("declines", { run = nothing, supports = nothing })
    assert.is_not.conforms(operator, "mine", FEW)
    assert.is_not.operator_matches(operator, "mine", { n = 3 })
    for _, name in ipairs { "raises", "declines" } do
      assert.error_matches(function()
        assert.is_not.conforms(operator, name, FEW)
      end, "no result to judge")
      assert.error_matches(function()
        assert.is_not.operator_matches(operator, name, { n = 3 })
      end, "no result to judge")
    end
  end)
end)
