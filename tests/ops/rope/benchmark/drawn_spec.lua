local devices = require "support.devices"
local drawn = require "ropelab.ops.rope.benchmark.drawn"
local dtypes = require "ropelab.base.dtype"
local json = require "ropelab.base.json"
local literal = require "ropelab.operator.literal"
local problems = require "ropelab.ops.rope.sweep.problem"
local rl = require "ropelab"
local set_default = require("ropelab.base.device").set_default
local support = require "support"

local function each_point(count, divisor, visit)
  for size in pairs(drawn.SIZES) do
    for number = 1, count do
      visit(drawn.point(3, size, number, divisor), size)
    end
  end
end

describe("the benchmark's drawn points", function()
  it("depend on the seed, the size and the number alone", function()
    local first = drawn.point(1, "large", 1)
    assert.not_same(first, drawn.point(2, "large", 1))
    assert.not_same(first, drawn.point(1, "large", 2))
    assert.same(first, drawn.point(1, "large", 1))
  end)

  it("have their size, and reach each parameter that changes the work", function()
    local unseen = problems.defaults()
    each_point(1000, 1, function(p, size)
      local elements = p.batch * p.seq * (p.heads + (p.kv_heads or 0)) * p.head_dim
      local bytes, least, most = 2 * elements * dtypes.size(p.dtype), unpack(drawn.SIZES[size])
      assert(bytes >= least and bytes <= most, literal.source(p))
      for name in pairs(p) do
        unseen[name] = nil
      end
    end)
    assert.same({ margin = 0, grid_shape = "even" }, unseen)
  end)

  it("are summed up by size, with the worst first", function()
    local rows = {}
    for i, share in ipairs { 0.9, 0.4, false } do
      rows[i] = { params = { row = "medium", seed = 7, draw = i }, copy_ratio = share or nil }
    end
    local summary = drawn.summary(rows, 1)
    assert.matches(
      "^medium, 2 timed: the geometric mean is 60.0%% of a copy, and the lowest 40.0%%\n",
      summary
    )
    local worst = summary:match "\n +40.0%%  seed 7, draw 2: ([^\n]*)\n +90.0%%"
    assert.same(drawn.point(7, "medium", 2), loadstring("return " .. worst)())
  end)

  it("are chosen by --set, and keep their summary out of a document", function()
    local function bench(...)
      return support.ropelab {
        "bench",
        "--device",
        "cpu",
        "--set",
        "group=drawn",
        "--set",
        "row=medium",
        ...,
      }
    end
    local run = bench("--set", "seed=5", "--set", "draw=2,3", "--format", "json")
    assert.equal(0, run.status, run.stderr)
    assert.equal(2, #json.decode(run.stdout, "output"))
    assert.matches("medium, 2 timed.*seed 5, draw", run.stderr)
    assert.matches("medium, 1 timed.*seed 1, draw 4", bench("--set", "draw=4").stdout)

    run = bench("--set", "draw=3", "--set", "positions=dense", "--set", "heads=6")
    assert.equal(0, run.status, run.stdout)
    assert.matches('draw 3: {.* heads = 6,.* positions = "dense"', run.stdout)
    run = bench("--set", "seed=abc")
    assert.same({ 2, "" }, { run.status, run.stdout })
  end)
end)

for device, title in devices.each "drawn points" do
  describe(title, function()
    it("get right answers", function()
      local case, before = rl.rope_case { impls = { "fused" } }, rl.default_device()
      finally(function()
        set_default(before)
      end)
      set_default(device)
      each_point(drawn.COUNT, device == "cpu" and 2000 or 10, function(p)
        local job = case(p)
        local x = job.args[1]
        local inputs = x.shape and x:clone() or { x[1]:clone(), x[2]:clone() }
        job.impls[1][2](unpack(job.args))
        local verdict = job.check({ inputs }, job.args, "fused")
        assert(verdict.ok and not verdict.vacuous, literal.source(p))
      end)
    end)
  end)
end
