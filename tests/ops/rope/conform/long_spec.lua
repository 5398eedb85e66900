local helpers = require "ops.rope.conform.helpers"
local mutants = require "ops.rope.conform.mutants"
local rl = require "ropelab"
local sorted_keys = require("ropelab.base.validate").sorted_keys
local support = require "support"

-- Declining what it gets right makes a mutant no easier to catch, and the run much shorter.
local function register(supports, mistake, more)
  if support.sanitized then
    pending "takes minutes under the sanitizers, and reaches the same C as the short cases"
  end
  local definition = { supports = supports, tables = true, arithmetic = "exact" }
  for _, direction in ipairs { "forward", "backward" } do
    definition[direction] = function(x, y, problem)
      mistake(direction, x, y, problem)
    end
  end
  rl.register_rope("mutant", require("ropelab.base.tables").merge(definition, more or {}))
end

local function assert_caught(options)
  local verdict = rl.conform("mutant", options or { device = "cpu" })
  assert.equal("values", verdict.check, tostring(verdict))
  return verdict
end

describe("rl.conform, on long cases,", function()
  for _, name in ipairs(sorted_keys(mutants.all)) do
    it("catches a mistake in " .. name, function()
      register(unpack(mutants.all[name]))
      assert_caught()
    end)
  end

  it("catches a mistake in backward alone, and in K alone", function()
    register(mutants.is_long, function(direction, ...)
      (direction == "backward" and mutants.skips_last or helpers.delegate)(direction, ...)
    end)
    assert_caught()
    register(function(p)
      return mutants.is_long(p) and p.kv_heads > 0
    end, function(direction, x, y, problem)
      helpers.delegate(direction, x[1], y[1], problem)
      mutants.skips_last(direction, x[2], y[2], problem)
    end, { joint = true })
    assert_caught()
  end)

  it("reaches a kernel that takes one dtype, pairing and head size", function()
    register(function(p)
      return p.dtype == "f16" and p.rope.head_dim == 128 and p.rope.pairing == "half"
    end, function(direction, x, y, p)
      (p.cp and mutants.is_long(p) and mutants.skips_last or helpers.delegate)(direction, x, y, p)
    end)
    local case = assert_caught().case
    assert.same({ 2, 128 }, { case.batch, case.plan.head_dim })
  end)

  for _, name in ipairs { "offset", "cu_seqlens" } do
    it("catches a kernel that remembers " .. name, function()
      local kept
      register(function(p)
        return type(p[name]) == "table" and p.seq > 256
      end, function(direction, x, y, problem)
        helpers.delegate(direction, x, y, problem, { [name] = kept })
      end, {
        prepare = function(p)
          kept = p[name]:clone()
        end,
      })
      assert.matches("called again", assert_caught({ device = "cpu", cases = 0 }).reason)
    end)
  end

  it("draws long ones too", function()
    local long = 0
    for seed = 1, 200 do
      local case = require "ropelab.ops.rope.conform.draw"(seed, 1000)
      long = long + (case.seq > 256 and case.batch > 1 and 1 or 0)
    end
    assert.is_true(long >= 10)
  end)

  it("catches a second tile on a GPU #cuda", function()
    register(unpack(mutants.all["ids from the first tile of 64"]))
    assert_caught { device = "cuda" }
  end)
end)
