local helpers = require "ops.rope.model.helpers"
local json = require "ropelab.base.json"
local model = require "ropelab.ops.rope.model"
local support = require "support"

local read, summary, assert_refused = helpers.read, helpers.summary, helpers.assert_refused
local with_config = helpers.with_config

local function assert_shows(text, rope)
  assert.matches(text, tostring(rope), 1, true)
end

describe("rope_from_config", function()
  it("truncates the rotated width as Python's int does", function()
    -- 100 * 0.29 is a hair under 29.
    local config = { model_type = "phi", head_dim = 100, partial_rotary_factor = 0.29 }
    assert.equal(28, read(config).rotary_dim)
  end)

  for name, want in pairs {
    llama = { 128, 128, 0, "half", 1e4 },
    mixtral = { 128, 128, 0, "half", 1e6 },
    gemma = { 256, 256, 0, "half", 1e4 },
    cohere = { 128, 128, 0, "interleaved", 5e5 },
    glm4 = { 128, 64, 0, "interleaved", 1e4 },
    gptj = { 256, 64, 0, "interleaved", 1e4 },
    llama4 = { 128, 128, 0, "interleaved", 5e5 },
    qwen3_next = { 256, 64, 0, "half", 1e4 },
    deepseek_v2 = { 192, 64, 128, "interleaved", 1e4 },
    minicpm3 = { 96, 32, 64, "half", 1e4 },
    mistral4 = { 128, 64, 64, "interleaved", 1e4 },
  } do
    it("knows the defaults of " .. name, function()
      assert.same(want, summary(read { model_type = name }))
    end)
  end

  it("prefers the block to the top, and the text model to its wrapper", function()
    local text = { model_type = "phi", head_dim = 64, rope_theta = 5, partial_rotary_factor = 1 }
    text.rope_scaling, text.rope_parameters = {}, { rope_theta = 7, partial_rotary_factor = 0.25 }
    local config = { model_type = "llava", text_config = text, vision_config = { head_dim = 2 } }
    assert.same({ 64, 16, 0, "half", 7 }, summary(read(config)))
  end)

  it("reads nulls, Infinity, a byte-order mark and CRLF as the clean file", function()
    local clean = '{"model_type": "llama",\n"rope_theta": 5e5,\n"head_dim": 64}'
    for _, text in ipairs {
      "\239\187\191" .. clean,
      (clean:gsub("\n", "\r\n\t ")) .. "\r\n",
      (clean:gsub("}", ', "rope_scaling": null, "rotary_dim": null, "limit": [0, Infinity]}')),
    } do
      assert.same({ 64, 64, 0, "half", 5e5 }, summary(read(text)))
    end
  end)

  it("honours truncate: false and a top-level length, and lists ignored keys", function()
    local block = { type = "yarn", factor = 4, truncate = false, finetuned = true }
    block.original_max_position_embeddings = 64
    local config = { model_type = "llama", head_dim = 8, rope_scaling = block }
    config.original_max_position_embeddings = 4096
    assert.near(0.006556972, read(config):inv_freq():get(3), 1e-8)
    assert_shows("ignored    finetuned", read(config))
  end)

  it("takes M-RoPE's sections from the family where the file has none", function()
    assert_shows("[11, 11, 10], interleaved", read { model_type = "qwen3_5" })
    assert_shows("[16, 24, 24], blocks", read { model_type = "qwen2_5_vl" })
  end)

  it("applies keys that only one family has", function()
    local alpha = { type = "dynamic", alpha = 8, factor = 1 }
    local hunyuan = read { model_type = "hunyuan_v1_dense", head_dim = 8, rope_scaling = alpha }
    assert.near(160000, hunyuan.base, 1e-6)
    assert.equal("half", read({ model_type = "deepseek_v3", rope_interleave = false }).pairing)
    assert.equal(-1, read({ model_type = "nanochat" }):inv_freq():get(1))
    local block = { type = "longrope", short_factor = { 1 }, long_factor = { 2 } }
    block.short_mscale, block.long_mscale, block.original_max_position_embeddings = 1.1, 1.3, 16
    local phimoe = { model_type = "phimoe", head_dim = 2, rope_scaling = block }
    assert.equal(1.1, read(phimoe).amplitude)
    assert.equal(1.3, read(phimoe, { seq_len = 17 }).amplitude)
  end)

  it("lets options win over the file", function()
    local config = { model_type = "deepseek_v3", rope_scaling = { type = "strange" } }
    local rope = read(config, { head_dim = 576, base = 9, scaling = false, layout = "thd" })
    assert.same({ 576, 64, 512, "interleaved", 9 }, summary(rope))
    assert.equal("thd", rope.layout)
    assert.equal(
      3,
      read({ model_type = "llama" }, { head_dim = 2, inv_freq = { 3 } }):inv_freq():get(1)
    )
  end)

  it("warns of what it assumed for a family that it cannot check", function()
    local function run(config)
      local code = "local r = rl.rope_from_config 'c.json' print(r.rotary_dim, r.pairing, r.base)"
      return support.ropelab({ "-e", code }, { files = { ["c.json"] = json.encode(config) } })
    end
    local novel = run { model_type = "novel", n_embd = 256, n_head = 4, rope_twist = 2 }
    assert.equal("64\thalf\t10000\n", novel.stdout)
    assert.matches(
      'unknown model_type "novel"; assumed half pairing, rope_theta 10000',
      novel.stderr
    )
    assert.matches("ignored rope_twist", novel.stderr)
    local chatglm = run { model_type = "chatglm", kv_channels = 128, rope_ratio = 500 }
    assert.equal("64\tinterleaved\t5000000\n", chatglm.stdout)
    assert.matches("warning: .*assumed", chatglm.stderr)
  end)

  it("refuses what it would have to guess", function()
    assert_refused('got "ntk"', { model_type = "llama", rope_scaling = { type = "ntk" } })
    assert_refused("no rope_type", { model_type = "llama", rope_scaling = { factor = 2 } })
    assert_refused("does not use RoPE", { model_type = "gpt2" })
    assert_refused("turns RoPE off", { model_type = "falcon", alibi = true })
    assert_refused("turns RoPE off", { model_type = "zamba2" })
    assert_refused("no plan can express", { model_type = "hunyuan_vl" })
    assert_refused("rope_theta must be a positive", { model_type = "llama", rope_theta = "1e4" })
    assert_refused("rope_scaling must be an object", { model_type = "llama", rope_scaling = 2 })
    assert_refused("head_dim must be an integer", { model_type = "llama", head_dim = 1.5 })
    assert_refused("neither head_dim nor hidden_size", "{}")
    assert_refused("must be a JSON object", "[1]")
    assert_refused('did you mean "layer_type"', "{}", { layertype = "x" })
  end)
end)

