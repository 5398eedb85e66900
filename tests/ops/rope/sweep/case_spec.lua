local rl = require "ropelab"
local settings = require "ropelab.base.settings"
local verify = require "ropelab.sweep.verify"
local jobs = require "ropelab.sweep.job"
local merge = require("ropelab.base.tables").merge

local SMALL = { batch = 2, seq = 6, heads = 3, head_dim = 16 }

local function build(point, options)
  return rl.rope_case(options)(merge(SMALL, point))
end

describe("rope_case", function()
  after_each(function()
    settings.failed, settings.overrides = false, {}
  end)

  it("offers only the dtypes that it takes", function()
    for _, dtype in ipairs { "bf17", "f64" } do
      assert.error_matches(function()
        build { dtype = dtype }
      end, 'one of bf16, f16, f32, got "' .. dtype)
    end
  end)

  it("passes every implementation under every parameter", function()
    local points = rl.points {
      points = {
        { layout = "sbhd", dtype = "bf16", margin = 1 },
        { layout = "bhsd", pairing = "interleaved", rotary = 0.5 },
        { kv_heads = 1, dtype = "f16" },
      },
      grid = {
        direction = { "forward", "backward", "both" },
        source = { "base", "freqs", "cos_sin" },
        positions = { "dense", "ids", "packed" },
        inplace = { false, true },
      },
    }
    for _, point in ipairs(points) do
      local job = jobs.read(build(point))
      for _, impl in ipairs(job.impls) do
        local finding = verify.impl(job, impl)
        assert(finding.ok, finding.reason)
      end
    end
  end)

  it("rotates by the same angles from every source", function()
    for _, pairing in ipairs { "half", "interleaved" } do
      for _, source in ipairs { "base", "freqs", "cos_sin" } do
        local job = build({ source = source, pairing = pairing }, { impls = { "fused" } })
        job.impls[1][2](unpack(job.args))
        local want = rl.rope({ head_dim = 16, pairing = pairing }):forward(job.args[1])
        assert.is_true(rl.compare(job.args[2], want, { atol = 1e-5, rtol = 0 }).ok)
      end
    end
  end)

  it("makes seeded, signed inputs of the point's shape", function()
    local x = build({ layout = "sbhd", margin = 2 }).args[1]
    assert.same({ 4, 2, 3, 16 }, x.shape)
    assert.same(x:totable(), build({ layout = "sbhd", margin = 2 }).args[1]:totable())
    assert.is_true(x:max() > 0.5 and (x * -1):max() > 0.5)
  end)

  it("counts the fewest bytes that must move", function()
    local once = 2 * (2 * 6 * 3 * 16) * 4
    assert.equal(once, build({ rotary = 0.5 }).bytes)
    assert.equal(once / 2, build({ rotary = 0.5, inplace = true }).bytes)
    assert.equal(once / 2, build({ dtype = "bf16" }).bytes)
    assert.equal(2 * once, build({ kv_heads = 3 }).bytes)
    assert.equal(2 * once, build({ direction = "both" }).bytes)
  end)

  it("fails a result whose backward half is wrong", function()
    local job = build({ direction = "both" }, { impls = { "fused" } })
    job.impls[1][2](unpack(job.args))
    assert.is_true(job.check(job.args, job.args, "fused").ok)
    job.args[4]:set(2, 6, 3, 16, 9)
    assert.is_false(job.check(job.args, job.args, "fused").ok)
  end)

  it("judges by atol and rtol when given", function()
    local case = rl.rope_case { impls = { "fused" }, atol = 1e-9, rtol = 0 }
    local rows = rl.sweep({ defaults = merge(SMALL, { dtype = "bf16" }), case = case }).rows
    assert.same({ "wrong", "correct" }, { rows[1].status, rows[1].cause })
  end)

  it("refills every input", function()
    local job = build { direction = "both", kv_heads = 3 }
    local seen = {}
    for seed = 101, 103 do
      for _, tensor in ipairs { job.args[1][1], job.args[1][2], job.args[3][1], job.args[3][2] } do
        assert.is_nil(seen[tensor:sum()])
        seen[tensor:sum()] = true
      end
      job.refill(job.args, seed)
    end
  end)

  it("times, rejects or skips a registered implementation", function()
    local function register(name, changes)
      rl.register_rope(name, {
        forward = function(x, y, problem)
          problem.rope:with(changes):forward(x, { out = y })
        end,
      })
    end
    register("case_right", {})
    register("case_interleaved", { pairing = "interleaved" })
    local rows = rl.sweep({
      defaults = SMALL,
      points = { {}, { inplace = true }, { direction = "both" } },
      case = rl.rope_case { impls = { "case_right", "case_interleaved", "fused" } },
      mode = "wall",
      budget_us = 200,
    }).rows
    assert.equal("ok", rows[1].status, rows[1].reason)
    assert.same({ "wrong", "pairing" }, { rows[2].status, rows[2].cause })
    assert.matches("^forward: %d+ of 576 elements[^\n]*interleaved[^\n]*$", rows[2].reason)
    for first, why in pairs { [4] = "plain", [7] = "backward" } do
      assert.same({ "skipped" }, { rows[first].status, rows[first].median_us })
      assert.matches(why, rows[first].reason)
      assert.equal("ok", rows[first + 2].status)
    end
  end)

  it("takes --set for a parameter that the script leaves out, and frees its tensors", function()
    settings.overrides = { { name = "direction", values = { "both" } } }
    collectgarbage()
    local before = require("ropelab.base.memory").in_use()
    local rows = rl.sweep({ defaults = SMALL, case = rl.rope_case(), budget_us = 500 }).rows
    assert.is_true(require("ropelab.base.memory").in_use() - before < 2 * 6 * 3 * 16 * 4)
    assert.equal(3, #rows)
    for _, row in ipairs(rows) do
      assert.same({ "ok", "both" }, { row.status, row.params.direction }, row.reason)
    end
  end)

  it("names what is wrong", function()
    for message, point in pairs {
      ["margin must be an integer from 0 to 5"] = { margin = 6 },
      ["rotary must be a share of head_dim"] = { rotary = 8 },
      ["must be a positive even number"] = { rotary = 0.2 },
      ["source must be one of base, channel_tables"] = { source = "table" },
    } do
      assert.error_matches(function()
        build(point)
      end, message)
    end
    assert.error_matches(function()
      rl.rope_case { impls = { "fast" } }
    end, "impls%[1%] must be one of")
    assert.error_matches(function()
      rl.sweep { vary = { head_dims = { 8 } }, case = rl.rope_case() }
    end, 'no parameter "head_dims"; did you mean "head_dim"')
    assert.error_matches(function()
      rl.sweep { baseline = "eager", case = rl.rope_case() }
    end, "baseline must be one of")
  end)
end)
