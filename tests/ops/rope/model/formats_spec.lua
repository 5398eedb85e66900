local helpers = require "ops.rope.model.helpers"
local lfs = require "lfs"
local merge = require("ropelab.base.tables").merge
local model = require "ropelab.ops.rope.model"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local read, summary, assert_refused = helpers.read, helpers.summary, helpers.assert_refused

local META = { dim = 4096, n_heads = 32, n_kv_heads = 8, multiple_of = 1024 }
local MISTRAL = { dim = 5120, n_heads = 32, head_dim = 128, hidden_dim = 14336 }
local YARN = { original_max_position_embeddings = 8192, factor = 16, beta = 24, alpha = 2 }

local function heads(config)
  return helpers.with_config(config, function(path)
    return { model.read("spec", path).heads() }
  end)
end

describe("the configs of models' own code", function()
  it("are Meta's, with the scaling that its code holds", function()
    assert.same({ 128, 128, 0, "interleaved", 1e4 }, summary(read(META)))
    assert.same({ 32, 8 }, heads(META))
    local scaled = merge(META, { use_scaled_rope = true, rope_theta = 5e5 })
    local want = { type = "llama3", factor = 8, low_freq_factor = 1, high_freq_factor = 4 }
    want.original_max_position_embeddings = 8192
    assert.same(want, read(scaled).scaling)
    want.factor, want.high_freq_factor = 16, 1
    assert.same(want, read(merge(scaled, { moe_args = { num_experts = 16 } })).scaling)
    assert.equal(32, read(merge(scaled, { rope_scaling_factor = 32 })).scaling.factor)
    assert.matches("have 32", select(2, helpers.read_warned(merge(scaled, { dim = 2048 }))))
  end)

  it("are Mistral's, with its yarn block", function()
    assert.same({ 128, 128, 0, "interleaved", 1e6 }, summary(read(MISTRAL)))
    assert.equal(1e4, read(merge(MISTRAL, { sliding_window = 4096 })).base)
    local rope = read(merge(MISTRAL, { yarn = YARN }))
    assert.same(
      { 24, 2, 16 },
      { rope.scaling.beta_fast, rope.scaling.beta_slow, rope.scaling.factor }
    )
    assert.near(1 + 0.1 * math.log(16), rope.amplitude, 1e-12)
    assert.equal(1, read(merge(MISTRAL, { yarn = merge(YARN, { apply_scale = false }) })).amplitude)
  end)

  it("are DeepSeek's and OpenAI's", function()
    local deepseek = { dim = 7168, n_heads = 128, inter_dim = 18432, qk_nope_head_dim = 128 }
    local rope = read(merge(deepseek, { qk_rope_head_dim = 64 }))
    assert.same({ 192, 64, 128, "interleaved", 1e4 }, summary(rope))
    assert.same({ 40, 1 }, { rope.scaling.factor, rope.amplitude })
    local oss = read { head_dim = 64, initial_context_length = 4096, rope_ntk_beta = 32 }
    assert.same(read({ model_type = "gpt_oss" }):inv_freq():totable(), oss:inv_freq():totable())
  end)
end)