describe("a config with several kinds of layer", function()
  local FULL, SLIDING = { layer_type = "full_attention" }, { layer_type = "sliding_attention" }
  local BOTH = { "sliding_attention", "full_attention" }
  local LINEAR = { rope_type = "linear", factor = 8 }

  it("needs a layer_type only where they differ", function()
    assert_refused("one of full_attention, sliding_attention", { model_type = "gemma3" })
    assert_refused("give layer_type", { head_dim = 8, rope_theta = 9, rope_local_base_freq = 5 })
    assert_refused('got "local"', { model_type = "gemma3" }, { layer_type = "local" })
    assert.equal(1e4, read({ model_type = "qwen3", layer_types = BOTH }).base)
  end)

  it("scales only the full layers of some families", function()
    for _, name in ipairs { "gemma3_text", "olmo3" } do
      local config = { model_type = name, rope_scaling = LINEAR }
      assert.equal(1 / 8, read(config, FULL):inv_freq():get(1))
      assert.equal(1, read(config, SLIDING):inv_freq():get(1))
    end
  end)

  it("reads a block keyed by kind, and lists by layer", function()
    local keyed = { full_attention = LINEAR, sliding_attention = { rope_theta = 50 } }
    local config = { model_type = "gemma3_text", rope_parameters = keyed }
    assert.same({ 1e6, 50 }, { read(config, FULL).base, read(config, SLIDING).base })
    config = { model_type = "step3p5", layer_types = BOTH, rope_theta = { 10, 20 } }
    config.partial_rotary_factors = { 1, 0.5 }
    assert.same({ 128, 64, 0, "half", 20 }, summary(read(config, FULL)))
  end)

  it("gives Gemma 4's full layers their own head", function()
    local rope = read({ model_type = "gemma4", head_dim = 256 }, FULL)
    assert.same({ 512, 512, 0, "half", 1e6 }, summary(rope))
    assert.near(1e6 ^ (-63 / 256), rope:inv_freq():get(64), 1e-12)
    assert.equal(0, rope:inv_freq():get(65))
  end)

  it("refuses a kind that does not rotate", function()
    assert_refused("full_attention do not use RoPE", { model_type = "cohere2" }, FULL)
    local config = { model_type = "qwen3_next", layer_types = { "linear_attention" } }
    assert_refused("linear_attention do not use RoPE", config)
  end)
end)

describe("a model's heads", function()
  it("follow each family's spelling", function()
    for _, case in ipairs {
      { { model_type = "llama", num_attention_heads = 16 }, { 16, 16 } },
      { { model_type = "falcon" }, { 71, 1 } },
      { { model_type = "falcon", new_decoder_architecture = true, num_kv_heads = 8 }, { 71, 8 } },
      { { model_type = "dbrx", n_heads = 32, attn_config = { kv_n_heads = 8 } }, { 32, 8 } },
      { { model_type = "deepseek_v3" }, { 128, 1 } },
    } do
      with_config(case[1], function(path)
        assert.same(case[2], { model.read("spec", path).heads() })
      end)
    end
  end)
end)
