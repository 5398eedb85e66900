-- The model types that have no row of defaults.
local names = {}

-- These use absolute positions, biases or recurrence, or no positions at all.
local WITHOUT_ROPE = [[
  bart bert bert-generation big_bird bigbird_pegasus biogpt blenderbot blenderbot-small
  blip_text_model bloom camembert cpmant ctrl data2vec-text distilbert electra ernie falcon_mamba
  git glm5_next_text gpt2 gpt_bigcode gpt_neo inkling_text jamba kimi_linear kosmos_2_5_text_model
  kosmos_2_text_model mamba mamba2 marian mbart megatron-bert mpt mt5 mvp nemotron_h openai-gpt
  opt pegasus pix2struct_text_model plbart pp_formulanet prophetnet reformer rembert roberta
  roberta-prelayernorm roc_bert rwkv t5 trocr udop whisper xglm xlm xlm-roberta xlm-roberta-xl
  xlnet xlstm xmod zamba
]]

-- Each of these wraps, or rotates as, another. NAME also stands for NAME_text.
local ALIASES = [[
  aya_vision=cohere2 blip=blip_text_model blip-2=opt cohere2_vision=cohere2
  cosmos3_omni=qwen3_vl_text deepseek_vl=llama deepseek_vl_hybrid=llama emu3=emu3_text_model
  exaone4_5=exaone4 florence2=bart fuyu=persimmon glm46v=glm4v_text glmga=glm4v_text gpt-sw3=gpt2
  granite4_vision=llama idefics2=mistral idefics3=llama inkling_mm_model=inkling_text
  instructblip=opt instructblipvideo=opt internvl=qwen2 janus=llama kimi_k2=deepseek_v3
  kimi_k25=deepseek_v3 kosmos-2=kosmos_2_text_model kosmos-2.5=kosmos_2_5_text_model lfm2_vl=lfm2
  llava=llama llava_next=llama llava_next_video=llama llava_onevision=qwen2
  minicpmv4_6=qwen3_5_text mllama=mllama_text_model ovis2=qwen2 paligemma=gemma
  perception_lm=llama phi3_v=phi3 pix2struct=pix2struct_text_model qianfan_ocr=qwen3
  qwen2_5_omni_thinker=qwen2_5_omni_text qwen3_omni_moe_thinker=qwen3_omni_moe_text
  shieldgemma2=gemma3_text smolvlm=llama stablelm_epoch=stablelm step3p7=step3p5
  t5gemma2=t5gemma2_decoder video_llama_3=qwen2 video_llava=llama vipllava=llama
]]

---@type table<string, true>
names.without_rope = {}
for name in WITHOUT_ROPE:gmatch "%S+" do
  names.without_rope[name] = true
end

---@type table<string, string>
names.aliases = {}
for name, family in ALIASES:gmatch "(%S+)=(%S+)" do
  names.aliases[name] = family
end

local REORDERED = "its M-RoPE alternates height and width, then gives time the slowest pairs"

-- Why a plan cannot express these.
---@type table<string, string>
names.unsupported = {
  blt = "it is several transformers, each with its own RoPE",
  cohere_compass_text = REORDERED,
  ernie4_5_vl_moe_text = REORDERED,
  hunyuan_vl_text = "its sections give the two channels of a pair different positions",
}

return names
