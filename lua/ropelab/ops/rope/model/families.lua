-- What a model's code decides and its config does not say, by model_type.
local defaults = require "ropelab.ops.rope.model.defaults"
local matrices = require "ropelab.ops.rope.model.matrices"
local names = require "ropelab.ops.rope.model.names"
local validate = require "ropelab.base.validate"

local families = {}

---@class ropelab.Family
---@field name? string absent for a model_type that is not known
---@field defaults table values for keys that a config leaves out
---@field pairing? "half"|"interleaved"|"section_half"
---@field trailing? boolean the slice ends the head
---@field matrix? ropelab.MatrixRule gives `inv_freq`, in place of a base and sections
---@field order? "interleaved" of M-RoPE's sections
---@field block? table the scaling block of a config that has none
---@field layers? table<string, ropelab.LayerRule> kinds of layer that may differ
---@field only? string where there are layers of this kind, the others do not rotate
---@field own_kinds? boolean `layers` does not use the names in layer_types
---@field types? table<string, string> names of scalings that mean something else here
---@field rotates? fun(config: table): any false for a config that turns RoPE off
---@field head_factor? integer attention is this many times as wide as hidden_size
---@field multi_query? boolean K has one head unless the config says otherwise
---@field caveat? string
---@field keys? table<string, string[]> the only spellings of these keys
---@field own_block? fun(reader: ropelab.ConfigReader): table? the scaling, from keys of its own
---@field settled? string[] keys that speak of RoPE, and change no plan
---@field tokens? string where it places its tokens; {key} stands for the config's value
---@field spatial? boolean it is a ropelab.SpatialFamily
---@field unknown_spatial? boolean it is no language model, and nothing more is known

---@class ropelab.LayerRule
---@field base_key? string read in place of rope_theta
---@field head_key? string read in place of head_dim
---@field kv_key? string read before num_key_value_heads
---@field kv_factor? integer multiplies the K heads
---@field unscaled? boolean a block that is not keyed by layer type does not apply
---@field defaults? table as the family's, and before them
---@field block? table as the family's

---@type table<string, table>
local rules = {}

---Adds facts to each of the families named.
---@param listed string
---@param facts table
local function rule(listed, facts)
  for name in listed:gmatch "%S+" do
    rules[name] = rules[name] or { defaults = {} }
    for key, value in pairs(facts) do
      rules[name][key] = value
    end
  end
end

---Adds defaults to each of the families named.
---@param listed string
---@param values table
local function default(listed, values)
  rule(listed, {})
  for name in listed:gmatch "%S+" do
    for key, value in pairs(values) do
      rules[name].defaults[key] = value
    end
  end
end

rule(
  [[axk1 axk2 chatglm codegen cohere cohere2 cohere2_moe deepseek_v2 deepseek_v3 deepseek_v32
  deepseek_v4 ernie4_5 ernie4_5_moe ernie4_5_vl_moe_text glm glm4 glm4_moe_lite glm4v_text
  glm_moe_dsa glm_ocr_text gptj helium hy_v4_vl_text llama4_text longcat_flash mistral4
  moonshine_streaming openai_privacy_filter roformer youtu]],
  { pairing = "interleaved" }
)
rule("nanochat", { matrix = matrices.reversed })

-- The slice.
default(
  "bamba chatglm glm glm4 glm4_moe glm4v_moe_text nemotron persimmon phi recurrent_gemma zaya",
  { partial_rotary_factor = 0.5 }
)
default(
  "gpt_neox qwen3_5_text qwen3_5_moe_text qwen3_next stablelm",
  { partial_rotary_factor = 0.25 }
)
default("mimo_v2_flash", { partial_rotary_factor = 0.334 })
default("moonshine_streaming", { partial_rotary_factor = 0.8 })
default("codegen gptj", { rotary_dim = 64 })
default(
  "axk1 deepseek_v2 deepseek_v3 deepseek_v32 longcat_flash youtu",
  { qk_nope_head_dim = 128, qk_rope_head_dim = 64 }
)
default(
  "glm4_moe_lite glm_moe_dsa hy_v4 hy_v4_vl_text",
  { qk_nope_head_dim = 192, qk_rope_head_dim = 64 }
)
default("axk2 minicpm3", { qk_nope_head_dim = 64, qk_rope_head_dim = 32 })
default("mistral4", { qk_nope_head_dim = 64, qk_rope_head_dim = 64 })
default("deepseek_v4", { partial_rotary_factor = 0.125 })
rule("deepseek_v4", { trailing = true })
rule("zamba2", { head_factor = 2 })
rule("falcon", { multi_query = true })

