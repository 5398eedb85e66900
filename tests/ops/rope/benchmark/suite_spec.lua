local can_overlap = require("support.rope_cases").can_overlap
local devices = require "support.devices"
local groups = require "ropelab.ops.rope.benchmark.groups"
local json = require "ropelab.base.json"
local merge = require("ropelab.base.tables").merge
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local function bench(...)
  return support.ropelab { "bench", ... }
end

for device, title in devices.each "the benchmark suite" do
  describe(title, function()
    it("times overlapped launches apart, where the device has them", function()
      local run = bench("--set", "row=1-tok", "--format", "json", "--device", device)
      assert.equal(0, run.status, run.stderr)
      local can = device ~= "cpu" and can_overlap()
      local seen, other = {}, can and "ok" or "skipped"
      for _, row in ipairs(json.decode(run.stdout, "output")) do
        seen[#seen + 1] = row.impl .. " " .. row.status
      end
      assert.same({ "fused ok", "overlap " .. other, "fused ok", "overlap " .. other }, seen)
      assert.equal(device == "cpu", run.stderr:find "shrunk" ~= nil)
    end)
  end)
end

describe("the benchmark suite", function()
  for _, group in ipairs { unpack(groups, 1, #groups - 1) } do -- the last is drawn
    it("gets right answers on every row of " .. group.name, function()
      for _, row in ipairs(group.rows) do
        local small = { batch = 2, seq = 3 + (row[2].margin or 0), dtype = "bf16" }
        local job = rl.rope_case { impls = { "fused" } }(merge(group.base, row[2], small))
        local x = job.args[1]
        local before = x.shape and x:clone() or { x[1]:clone(), x[2]:clone() }
        job.impls[1][2](unpack(job.args))
        assert.is_true(job.check({ before }, job.args, "fused").ok, row[1])
      end
    end)
  end

  it("picks rows by group and name", function()
    local run = bench("--dry-run", "--set", "group=study", "--set", "row=default,batch-4")
    assert.matches("^study: 4 points\n", run.stdout)
    assert.not_matches("shapes", run.stdout)
  end)

  it("says once why an implementation was skipped at many points", function()
    local printed = bench("--set", "row=1-tok,32-tok", "--device", "cpu").stdout
    assert.equal(1, support.count(printed, "SKIPPED overlap"), printed)
    assert.matches("SKIPPED overlap at 4 points: ", printed)
  end)

  it("refuses a group or row that it lacks", function()
    local result = bench("--set", "group=smal")
    assert.equal(2, result.status)
    assert.matches("group must be one of", result.stderr)
    assert.matches("row must be one of", bench("--set", "group=small", "--set", "row=ids").stderr)
  end)
end)

describe("the RoPE case's variants", function()
  local function build(point)
    local base = { batch = 2, seq = 4, heads = 3, head_dim = 16, dtype = "bf16" }
    return rl.rope_case { impls = { "fused" } }(merge(base, point))
  end

  it("counts a table once", function()
    local function extra(source, table_dtype)
      local point = { source = source, table_dtype = table_dtype, count_table = true }
      return build(point).bytes - build({ source = source }).bytes
    end
    assert.equal(0, extra "base")
    assert.equal(4 * 16 * 4, extra "freqs")
    assert.equal(4 * 16 * 4, extra "pair_tables")
    assert.equal(4 * 32 * 4, extra "channel_tables")
    assert.equal(4 * 16 * 2, extra("cos_sin", "input"))
  end)

  it("stores inputs swapped, or as views of QKV", function()
    local x, y = unpack(build({ memory = "swapped" }).args)
    assert.same({ { 192, 48, 1, 3 }, { 192, 48, 16, 1 } }, { x.strides, y.strides })
    local q, k = unpack(build({ memory = "qkv", kv_heads = 2 }).args[1])
    assert.same({ { 448, 112, 16, 1 }, { 2, 4, 2, 16 } }, { q.strides, k.shape })
  end)

  it("rotates a trailing slice alike from every source", function()
    for _, pairing in ipairs { "half", "interleaved" } do
      local rope = rl.rope { head_dim = 16, rotary_dim = 8, rotary_offset = 8, pairing = pairing }
      for _, source in ipairs { "base", "freqs", "pair_tables", "channel_tables" } do
        local job =
          build { rotary = 0.5, trailing = true, pairing = pairing, source = source, dtype = "f32" }
        job.impls[1][2](unpack(job.args))
        assert.close(job.args[2], rope:reference(job.args[1]), { atol = 1e-5 })
      end
    end
  end)

  it("gives M-RoPE three positions a token, and so needs ids", function()
    assert.same(
      { 3, 2, 4 },
      build({ mrope = "blocks", positions = "ids" }).constants.positions.shape
    )
    refuses('needs positions = "ids"', function()
      build { mrope = "blocks" }
    end)
  end)
end)
