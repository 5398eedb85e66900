local helpers = require "check.bound.helpers"
local kernels = require "check.bound.kernels"
local rl = require "ropelab"
local trials = require "check.bound.trials"

local function passes_all(operator, t, title)
  local expected = helpers.expect(trials.REFERENCES[operator], t)
  for kernel, got in pairs(trials.right(operator, t)) do
    local verdict = helpers.judge(got, expected)
    assert(verdict.ok, ("%s, %s: %s"):format(title, kernel, tostring(verdict)))
  end
end

describe("the bound of a sum", function()
  for operator in pairs(trials.REFERENCES) do
    it("passes a right " .. operator .. " in every order", function()
      for content in pairs(helpers.CONTENTS) do
        for seed, dtype in ipairs { "f32", "f16", "bf16" } do
          for _, n in ipairs { 1, 2, 17, 300, 4096 } do
            local t = trials.inputs(n < 100 and 16 or 2, n, content, dtype, 10 * n + seed)
            passes_all(operator, t, ("%d %s %s"):format(n, content, dtype))
          end
        end
      end
    end)

    it("passes a right " .. operator .. " of constant rows", function()
      for seed, dtype in ipairs { "f32", "f16", "bf16" } do
        for _, n in ipairs { 3, 17, 100, 1025, 8200, 65537 } do
          local t = trials.inputs(n < 2000 and 32 or 2, 1, "ordinary", dtype, n + seed)
          t.x:set(1, 1, 0)
          for name, column in pairs(t) do
            t[name] = column:expand({ column.shape[1], n }):to({ dtype = "f32" }):contiguous()
          end
          passes_all(operator, t, ("%d %s"):format(n, dtype))
        end
      end
    end)

    it("passes a right " .. operator .. " of 70,001 terms with few distinct values", function()
      local t = trials.inputs(1, 70001, "shifted", "bf16", 1)
      passes_all(operator, { x = t.x:to { dtype = "f32" }, w = t.w }, "shifted")
    end)
  end

  local n = 30000
  local places = rl.arange(n, { dtype = "f32", device = "cpu" }):view { 1, n }
  for name, x in pairs {
    ["equal terms"] = places * 0 + 0.1,
    ["a periodic pattern"] = (places - (places / 2):floor() * 2) * 0.5 + 0.1,
    ["terms that a large one absorbs"] = rl.where(places:eq(0), 1, (places:sin() + 1) * 2 ^ -25)
      :to {
        dtype = "f32",
      },
  } do
    it("covers the biased roundings of " .. name, function()
      local got = kernels.sum(x, kernels.ORDERS.sequential)
      assert.is_true(math.abs(got:get(1, 1) - x:sum()) > 4 * math.sqrt(n) * 2 ^ -24 * x:sum())
      passes_all("sum", { x = x }, name)
    end)
  end

  it("lets the accumulator start from a bias", function()
    local t = trials.inputs(64, 50, "tiny", "f32", 1)
    local got = kernels.matmul(t.x, t.w, function(terms, count)
      terms[0] = terms[0] + 0.75
      return kernels.ORDERS.sequential(terms, count)
    end)
    local function product(s)
      return trials.REFERENCES.matmul(s) + 0.75
    end
    local function sum(s)
      return (s.x:unsqueeze(2) * s.w):sum(-1) + 0.75
    end
    for _, reference in ipairs { product, sum } do
      assert.is_true(helpers.judge(got, helpers.expect(reference, t)).ok)
      assert.is_false(helpers.judge(got + 1e-5, helpers.expect(reference, t)).ok)
    end
  end)

  it("is the same whichever dimensions hold the terms", function()
    local x = helpers.draw({ 6, 5, 7 }, "shifted", "bf16", 1)
    local scattered = helpers.expect(function(t)
      return (t.x * 3):mean { 1, -1 }
    end, { x = x })
    local in_rows = helpers.expect(function(t)
      return (t.x * 3):mean(2)
    end, { x = x:transpose(1, 2):reshape { 5, 42 } })
    assert.is_true(rl.compare(scattered.bound, in_rows.bound, { rtol = 1e-12 }).ok)
  end)

  for _, wrong in ipairs(trials.WRONG) do
    local fault, operator, content, kernel = unpack(wrong)
    it(("rejects %s in %s"):format(fault, operator), function()
      for _, case in ipairs { { 128, "bf16" }, { 128, "f16" }, { 4096, "f32" } } do
        local t = trials.inputs(16, case[1], content, case[2], 7)
        local verdict = helpers.judge(kernel(t), helpers.expect(trials.REFERENCES[operator], t))
        assert.is_false(verdict.ok, table.concat(case, " "))
      end
    end)
  end
end)

describe("the bound of a running sum", function()
  local function expect(x)
    return helpers.expect(function(t)
      return t.x:cumsum(-1)
    end, { x = x })
  end

  local function in_sequence(x)
    local rows, total = x:totable(), require("ffi").new "float[1]"
    for _, row in ipairs(rows) do
      total[0] = 0
      for i, term in ipairs(row) do
        total[0] = total[0] + term
        row[i] = total[0]
      end
    end
    return helpers.tensor(rows, "f32")
  end

  local function by_doubling(x)
    local y, n, held = x:clone(), x.shape[2], 1
    while held < n do
      local late = y:narrow(2, held + 1, n - held)
      late:copy(late + y:narrow(2, 1, n - held))
      held = 2 * held
    end
    return y
  end

  it("passes a scan in sequence and by doubling", function()
    for _, n in ipairs { 1, 2, 29, 300, 20000 } do
      local shape = { n < 1000 and 32 or 1, n }
      local inputs = { constant = rl.full(shape, 0.1, { device = "cpu" }) }
      for content in pairs(helpers.CONTENTS) do
        inputs[content] = helpers.draw(shape, content, "f32", n)
      end
      inputs.few = helpers.draw(shape, "shifted", "bf16", n):to { dtype = "f32" }
      for content, x in pairs(inputs) do
        local expected = expect(x)
        for _, scan in ipairs { in_sequence, by_doubling } do
          local verdict = helpers.judge(scan(x), expected)
          assert(verdict.ok, ("%d %s: %s"):format(n, content, tostring(verdict)))
        end
      end
    end
  end)

  it("rejects an exclusive scan, and one that stores its sums in f16", function()
    local x = helpers.draw({ 4, 4096 }, "ordinary", "f32", 1)
    local right, expected = in_sequence(x), expect(x)
    assert.is_false(helpers.judge(right - x, expected).ok)
    assert.is_false(helpers.judge(right:to({ dtype = "f16" }):to { dtype = "f32" }, expected).ok)
  end)

  it("is the same along any dimension, and nothing for integers", function()
    local x = helpers.draw({ 3, 40 }, "shifted", "bf16", 1)
    local down = helpers.expect(function(t)
      return t.x:cumsum(1)
    end, { x = x:transpose(1, 2) })
    assert.close(down.bound:transpose(1, 2), expect(x).bound, { rtol = 1e-12 })
    assert.is_nil(expect(x:to { dtype = "i32" }).bound)
  end)
end)
