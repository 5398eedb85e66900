local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local FILES = {
  ["vl.json"] = [[{"model_type": "qwen2_vl", "hidden_size": 64, "num_attention_heads": 4,
    "num_key_value_heads": 2, "torch_dtype": "float16", "rope_scaling":
    {"type": "yarn", "factor": 4, "mrope_section": [2, 3, 3]}}]],
  ["gemma.json"] = '{"model_type": "gemma3_text", "head_dim": 16}',
  ["tower.json"] = [[{"model_type": "qwen2_vl",
    "vision_config": {"embed_dim": 24, "num_heads": 3}}]],
  ["ltx.json"] = [[{"_class_name": "LTXVideoTransformer3DModel", "attention_head_dim": 8,
    "num_attention_heads": 3}]],
}

local function bench(line)
  local args = { "bench" }
  for word in line:gmatch "%S+" do
    args[#args + 1] = word
  end
  return support.ropelab(args, { files = FILES })
end

for device, title in devices.each "ropelab bench" do
  describe(title, function()
    it("checks every phase with the model's heads and dtype", function()
      local run = bench("--model vl.json --set batch=2 --set seq=8 --device " .. device)
      assert.equal(0, run.status, run.stdout .. run.stderr)
      for text in ("dtype=f16 heads=4 kv_heads=2 decode prefill training"):gmatch "%S+" do
        assert.matches(text, run.stdout, 1, true)
      end
      assert.matches("scaling +yarn", run.stderr)
      assert.equal(device == "cpu", run.stderr:find "shrunk" ~= nil)
    end)

    it("checks a model with several axes on a grid and at positions", function()
      for _, model in ipairs { "tower.json --tower vision", "ltx.json" } do
        local run = bench(("--model %s --set seq=12 --device %s"):format(model, device))
        assert.equal(0, run.status, run.stdout .. run.stderr)
        for text in ("heads=3 kv_heads=3 inference training grid fractions"):gmatch "%S+" do
          assert.matches(text, run.stdout, 1, true)
        end
      end
    end)

    it("runs one phase, from tables", function()
      local run =
        bench("--model vl.json --set phase=decode --set source=cos_sin --device " .. device)
      assert.equal(0, run.status, run.stdout .. run.stderr)
      assert.matches("decode", run.stdout)
      assert.not_matches("prefill", run.stdout)
    end)
  end)
end

describe("ropelab bench", function()
  it("takes a layer type where the model needs one", function()
    local run = bench "--model gemma.json"
    assert.equal(1, run.status)
    assert.matches("give %-%-layer%-type, one of full_attention, sliding_attention", run.stderr)
    run = bench "--model gemma.json --layer-type full_attention --set phase=decode --set batch=1"
    assert.equal(0, run.status, run.stderr)
    assert.matches("base +1000000\n", run.stderr)
    assert.matches("no dtype, so bf16", run.stderr)
  end)

  it("refuses wrong usage", function()
    for _, line in ipairs { "--model", "--modle x", "vl.json", "--layer-type full_attention" } do
      assert.equal(2, bench(line).status, line)
    end
    assert.equal(2, bench("--tower vision").status)
    assert.equal(2, bench("--model tower.json --tower image").status)
    assert.matches('no parameter "head_dim"', bench("--model vl.json --set head_dim=8").stderr)
  end)
end)

describe("a RoPE case with a ready plan", function()
  local rope = rl.rope { head_dim = 8, rotary_dim = 4, rotary_offset = 4, amplitude = 2 }

  for _, source in ipairs { "base", "freqs", "cos_sin" } do
    it("rotates by that plan, from " .. source, function()
      local point = { seq = 3, past = 5, heads = 2, source = source }
      local job = rl.rope_case { rope = rope, impls = { "fused" } }(point)
      local x, y = unpack(job.args)
      job.impls[1][2](x, y)
      assert.close(y, rope:reference(x, { offset = 5 }), { atol = 1e-5 })
    end)
  end

  it("refuses a point that would change the plan", function()
    local case = rl.rope_case { rope = rope }
    for name, value in pairs { rotary = 1, pairing = "interleaved", head_dim = 16 } do
      refuses("rope settles " .. name, function()
        case { seq = 2, [name] = value }
      end)
    end
    assert.equal(8, case({ seq = 2, head_dim = 8, pairing = "half" }).args[1].shape[4])
  end)

  it("refuses anything else", function()
    refuses("rope must be a plan", function()
      rl.rope_case { rope = { head_dim = 8 } }
    end)
  end)
end)