describe("a config", function()
  it("may nest its language model under any key", function()
    local inner = { model_type = "glm4", head_dim = 32, vocab_size = 100 }
    for _, key in ipairs { "llm_cfg", "language_config", "some_lm" } do
      local config = { model_type = "wrapper", hidden_size = 999, [key] = inner }
      assert.same({ 32, 16, 0, "interleaved", 1e4 }, summary(read(config)))
    end
  end)

  it("is known by its class where it has no model_type", function()
    assert.same(
      { 96, 32, 64, "half", 1e4 },
      summary(read { architectures = { "MiniCPM3ForCausalLM" } })
    )
    assert_refused("does not use RoPE", { architectures = { "GPT2LMHeadModel" } })
  end)

  it("may give K heads layer by layer", function()
    local blocks = { { attention = { no_op = true } }, { attention = { n_heads_in_group = 8 } } }
    assert.same({ 32, 4 }, heads { model_type = "llama", block_configs = blocks })
    assert.same({ 32, 2 }, heads { model_type = "llama", num_key_value_heads_per_layer = { 2, 2 } })
  end)

  it("is found in its model's folder", function()
    support.with_folder({}, function(folder)
      refuses("the folder has none of config.json", function()
        rl.rope_from_config(folder)
      end)
      assert(lfs.mkdir(folder .. "/transformer"))
      for size, name in ipairs { "transformer/config.json", "params.json", "config.json" } do
        support.write(
          folder .. "/" .. name,
          ('{"model_type": "llama", "head_dim": %d}'):format(2 * size)
        )
        for _, ending in ipairs { "", "/", "/model_index.json" } do
          assert.equal(2 * size, rl.rope_from_config(folder .. ending).head_dim)
        end
      end
    end)
  end)

  it("is refused if its model has no RoPE", function()
    local sizes = { hidden_size = 768, num_attention_heads = 12 }
    for _, case in ipairs {
      { "does not use RoPE", { _class_name = "PixArtTransformer2DModel" } },
      {
        "does not use RoPE",
        { model_type = "clip", text_config = { model_type = "clip_text_model" } },
      },
      {
        "not known to use RoPE",
        { _class_name = "NovelTransformer2DModel", attention_head_dim = 64 },
      },
      { "has patch_size, and no key of RoPE", { model_type = "novel", patch_size = 16 } },
      { "turns RoPE off", { model_type = "novel", position_embedding_type = "relative_key" } },
      { "turns RoPE off", { model_type = "baichuan", hidden_size = 5120 } },
      { "turns RoPE off", { _class_name = "CogVideoXTransformer3DModel" } },
    } do
      assert_refused(case[1], merge(sizes, case[2]))
    end
  end)

  it("has each unused key that bears on RoPE reported, and no other", function()
    local llama = { model_type = "llama", rope_theta = 5e5 }
    for name, config in pairs {
      yarn = merge(llama, { yarn = YARN }),
      use_dynamic_ntk = merge(llama, { use_dynamic_ntk = true }),
      xdrope_section = merge(llama, { xdrope_section = { 1, 2 } }),
      ["attention.rope_base"] = merge(llama, { attention = { rope_base = 7 } }),
      rotary_emb_base = merge(llama, { rotary_emb_base = 7 }),
      rope_theta = merge(llama, { rope_parameters = { rope_theta = 7 } }),
      rope_parameters = merge(
        llama,
        { rope_scaling = { type = "default" }, rope_parameters = { rope_theta = 7 } }
      ),
      ["the outer rope_scaling"] = { text_config = llama, rope_scaling = { factor = 2 } },
      llama_4_scaling = merge(MISTRAL, { llama_4_scaling = { beta = 0.1 } }),
      gamma = merge(MISTRAL, { yarn = merge(YARN, { gamma = 1 }) }),
    } do
      local rope, warning = helpers.read_warned(config)
      assert.matches("ignored    " .. name, tostring(rope), 1, true)
      assert.matches("ignored " .. name, warning, 1, true)
    end
    local quiet = merge(llama, { properties = 1, rotary_emb_base = 5e5, use_mrope = false })
    assert.equal("", select(2, helpers.read_warned { text_config = quiet, rope_theta = 5e5 }))
  end)

  it("yields to rope_parameters that are given whole", function()
    local block = { rope_type = "linear", factor = 2, rope_theta = 77, partial_rotary_factor = 0.5 }
    local rope = read({ model_type = "llama", rope_theta = 5e5 }, { scaling = block })
    assert.same({ 128, 64, 0, "half", 77 }, summary(rope))
    assert.equal(0.5, rope:inv_freq():get(1))
  end)

  it("gives the order of its sections by either name", function()
    for _, key in ipairs { "interleaved", "mrope_interleaved" } do
      local block = { mrope_section = { 24, 20, 20 }, [key] = true }
      local rope, warning = helpers.read_warned { model_type = "qwen3", rope_scaling = block }
      assert.same({ "interleaved", "" }, { rope.section_order, warning })
    end
  end)
end)

describe("a plan's scaling, given as transformers' rope_parameters,", function()
  local block = { rope_type = "linear", factor = 2, rope_theta = 77, partial_rotary_factor = 0.5 }

  it("sets the base, the slice and the sections", function()
    local whole = merge(block, { mrope_section = { 6, 5, 5 }, mrope_interleaved = true })
    local rope = rl.rope { head_dim = 64, scaling = whole }
    assert.same({ 64, 32, 0, "half", 77 }, summary(rope))
    assert.same({ { 6, 5, 5 }, "interleaved" }, { rope.sections, rope.section_order })
    assert.near(77 ^ (-1 / 16) / 2, rope:inv_freq():get(2), 1e-15)
    assert.same({ 16, 16 }, rl.rope({ head_dim = 64, scaling = { rope_type = "axial" } }).sections)
  end)

  it("replaces an older plan's options, and can be replaced", function()
    local rope = rl.rope({ head_dim = 64, base = 5 }):with { scaling = block }
    assert.same({ 64, 32, 0, "half", 77 }, summary(rope))
    assert.equal(9, rope:with({ base = 9 }).base)
  end)

  it("is refused if it contradicts an option, or is keyed by kind of layer", function()
    refuses("base is 5, but scaling makes it 77", function()
      rl.rope { head_dim = 64, base = 5, scaling = block }
    end)
    refuses("give one entry, such as full_attention", function()
      rl.rope { head_dim = 64, scaling = { full_attention = block } }
    end)
  end)
end)
