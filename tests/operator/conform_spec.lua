local devices = require "support.devices"
local helpers = require "operator.helpers"
local rl = require "ropelab"

local function changed(changes)
  return function(t, p)
    helpers.normalise(t, p, changes)
  end
end

local function one_past(tensor)
  return tensor:as_strided({ tensor:numel() + 1 }, { 1 })
end

-- Each has the check that it must fail, and what its shrunk case must have.
local WRONG = {
  ["N - 1 for N"] = {
    changed {
      divisor = function(width)
        return width - 1
      end,
    },
    "values",
    { rows = 1, width = 1, dtype = "f32" },
  },
  ["a wrong eps"] = { changed { eps = 1e-5 }, "values" },
  ["a fault from column 1025 on"] = {
    function(t, p)
      helpers.right(t, p)
      t.y:narrow(2, math.min(p.width + 1, 1025), math.max(p.width - 1024, 0)):fill(0)
    end,
    "values",
    { rows = 1, width = 1025 },
  },
  ["an unwritten odd last row"] = {
    function(t, p)
      local rows = p.rows - (p.rows > 1 and p.rows % 2 or 0)
      helpers.right({ x = t.x:narrow(1, 1, rows), w = t.w, y = t.y:narrow(1, 1, rows) }, p)
    end,
    "values",
    { rows = 3, width = 1 },
  },
  ["a write past the end"] = {
    function(t, p)
      one_past(t.y):fill(0)
      helpers.right(t, p)
    end,
    "guard",
  },
  ["a changed input"] = {
    function(t, p)
      helpers.right(t, p)
      t.w:fill(1)
    end,
    "input",
  },
  ["a remembered answer"] = {
    function(t, p, state)
      helpers.right(t, p)
      state.y = state.y or t.y:clone()
      t.y:copy(state.y)
    end,
    "values",
  },
  ["a limit of 65,535 rows"] = {
    function(t, p)
      assert(p.rows <= 65535, "the grid is too tall")
      helpers.right(t, p)
    end,
    "error",
    { rows = 65536, width = 1 },
  },
}

local function scatter_operator()
  return rl.operator {
    name = "scatter",
    params = { rows = 8, width = 8, dtype = { "f32", "bf16" } },
    inputs = function(p)
      local slot = { shape = { 1 }, dtype = "i32", fill = { low = 0, high = p.rows } }
      return { cache = { p.rows, p.width }, x = { p.width }, slot = slot }
    end,
    outputs = function(p)
      return { cache = { p.rows, p.width } }
    end,
    reference = function(t, p)
      local chosen = rl.arange(p.rows, { device = p.device }):eq(t.slot):unsqueeze(-1)
      return { cache = rl.where(chosen, t.x * 2, t.cache) }
    end,
  }
end

local function scatter(t)
  t.cache:select(1, t.slot:get(1) + 1):copy(t.x * 2)
end

for device, title in devices.each "an operator's conformance" do
  describe(title, function()
    local options = { device = device, cases = 20 }

    it("passes a right implementation, on hard sizes and every kind of contents", function()
      local operator, widths, largest, least = helpers.rmsnorm(), {}, 0, math.huge
      operator:register("right", {
        run = function(t, p)
          local size = t.x:abs():max()
          widths[p.width], largest, least = true, math.max(largest, size), math.min(least, size)
          helpers.right(t, p)
        end,
      })
      assert.conforms(operator, "right", options)
      for _, width in ipairs { 1, 3, 31, 33, 96, 127, 129, 1023, 1025, 4097, 65537 } do
        assert.is_true(widths[width], width)
      end
      assert.is_true(largest > 500 and least < 0.01)
    end)

    for _, name in ipairs(require("ropelab.base.validate").sorted_keys(WRONG)) do
      it("rejects, shrinks and reproduces " .. name, function()
        local operator, run, check, smallest = helpers.rmsnorm(), unpack(WRONG[name])
        local definition = {
          run = run,
          prepare = function()
            return {}
          end,
        }
        operator:register("wrong", definition)
        local verdict = operator:conform("wrong", options)
        local text = tostring(verdict)
        assert.same({ false, check }, { verdict.ok, verdict.check }, text)
        for key, value in pairs(smallest or {}) do
          assert.equal(value, verdict.case.params[key], text)
        end
        operator:register("wrong", definition)
        local line = assert(text:match "\n  print%(([^\n]*)%)$")
        local again = assert(loadstring("local rmsnorm = ... return " .. line))(operator)
        assert.same({ false, check }, { again.ok, again.check })
      end)
    end

    it("holds what is updated in place to its bits elsewhere", function()
      local operator = scatter_operator()
      operator:register("right", { run = scatter })
      operator:register("nudges", {
        run = function(t)
          local last = t.cache:select(1, t.cache.shape[1])
          last:copy(last * (1 + 2 ^ -23))
          scatter(t)
        end,
      })
      assert.conforms(operator, "right", options)
      local verdict = operator:conform("nudges", options)
      assert.same({ "values", 2 }, { verdict.check, verdict.case.params.rows })
    end)
  end)
