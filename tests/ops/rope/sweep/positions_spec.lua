local errors = require "ropelab.base.errors"
local helpers = require "ops.rope.conform.helpers"
local jobs = require "ropelab.sweep.job"
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"
local verify = require "ropelab.sweep.verify"

local SMALL = { seq = 1, heads = 1, head_dim = 16 }

local function build(name, point, rope)
  local job = jobs.read(rl.rope_case { impls = { name }, rope = rope }(merge(SMALL, point)))
  return job, job.impls[1]
end

describe("rope_case", function()
  it("fails a kernel that only copies a lone token, and passes a right one", function()
    rl.register_rope("copies", {
      supports = helpers.anything,
      forward = function(x, y)
        y:copy(x)
      end,
    })
    for _, point in
      ipairs(rl.points {
        points = { {}, { batch = 3, dtype = "bf16" }, { seq = 2, margin = 1 }, { layout = "thd" } },
        grid = {
          positions = { "dense", "ids", "packed" },
          source = { "base", "cos_sin" },
          inplace = { false, true },
        },
      })
    do
      assert.is_false(verify.impl(build("copies", point)).ok)
      local job, impl = build("fused", point)
      assert.is_true(verify.impl(job, impl).ok and verify.again(job, impl, 101).ok)
    end
  end)

  it("still runs a lone token on a kernel that takes no offset, and warns", function()
    rl.register_rope("plain", { prepare = helpers.prepare, forward = helpers.forward })
    local job, impl = build("plain", {})
    assert.is_nil(job.skip.plain)
    impl.value(unpack(job.workload.args))
    local verdict = job.check(job.workload.args, job.workload.args, "plain")
    assert.same({ true, true }, { verdict.ok, verdict.vacuous })
  end)

  it("stays within the table of a ready plan", function()
    for _, rows in ipairs { 1, 4 } do
      local rope = rl.rope { head_dim = 16, cos_sin = rl.rand { rows, 16 } }
      for _, positions in ipairs { "dense", "ids", "packed" } do
        local job, impl = build("fused", { batch = 2, seq = rows, positions = positions }, rope)
        assert.is_true(verify.impl(job, impl).ok and verify.again(job, impl, 101).ok)
      end
    end
  end)

  it("moves the tokens for the check after timing", function()
    for name, point in pairs {
      positions = { positions = "ids" },
      cu_seqlens = { positions = "packed", batch = 2, seq = 4, source = "freqs" },
    } do
      rl.register_rope("stale", {
        supports = helpers.anything,
        prepare = function(problem)
          return problem[name]:clone()
        end,
        forward = function(x, y, problem, kept)
          helpers.delegate("forward", x, y, problem, { [name] = kept })
        end,
      })
      for seed = 101, 108 do
        local job, impl = build("stale", point)
        assert.is_true(verify.impl(job, impl).ok)
        assert.is_false(verify.again(job, impl, seed).ok)
      end
    end
  end)

  it("warns once of a parameter that looks misspelt, and not of a wrapper's own", function()
    local warn, said = errors.warn, {}
    finally(function()
      errors.warn = warn
    end)
    errors.warn = function(template, ...) ---@diagnostic disable-line: duplicate-set-field
      said[#said + 1] = template:format(...)
    end
    for _ = 1, 2 do
      build("fused", { head_dimm = 8, batch_size = 2, unrolling = 4 })
    end
    assert.same({
      'rope_case ignores the parameter "batch_size"; did you mean "batch"?',
      'rope_case ignores the parameter "head_dimm"; did you mean "head_dim"?',
    }, said)
  end)
end)
