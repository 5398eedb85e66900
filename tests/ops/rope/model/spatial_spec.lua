local helpers = require "ops.rope.model.helpers"
local json = require "ropelab.base.json"
local merge = require("ropelab.base.tables").merge
local model = require "ropelab.ops.rope.model"
local rl = require "ropelab"

local read, assert_refused = helpers.read, helpers.assert_refused

local VISION, AUDIO = { tower = "vision" }, { tower = "audio" }
local LTX2 = "LTX2VideoTransformer3DModel"

local function class(name, config)
  config = config or {}
  config._class_name = name
  return config
end

local function tower(model_type, config)
  return { model_type = model_type, text_config = {}, vision_config = config or {} }
end

local function summary(rope)
  return { rope.head_dim, rope.pairing, rope.base, rope.sections, rope.section_freqs }
end

local function words(rope)
  return (tostring(rope):gsub("%s+", " "))
end

describe("a model of images or video", function()
  local rotary = { use_rotary_positional_embeddings = true }
  local kandinsky = class("Kandinsky5Transformer3DModel", { axes_dims = { 32, 48, 48 } })
  local minimax = class("MiniMaxH3Transformer3DModel", { rope_freq_dim = 12 })
  local native_wan = class("WanModel", { model_type = "t2v", dim = 1536, num_heads = 12 })

  -- stylua: ignore
  for _, row in ipairs {
    { class "FluxTransformer2DModel", 128, "interleaved", 1e4, { 8, 28, 28 } },
    { class "Flux2Transformer2DModel", 128, "interleaved", 2000, { 16, 16, 16, 16 } },
    { class "WanTransformer3DModel", 128, "interleaved", 1e4, { 22, 21, 21 } },
    { native_wan, 128, "interleaved", 1e4, { 22, 21, 21 } },
    { class "HunyuanVideoTransformer3DModel", 128, "interleaved", 256, { 8, 28, 28 } },
    { class("CogVideoXTransformer3DModel", rotary), 64, "interleaved", 1e4, { 8, 12, 12 } },
    { class "QwenImageTransformer2DModel", 128, "interleaved", 1e4, { 8, 28, 28 } },
    { kandinsky, 128, "interleaved", 1e4, { 16, 24, 24 } },
    { minimax, 128, "half", 1e4, { 12, 12, 12 } },
    { tower "inkling2", 64, "interleaved", 1e4, { 16, 16 } },
    { { model_type = "dinov3_vit" }, 64, "half", 100, { 16, 16 } },
    { { model_type = "sam2_video" }, 256, "interleaved", 1e4, { 64, 64 } },
    { tower("qwen2_vl", { hidden_size = 1536 }), 80, "half", 1e4, { 20, 20 } },
    { tower("qwen2_5_vl", { hidden_size = 1280 }), 80, "half", 1e4, { 20, 20 } },
    { tower("qwen3_vl", { model_type = "qwen3_vl" }), 72, "half", 1e4, { 18, 18 } },
    { { model_type = "qwen3_5", depth = 27, num_heads = 12 }, 96, "half", 1e4, { 24, 24 } },
    { tower "glm4v", 128, "half", 1e4, { 32, 32 } },
    { tower("llama4", { hidden_size = 1408 }), 88, "interleaved", 1e4, { 22, 22 } },
    { tower "gemma4", 64, "section_half", 100, { 16, 16 } },
  } do
    local config = row[1]
    it("is read from the config of " .. (config._class_name or config.model_type), function()
      local rope, warning = helpers.read_warned(config, config.vision_config and VISION)
      assert.same({ row[2], row[3], row[4], row[5], "restart" }, summary(rope))
      assert.matches("\n  tokens  ", tostring(rope))
      assert.equal("", warning)
    end)
  end

  it("follows the sizes in its config", function()
    math.randomseed(1)
    for _ = 1, 20 do
      local t, y, x = math.random(1, 20), math.random(1, 20), math.random(1, 20)
      local head, base = 2 * (t + y + x), math.random(2, 1e5)
      local config = { attention_head_dim = head, axes_dims_rope = { 2 * t, 2 * y, 2 * x } }
      config.rope_theta = base
      local rope = read(class("Flux2Transformer2DModel", config))
      assert.same({ head, "interleaved", base, { t, y, x }, "restart" }, summary(rope))
      local wan = read(class("WanTransformer3DModel", { attention_head_dim = head })).sections
      assert.same({ head / 2, wan[2] }, { wan[1] + 2 * wan[3], math.floor(head / 6) })
    end
  end)

  it("says where its tokens are, with the config's numbers", function()
    local dino = read { model_type = "dinov3_vit", num_register_tokens = 4 }
    assert.matches("the class token and 4 registers", words(dino), 1, true)
    assert.matches("tokens positions (t, y, x)", words(read { model_type = "qwen2_vl" }), 1, true)
  end)

  it("gets a matrix where sections cannot express it", function()
    local ernie = read({ model_type = "ernie4_5_vl_moe" }):inv_freq()
    local pixtral = read(tower("llava", { model_type = "pixtral" }), VISION):inv_freq()
    for i = 0, 63 do
      for axis = 1, 3 do
        local follows = axis == (i >= 44 and 1 or 2 + i % 2)
        assert.near(follows and 5e5 ^ (-i / 64) or 0, ernie:get(axis, i + 1), 1e-15)
      end
    end
    for j = 0, 15 do
      assert.near(1e4 ^ (-2 * j / 32), pixtral:get(1, j + 1), 1e-15)
      assert.near(1e4 ^ (-(2 * j + 1) / 32), pixtral:get(2, j + 17), 1e-15)
      assert.same({ 0, 0 }, { pixtral:get(2, j + 1), pixtral:get(1, j + 17) })
    end
    local ltx = read(class "LTXVideoTransformer3DModel"):inv_freq()
    assert.same({ 3, 32, 32 }, ltx.shape)
    assert.same({ 0, math.pi / 2, 0 }, { ltx:get(1, 1, 1), ltx:get(1, 1, 2), ltx:get(2, 1, 2) })
    assert.near(1e4 * math.pi / 2, ltx:get(3, 32, 32), 1e-9)
  end)

  it("reports axes that its code does not read", function()
    local wan = class("WanTransformer3DModel", { axes_dims = { 32, 48, 48 } })
    assert.matches("ignored axes_dims", select(2, helpers.read_warned(wan)))
  end)

  it("refuses axes that do not fill the head, unless the caller says how wide it is", function()
    local short = class("FluxTransformer2DModel", { axes_dims_rope = { 16, 24, 24 } })
    assert_refused("axes have 64 channels in all, but its heads have 128", short)
    assert_refused(
      "axes have 128 channels in all, but its heads have 96",
      class("QwenImageTransformer2DModel", { attention_head_dim = 96 })
    )
    assert.equal(64, read(short, { head_dim = 64 }).head_dim)
    assert.equal(64, read(short, { head_dim = 128 }).rotary_dim)
  end)

  it("lets options win", function()
    local flux = class "FluxTransformer2DModel"
    assert.same({ 8, 28, 28 }, read(flux, { base = 5 }).sections)
    assert.equal(1, read(flux, { sections = false }).axes)
    assert.equal(1, read(flux, { inv_freq = rl.rand { 64 } }).axes)
    local pixtral = read({ model_type = "pixtral", head_dim = 4 }, { base = 16 })
    assert.same({ { 1, 0 }, { 0, 0.25 } }, pixtral:inv_freq():totable())
    local learned = { inv_freq = rl.rand { 3, 24, 64 } }
    assert.equal(3, read(class "MochiTransformer3DModel", learned).axes)
  end)

  it("is refused by name if it is not known, however familiar its keys", function()
    local axial = { rope_type = "axial", rope_theta = 1e4 }
    local unknown = '"novel" is not known, nor are its axes'
    for _, keys in ipairs {
      { axes_dims_rope = { 4, 12 } },
      { axes_dim = { 4, 12 } },
      { rope_parameters = axial },
      { rope_theta = 100, patch_size = 14 },
    } do
      local config = merge(keys, { head_dim = 16, num_attention_heads = 2 })
      assert_refused(unknown, class("novel", merge(config)))
      assert_refused(unknown, tower("novel", config), VISION)
      assert_refused(unknown, merge(config, { model_type = "novel" }))
    end
    assert_refused("has video_in_channels", { head_dim = 16, video_in_channels = 4 })
  end)

  it("does not take its parent's RoPE for a tower of a kind that has none", function()
    local clip = { model_type = "clip_vision_model" }
    assert_refused("does not use RoPE", tower("minimax_m3_vl", clip), VISION)
    local rotating = tower("minimax_m3_vl", merge(clip, { rope_theta = 1e4 }))
    assert.same({ 13, 13, 13 }, read(rotating, VISION).sections)
  end)

  it("gives the first axis of M-RoPE the pairs that the others leave", function()
    local block = { mrope_section = { 28, 16, 20 }, mrope_interleaved = true }
    for sections, config in pairs {
      [{ 88, 20, 20 }] = class "Ideogram4Transformer2DModel",
      [{ 28, 16, 20 }] = class("Cosmos3OmniTransformer", { rope_scaling = block }),
      [{ 46, 8, 10 }] = class("Cosmos3OmniTransformer", { rope_axes_dim = { 46, 8, 10 } }),
    } do
      local rope, warning = helpers.read_warned(config)
      assert.same({ "half", 5e6, sections, "shared" }, { unpack(summary(rope), 2) })
      assert.same({ "interleaved", "" }, { rope.section_order, warning })
    end
  end)

  it("has its own heads", function()
    for _, case in ipairs {
      { class "Lumina2Transformer2DModel", {}, { 24, 8 } },
      { class("Kandinsky5Transformer3DModel", { model_dim = 1792 }), {}, { 28, 28 } },
      { class(LTX2, { audio_num_attention_heads = 4 }), AUDIO, { 4, 4 } },
      { tower("qwen2_vl", { num_heads = 8 }), VISION, { 8, 8 } },
    } do
      helpers.with_config(case[1], function(path)
        assert.same(case[3], { model.read("spec", path, case[2]).heads() })
      end)
    end
  end)

  it("is refused with the cause", function()
    local siglip = tower("gemma3", { model_type = "siglip_vision_model" })
    assert_refused('"siglip_vision_model" does not use RoPE', siglip, VISION)
    assert_refused("not known to use RoPE", tower "novel", VISION)
    assert_refused("no vision tower", { model_type = "llama" }, VISION)
    assert_refused("no audio tower", class "FluxTransformer2DModel", AUDIO)
    assert_refused("no text tower", { model_type = "dinov3_vit" }, { tower = "text" })
    assert_refused("tower must be one of", { model_type = "llama" }, { tower = "image" })
    assert_refused("give its pos_frequencies", class "MochiTransformer3DModel")
    assert_refused("no plan can express", { model_type = "vjepa2" })
    assert_refused("which is not even", tower("glm4v", { head_dim = 6 }), VISION)
    assert_refused(
      "axis 2 must be",
      class("FluxTransformer2DModel", { axes_dims_rope = { 2, "x" } })
    )
    local uneven =
      { model_type = "ernie4_5_vl_moe", rope_scaling = { mrope_section = { 16, 24, 24 } } }
    assert_refused("mrope_section must be [n, n, rest]", uneven)
  end)
end)