end

describe("an operator's conformance", function()
  local function unary(changes, run)
    local definition = {
      name = "unary",
      params = { n = 8 },
      inputs = function(p)
        return { x = { shape = { p.n }, fill = changes.fill } }
      end,
      outputs = changes.outputs or function(p)
        return { y = { p.n } }
      end,
      reference = changes.reference,
      where = changes.where,
    }
    local operator = rl.operator(definition)
    operator:register("mine", { run = run })
    return operator:conform("mine", { device = "cpu", cases = 10 })
  end

  it("draws only parameters that make a problem", function()
    local verdict = unary({
      where = function(p)
        return p.n % 3 ~= 0
      end,
      outputs = function(p)
        return { y = { p.n / 2 } }
      end,
      reference = function(t, p)
        return { y = t.x:narrow(1, 1, p.n / 2) }
      end,
    }, function(t, p)
      assert(p.n % 2 == 0 and p.n % 3 ~= 0)
      t.y:copy(t.x:narrow(1, 1, p.n / 2))
    end)
    assert(verdict.ok and verdict.passed > 20, tostring(verdict))
  end)

  it("leaves out cases in which the reference would be vast", function()
    local longest = 0
    local verdict = unary({
      reference = function(t)
        return { y = rl.maximum(t.x:unsqueeze(1), t.x:unsqueeze(2)):min(-1) }
      end,
    }, function(t, p)
      longest = math.max(longest, p.n)
      t.y:copy(t.x)
    end)
    assert(verdict.ok and longest > 256 and longest < 1000, tostring(verdict))
  end)

  it("repeats what a fill draws, and keeps an input in its domain", function()
    local sums = { {}, {} }
    for _, seen in ipairs(sums) do
      local verdict = unary({
        fill = function(x)
          return x:abs() + rl.rand(x.shape, { device = x.device, low = 1, high = 2 })
        end,
        reference = function(t)
          return { y = t.x:sqrt() }
        end,
      }, function(t)
        table.insert(seen, t.x:sum())
        t.y:copy(t.x:sqrt())
      end)
      assert(verdict.ok, tostring(verdict))
    end
    assert.same(sums[1], sums[2])
    assert.not_equal(sums[1][1], sums[1][2])
  end)

  it("does not warn of a case whose other round shows something", function()
    local round = 0
    local verdict = unary({
      fill = function(x)
        round = round + 1
        return x * 0 + (round % 2 == 0 and 1e12 or 1)
      end,
      reference = function(t)
        return { y = t.x + 3 - t.x }
      end,
    }, function(t)
      t.y:fill(3)
    end)
    assert(verdict.ok, tostring(verdict))
    assert.same({}, verdict.warnings)
  end)

  it("warns of one output that zeros would pass, beside one that they would not", function()
    local verdict = unary({
      outputs = function(p)
        return { y = { p.n }, z = { p.n } }
      end,
      reference = function(t)
        return { y = t.x * 1, z = t.x * 3 + 1e12 - 1e12 }
      end,
    }, function(t)
      t.y:copy(t.x)
      t.z:fill(0)
    end)
    assert(verdict.ok, tostring(verdict))
    assert.matches("zeros would pass", tostring(verdict))
  end)

  it("is not ok when zeros would pass every case", function()
    local verdict = unary({
      reference = function(t)
        return { y = t.x * 3 + 1e12 - 1e12 }
      end,
    }, function(t)
      t.y:fill(0)
    end)
    assert.is_false(verdict.ok)
    assert.matches("zeros would pass every case", tostring(verdict))
  end)
end)
