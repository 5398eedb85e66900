local devices = require "support.devices"
local json = require "ropelab.base.json"
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"
local support = require "support"

local SIZES = { hidden_size = 64, num_attention_heads = 4, num_key_value_heads = 2, head_dim = 16 }

local function with_config(config, body)
  support.with_folder({ ["config.json"] = json.encode(config) }, function(folder)
    body(folder .. "/config.json")
  end)
end

local function read(config, options)
  local prologue
  with_config(config, function(path)
    prologue = rl.prologue_from_config(path, options)
  end)
  return prologue
end

describe("rl.prologue_from_config", function()
  local USUAL = {
    type = "rms",
    over = "head",
    order = "before",
    eps = 1e-6,
    weight_offset = 0,
    tensors = { "q", "k" },
  }

  it("gives each family its norm", function()
    for _, case in ipairs {
      { { model_type = "qwen3", rms_norm_eps = 2e-6 }, { eps = 2e-6 } },
      { { model_type = "qwen3_next" }, { weight_offset = 1 } },
      { { model_type = "olmo2" }, { over = "token", eps = 1e-5 } },
      { { model_type = "hunyuan_v1_dense" }, { order = "after", eps = 1e-5 } },
      { { model_type = "cohere", use_qk_norm = true }, { type = "layer", eps = 1e-5 } },
      { { model_type = "cohere" } },
      { { model_type = "persimmon", qk_layernorm = false } },
      { { model_type = "llama", rms_norm_eps = 1e-5 } },
    } do
      assert.same(
        case[2] and merge(USUAL, case[2]),
        read(merge(SIZES, case[1])).norm,
        case[1].model_type
      )
    end
    local nested = {
      model_type = "qwen3_vl",
      text_config = merge(
        SIZES,
        { head_dim = 128, model_type = "qwen3_vl_text", rms_norm_eps = 3e-6 }
      ),
    }
    assert.equal(3e-6, read(nested).norm.eps)
    assert.same(
      merge(USUAL, { over = "token" }),
      read({ _class_name = "WanTransformer3DModel" }).norm
    )
  end)

  it("gives MLA's latent row", function()
    local prologue = read { model_type = "deepseek_v3" }
    assert.same(
      { 576, 512, 64 },
      { prologue.rope.head_dim, prologue.rope.rotary_offset, prologue.rope.rotary_dim }
    )
    assert.same(merge(USUAL, { dim = 512, tensors = { "k" } }), prologue.norm)
  end)

  it("lets options win", function()
    local config = merge(SIZES, { model_type = "qwen3" })
    local prologue = read(config, { layout = "thd", norm = { eps = 0 } })
    assert.same({ "thd", 0 }, { prologue.rope.layout, prologue.norm.eps })
    assert.is_nil(read(config, { norm = false }).norm)
  end)

  it("warns where it does not know the norm", function()
    with_config(merge(SIZES, { model_type = "arcee" }), function(path)
      local run =
        support.ropelab { "-e", ("require('ropelab').prologue_from_config(%q)"):format(path) }
      assert.matches('whether "arcee" norms Q and K is not known', run.stderr)
      run = support.ropelab { "bench", "--model", path, "--dry-run" }
      assert.matches('No prologue is timed, since whether "arcee"', run.stderr)
    end)
  end)

  it("holds qk_norm to the norm that it knows", function()
    local wan = { _class_name = "WanTransformer3DModel", qk_norm = "rms_norm_across_heads" }
    assert.equal("token", read(wan).norm.over)
    assert.equal("token", read({ _class_name = "WanModel", qk_norm = true }).norm.over)
    for _, said in ipairs { "layer_norm", false } do
      with_config(merge(wan, { qk_norm = said }), function(path)
        local code = ("print(require('ropelab').prologue_from_config(%q).norm)"):format(path)
        local run = support.ropelab { "-e", code }
        assert.equal("nil\n", run.stdout)
        assert.matches("with qk_norm = .* is not known", run.stderr)
      end)
    end
  end)
end)

describe("ropelab bench", function()
  local function statuses(...)
    local run =
      support.ropelab { "bench", "--device", "cpu", "--format", "json", "--set", "seq=3", ... }
    assert.equal(0, run.status, run.stderr)
    local seen = {}
    for _, row in ipairs(json.decode(run.stdout, "output")) do
      seen[#seen + 1] = row.sweep == "prologue" and row.impl .. " " .. row.status or nil
    end
    return seen
  end

  it("times a model's own norm, in the phases that --set picks", function()
    for name, want in pairs { chameleon = { "unfused ok", "fused ok" }, llama = {} } do
      with_config(merge(SIZES, { model_type = name }), function(path)
        assert.same(want, statuses("--model", path, "--set", "phase=prefill"))
      end)
    end
  end)

  it("times only the prologue where --set names one of its parameters", function()
    with_config(merge(SIZES, { model_type = "chameleon" }), function(path)
      local seen =
        statuses("--model", path, "--set", "phase=prefill", "--set", "cache_dtype=f8e4m3")
      assert.same({ "unfused ok", "fused ok" }, seen)
    end)
  end)

  it("times a grid that --set gives, at its own length", function()
    with_config({ _class_name = "WanModel", dim = 256, num_heads = 2 }, function(path)
      local run = support.ropelab {
        "bench",
        "--model",
        path,
        "--device",
        "cpu",
        "--format",
        "csv",
        "--set",
        "grid_shape=[2,3,5]",
      }
      assert.equal(0, run.status, run.stdout .. run.stderr)
      assert.matches("prologue,.*,30,", run.stdout)
      assert.not_matches("fractions", run.stdout)
    end)
  end)

  it("has rows for the prologue, all of which get right answers", function()
    assert.same({ "fused ok" }, statuses("--set", "row=mla-norm"))
    for _, group in ipairs(require("ropelab.ops.prologue.benchmark").groups) do
      for _, row in ipairs(group.rows) do
        local small = { batch = 1, seq = 2, direction = group.directions and group.directions[1] }
        local job = group.case(merge(group.base, row[2], small))
        local before = require("ropelab.tensor.storage").replicate(job.args)
        job.impls[1][2](unpack(job.args))
        assert.is_true(job.check(before, job.args, "fused").ok, row[1])
      end
    end
  end)
end)

for device, title in devices.each "the study of the steps of fusion" do
  describe(title, function()
    it("checks and times each", function()
      local study = support.scripts .. "/sweeps/fusion_steps.lua"
      local run =
        support.ropelab { study, "--device", device, "--set", "seq=2", "--format", "json" }
      assert.equal(0, run.status, run.stderr)
      assert.equal(5, support.count(run.stdout, '"status": ?"ok"'))
    end)
  end)
end

describe("rl.prologue_case", function()
  it("counts the fewest bytes", function()
    local function bytes(point)
      local token = { seq = 1, heads = 4, kv_heads = 1, head_dim = 16 }
      return rl.prologue_case()(merge(token, point)).bytes / 16
    end
    assert.equal(5 * 4, bytes {})
    assert.equal(6 * 3, bytes { cache = "nhd", cache_dtype = "f8e4m3", q_dtype = "f8e5m2" })
    assert.equal(5 * 6, bytes { direction = "backward" })
  end)
end)
