-- How each family of models norms Q and K, by model_type, or by a diffusion model's class.

---@class ropelab.FamilyNorm
---@field norm? ropelab.Norm with the eps that holds where the config gives none
---@field eps_key? string
---@field flag? string a key that turns the norm on or off
---@field is_on? boolean where that key is absent
---@field call? ropelab.Params its weights and biases, as `rl.prologue_case` calls them
---@field is_latent? boolean K is MLA's latent row

---@type table<string, ropelab.FamilyNorm>
local norms = {}

local RMS_EPS, LAYER_EPS = "rms_norm_eps", "layer_norm_eps"
local BARE, BIASED, BY_HEAD = { weights = "none" }, { bias = true }, { weights = "heads" }

---@param names string
---@param family ropelab.FamilyNorm
local function add(names, family)
  for name in names:gmatch "%S+" do
    norms[name] = family
  end
end

add(
  [[doge dots1 laguna mellum qwen3 qwen3_moe qwen3_omni_moe_text qwen3_vl_moe_text qwen3_vl_text]],
  { norm = { eps = 1e-6 }, eps_key = RMS_EPS }
)
add("afmoe apertus exaone4 exaone_moe hy_v3", { norm = { eps = 1e-5 }, eps_key = RMS_EPS })
add("lfm2 lfm2_moe", { norm = { eps = 1e-5 }, eps_key = "norm_eps" })
add("glm4_moe", { norm = { eps = 1e-5 }, eps_key = RMS_EPS, flag = "use_qk_norm" })
add(
  "gemma3_text minimax_m3_vl_text qwen3_5_moe_text qwen3_5_text qwen3_next",
  { norm = { eps = 1e-6, weight_offset = 1 }, eps_key = RMS_EPS }
)
add(
  "gemma3n_text gemma4_text gemma4_vision",
  { norm = { eps = 1e-6, tensors = { "q", "k", "v" } }, eps_key = RMS_EPS }
)
add("olmo2 olmo3 olmoe", { norm = { eps = 1e-5, over = "token" }, eps_key = RMS_EPS })
add("flex_olmo minimax_m2", { norm = { eps = 1e-6, over = "token" }, eps_key = RMS_EPS })
add("llama4_text", {
  norm = { eps = 1e-5, order = "after" },
  eps_key = RMS_EPS,
  flag = "use_qk_norm",
  is_on = true,
  call = BARE,
})
add("nanochat", { norm = { eps = 1e-6, order = "after" }, eps_key = RMS_EPS, call = BARE })
add(
  "hunyuan_v1_dense hunyuan_v1_moe",
  { norm = { eps = 1e-5, order = "after" }, eps_key = RMS_EPS }
)

local LAYER = { type = "layer", eps = 1e-5 }
add("cohere", { norm = LAYER, eps_key = LAYER_EPS, flag = "use_qk_norm", call = BY_HEAD })
add("stablelm", { norm = LAYER, eps_key = LAYER_EPS, flag = "qk_layernorm", call = BY_HEAD })
add("chameleon", { norm = LAYER, call = { weights = "heads", bias = true } })
add(
  "persimmon",
  { norm = LAYER, eps_key = LAYER_EPS, flag = "qk_layernorm", is_on = true, call = BIASED }
)
add("phi", { norm = LAYER, eps_key = LAYER_EPS, flag = "qk_layernorm", call = BIASED })
add(
  "deepseek_v2 deepseek_v3 deepseek_v32",
  { norm = { eps = 1e-6, tensors = { "k" } }, is_latent = true }
)

add("Flux FluxControlNetModel Chroma QwenImage HunyuanVideo", { norm = { eps = 1e-6 } })
add("Flux2", { norm = { eps = 1e-6 }, eps_key = "eps" })
add("Wan WanModel WanVACE VaceWanModel", { norm = { eps = 1e-6, over = "token" }, eps_key = "eps" })
add("LTXVideo", { norm = { eps = 1e-5, over = "token" } })
add("CogVideoX", { norm = { type = "layer", eps = 1e-6 }, call = BIASED })

add(
  [[codegen cohere2 ernie4_5 ernie4_5_moe falcon gemma gemma2 glm glm4 gpt_neox gpt_oss gptj granite
  granitemoe helium llama minimax ministral mistral mixtral nemotron olmo phi3 phimoe qwen2
  qwen2_5_vl_text qwen2_moe qwen2_vl_text seed_oss smollm3 starcoder2]],
  {}
)

return norms
