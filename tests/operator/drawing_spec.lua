-- The sizes and the contents that conformance reaches.
local Problem = require "ropelab.operator.problem"
local definitions = require "ropelab.operator.definition"
local devices = require "support.devices"
local drawing = require "ropelab.operator.drawing"
local rl = require "ropelab"

local function define(params, entry, where)
  return definitions.read {
    name = "drawn",
    params = params,
    where = where,
    inputs = function(p)
      return { x = entry(p) }
    end,
    outputs = function()
      return { y = { 1 } }
    end,
    reference = error,
  }
end

-- The parameters of each fixed case that would run on a CPU.
local function fixed(definition)
  local found = {}
  local function add(cases)
    for _, case in ipairs(cases) do
      if drawing.fits(Problem.new(definition, case.params, "cpu"), 1) then
        found[#found + 1] = case.params
      elseif case.instead then
        add(case.instead())
      end
    end
  end
  add(drawing.fixed(definition, "cpu"))
  return found
end

local function has(cases, test)
  for _, p in ipairs(cases) do
    if test(p) then
      return true
    end
  end
  return false
end

local function has_corner(cases, a, b, tile)
  return has(cases, function(p)
    return math.min(p[a], p[b]) > tile and p[a] % 2 == 1 and p[b] % 2 == 1
  end)
end

local function reaches(cases, name, size)
  return has(cases, function(p)
    return p[name] >= size
  end)
end

describe("the fixed cases", function()
  it("have a corner tile, and stay few", function()
    local cases = fixed(define({ r = 64, c = 64, dtype = { "f32", "f16", "bf16" } }, function(p)
      return { p.r, p.c }
    end))
    assert.is_true(has_corner(cases, "r", "c", 256))
    assert.is_true(#cases < 400, #cases)
  end)

  it("have one for each pair of sizes, where all together are too large", function()
    local cases = fixed(define({ a = 4, b = 4, c = 4, d = 4 }, function(p)
      return { p.a, p.b, p.c, p.d }
    end))
    for a, b in ("ab ac ad bc bd cd"):gmatch "(%a)(%a)" do
      assert.is_true(has_corner(cases, a, b, 256), a .. b)
    end
  end)

  it("reach the long edges beside a size that must be a multiple, and of that size", function()
    for _, group in ipairs { 2, 96, 128 } do
      local cases = fixed(define({ rows = 8, width = 4 * group }, function(p)
        return { p.rows, p.width / group, group }
      end))
      assert.is_true(reaches(cases, "rows", group == 2 and 65537 or 4095), group)
      assert.is_true(reaches(cases, "width", 65537), group)
    end
  end)

  it("reach the long edges of a size that divides another, or that another limits", function()
    for _, where in ipairs {
      function(p)
        return p.a % p.b == 0
      end,
      function(p)
        return p.a > p.b
      end,
    } do
      local cases = fixed(define({ a = 32, b = 8 }, function(p)
        return { p.a }
      end, where))
      assert.is_true(reaches(cases, "a", 65537) and reaches(cases, "b", 65537))
    end
  end)
end)

for device, title in devices.each "an input's contents" do
  describe(title, function()
    local function filled(entry, kind)
      local definition = define({}, function()
        return entry
      end)
      local problem = Problem.new(definition, definition.parameters.defaults, device)
      local tensors = problem:allocate().args
      problem:fill(tensors, kind, 1)
      return tensors[1]
    end

    it("have zeros, zero rows and constant rows if sparse", function()
      local x = filled({ 100, 50 }, "sparse")
      local most, least = x:max(-1), x:min(-1)
      assert.is_true((most:eq(0) * least:eq(0)):sum() > 0)
      assert.is_true((most:eq(least) * most:ne(0)):sum() > 0)
      assert.is_true((most:gt(least) * x:eq(0):max(-1)):sum() > 50)
      assert.same({}, filled({}, "sparse").shape)
    end)

    it("have both ends of a range of integers", function()
      local range = { low = -7, high = 10 ^ 6 }
      local x = filled({ shape = { 2, 3 }, dtype = "i32", fill = range }, "ordinary")
      assert.same({ -7, 10 ^ 6 - 1 }, { x:min(), x:max() })
      x = filled({ shape = { 2 }, dtype = "i8" }, "ordinary")
      assert.same({ -128, 127 }, { x:min(), x:max() })
      assert.is_true(rl.is_tensor(filled({ shape = {}, dtype = "bool" }, "ordinary")))
    end)
  end)
end