describe("the plan from a config gives the library's own result for", function()
  local root = os.getenv "ROPELAB_TEST_DATA" or ""
  local CONFIGS = {
    flux = { class "FluxTransformer2DModel" },
    wan = { class "WanTransformer3DModel" },
    cogvideox = {
      class("CogVideoXTransformer3DModel", { use_rotary_positional_embeddings = true }),
    },
    ["qwen2-vl-vision"] = { tower "qwen2_vl", VISION },
    pixtral = { { model_type = "pixtral" } },
    dinov3 = { { model_type = "dinov3_vit" } },
    ["gemma-4-vision"] = { tower "gemma4", VISION },
    ["glm-4v"] = { { model_type = "glm4v", partial_rotary_factor = 0.5 } },
    ["ltx-2-audio"] = {
      class(LTX2, { audio_num_attention_heads = 4, rope_type = "split" }),
      AUDIO,
    },
  }
  if root == "" then
    pending "the models of axes/, which need ROPELAB_TEST_DATA"
    return
  end
  for line in io.lines(root .. "/axes/cases.jsonl") do
    local case = json.decode(line, "cases.jsonl")
    if CONFIGS[case.name] then
      it(case.name, function()
        local t = rl.load(("%s/axes/%s.safetensors"):format(root, case.name))
        local rope = read(unpack(CONFIGS[case.name]))
        local positions = rope.axes > 1 and t.positions or t.positions:reshape { 1, t.x.shape[2] }
        local verdict = rope:check(t.x, t.y, { positions = positions, atol = case.atol, rtol = 0 })
        assert.is_true(verdict.ok, tostring(verdict))
      end)
    end
  end
end)