-- M-RoPE.
local THIRDS = "cosmos3_edge_text qwen3_omni_moe_text qwen3_vl_text qwen3_vl_moe_text"
local NARROW_THIRDS = "qwen3_5_text qwen3_5_moe_text qwen4_text qwen4_exp_text qwen4_moe_text"
rule(THIRDS .. " hy_v4_vl_text " .. NARROW_THIRDS, { order = "interleaved" })
default("hy_v4_vl_text", { mrope_section = { 12, 10, 10 } })
default(THIRDS, { mrope_section = { 24, 20, 20 } })
default(NARROW_THIRDS, { mrope_section = { 11, 11, 10 } })
default("glm4v_text glm4v_moe_text glm_image_text glm_ocr_text", { mrope_section = { 8, 12, 12 } })
default(
  "paddleocr_vl_text qwen2_vl_text qwen2_5_vl_text qwen2_5_omni_text",
  { mrope_section = { 16, 24, 24 } }
)
default("cohere_compass_text ernie4_5_vl_moe_text", { mrope_section = { 22, 22, 20 } })
rule("ernie4_5_vl_moe_text", { matrix = matrices.ernie, settled = { "rope_3d" } })
rule("cohere_compass_text", { matrix = matrices.compass })

-- Scaling.
---@param factor number
---@param length integer
---@param block table
---@return table
local function stretched(factor, length, block)
  block.factor, block.original_max_position_embeddings = factor, length
  return { block = block }
end
rule("apertus", stretched(8, 8192, { type = "llama3", low_freq_factor = 1, high_freq_factor = 4 }))
rule("cwm", stretched(16, 8192, { type = "llama3", low_freq_factor = 1, high_freq_factor = 4 }))
rule("gpt_oss openai_privacy_filter", stretched(32, 4096, { type = "yarn", truncate = false }))
rule("ministral3", stretched(16, 16384, { type = "yarn", mscale = 1, mscale_all_dim = 1 }))
rule("mistral4", stretched(128, 8192, { type = "yarn", mscale = 1, mscale_all_dim = 1 }))
rule("phi3 phi4_multimodal", { types = { yarn = "longrope" } })
default("phi3 phi4_multimodal", { original_max_position_embeddings = 4096 })

-- Kinds of layer.
---@param full ropelab.LayerRule
---@param sliding ropelab.LayerRule
---@return table
local function two_kinds(full, sliding)
  return { layers = { full_attention = full, sliding_attention = sliding } }
end
local LOCAL = { rope_theta = 1e4 }
rule(
  "gemma3_text gemma3n_text t5gemma2_decoder",
  two_kinds({}, { base_key = "rope_local_base_freq", defaults = LOCAL, unscaled = true })
)
rule(
  "diffusion_gemma_text gemma4_text gemma4_unified_text",
  two_kinds({
    head_key = "global_head_dim",
    kv_key = "num_global_key_value_heads",
    defaults = { rope_theta = 1e6, head_dim = 512 },
    block = { type = "proportional", partial_rotary_factor = 0.25 },
  }, { unscaled = true })
)
rule(
  "modernbert modernbert-decoder",
  two_kinds({ base_key = "global_rope_theta" }, { base_key = "local_rope_theta", defaults = LOCAL })
)
rule("olmo3 step3p5", two_kinds({}, { unscaled = true }))
rule("mellum", two_kinds({ defaults = { rope_theta = 5e5 } }, {}))
rule(
  "laguna",
  two_kinds({ defaults = { rope_theta = 5e5 }, block = { partial_rotary_factor = 0.5 } }, {})
)
rule(
  "mimo_v2_flash",
  two_kinds({ defaults = { rope_theta = 5e6 } }, { base_key = "swa_rope_theta", kv_factor = 2 })
)
rule("zaya", { layers = { hybrid = { defaults = { rope_theta = 5e6 } }, hybrid_sliding = {} } })
rule("deepseek_v4", {
  own_kinds = true,
  layers = {
    main = { unscaled = true },
    compress = {
      base_key = "compress_rope_theta",
      defaults = { rope_theta = 1.6e5, attention_factor = 1 },
    },
  },
})
local SLIDING_ONLY = "afmoe cohere2 exaone4 exaone_moe muse_glimmer_text"
rule(SLIDING_ONLY, two_kinds({}, {}))
rule(SLIDING_ONLY, { only = "sliding_attention" })
rule("llama4_text", {
  only = "chunked_attention",
  layers = { chunked_attention = {}, full_attention = {} },
})

-- Switches.
rule("llama4_text smollm3", {
  settled = { "no_rope_layers", "no_rope_layer_interval", "nope_layer_interval" },
})
rule("codegen gptj", { settled = { "rotary" } })
rule("granitemoehybrid", { settled = { "position_embedding_type" } })
rule("zamba2", { settled = { "use_mem_rope" } })
rule("baichuan", {
  caveat = "the code of the 7B models",
  rotates = function(config)
    return config.hidden_size ~= 5120 -- the 13B models use ALiBi, and do not say so
  end,
})
rule("zamba2", {
  rotates = function(config)
    return config.use_mem_rope
  end,
})
rule("granitemoehybrid", {
  rotates = function(config)
    return config.position_embedding_type == "rope"
  end,
})
rule("olmo_hybrid", {
  rotates = function(config)
    return type(config.rope_parameters) ~= "table" or config.rope_parameters.rope_theta
  end,
})

-- Families whose code comes with the model, and so may differ from one model to the next.
rule("chatglm", {
  caveat = "the code of ChatGLM3 and GLM-4: interleaved pairing, and rope_ratio times the base",
})
rule("hy_v4", { caveat = "the code of transformers 5.17; that of 5.27 has interleaved pairing" })
local BORROWED = validate.set {
  "deepseek_ref",
  "ernie4_5_moe_vl",
  "hunyuan",
  "kimi_k2",
  "minimax_m3",
  "phi3_v",
  "stablelm_epoch",
}

---@param name string
---@return boolean
local function is_listed(name)
  return (defaults[name] or rules[name] or names.without_rope[name] or names.unsupported[name])
    ~= nil
end

local COLUMNS = {
  "rope_theta",
  "hidden_size",
  "num_attention_heads",
  "num_key_value_heads",
  "head_dim",
  "max_position_embeddings",
}

---@param model_type string "" where a config has none
---@return ropelab.Family # without a name if the type is not known
function families.find(model_type)
  local name = names.aliases[model_type] or model_type
  name = is_listed(name) and name or name .. "_text"
  local family = { name = is_listed(name) and name or nil, defaults = { rope_theta = 1e4 } }
  for i, value in ipairs(defaults[name] or {}) do
    family.defaults[COLUMNS[i]] = value > 0 and value or nil
  end
  for key, value in pairs(rules[name] or {}) do
    family[key] = family[key] or value
  end
  for key, value in pairs(rules[name] and rules[name].defaults or {}) do
    family.defaults[key] = value
  end
  if BORROWED[model_type] then
    family.caveat = ("that the model's own code rotates as %s does"):format(name)
  end
  return family
end

---The model_type that a class such as MiniCPM3ForCausalLM belongs to, if it is known.
---@param class string
---@return string?
function families.of_class(class)
  local stem = class:sub(1, 128):gsub("For%u.*", ""):gsub("LMHeadModel$", ""):gsub("Model$", "")
  for _, name in
    ipairs(validate.sorted_keys(validate.set(defaults, rules, names.aliases, names.without_rope)))
  do
    if name:gsub("_text$", ""):gsub("[_-]", "") == stem:lower():gsub("_", "") then
      return name
    end
  end
end

return families
