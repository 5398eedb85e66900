-- The model types that have no row of defaults.
local names = {}

-- These use absolute positions, biases or recurrence, or no positions at all.
local WITHOUT_ROPE = [[
  aimv2_text_model aimv2_vision_model albert bart beit bert bert-generation big_bird bigbird_pegasus
  biogpt blenderbot blenderbot-small blip_text_model bloom camembert canary_decoder clip_text_model
  clip_vision_model clipseg_text_model convbert cpmant ctrl data2vec-audio data2vec-text deberta
  deberta-v2 decision_transformer deit dinov2 dinov2_with_registers distilbert dpr electra ernie
  falcon_mamba flaubert fsmt funnel git glm5_next_text gpt2 gpt_bigcode gpt_neo groupvit_text_model
  hiera hubert ijepa imagegpt inkling_text intern_vit_6b jamba kimi_linear kosmos_2_5_text_model
  kosmos_2_text_model layoutlm layoutlmv3 led longformer longt5 luke m2m_100 mamba mamba2 marian
  mbart megatron-bert metaclip_2_text_model mllama_vision_model mobilebert mpnet mpt mt5
  musicgen_decoder musicgen_melody_decoder mvp nemotron_h nllb-moe openai-gpt opt owlv2_text_model
  owlvit_text_model patchtst pegasus perceiver pix2struct_text_model plbart pp_formulanet prophetnet
  reformer rembert roberta roberta-prelayernorm roc_bert rwkv sam sam2 sew sew-d siglip
  siglip2_text_model siglip2_vision_model siglip_text_model siglip_vision_model speech_to_text
  speecht5 swin swinv2 switch_transformers t5 tapas timesfm timesformer tipsv2_text_model trocr udop
  umt5 unispeech unispeech-sat videomae videoprism_text_model vit vit_mae vits vivit wav2vec2 wavlm
  whisper xclip_text_model xglm xlm xlm-roberta xlm-roberta-xl xlnet xlstm xmod zamba
  AuraFlowTransformer2DModel CogView3PlusTransformer2DModel DiTTransformer2DModel
  LatteTransformer3DModel PixArtTransformer2DModel SD3Transformer2DModel SanaTransformer2DModel
  Transformer2DModel UNet2DConditionModel
]]

-- Each of these wraps, or rotates as, another. NAME also stands for NAME_text.
local ALIASES = [[
  aya_vision=cohere2 blip-2=opt blip=blip_text_model cohere2_vision=cohere2
  cosmos3_omni=qwen3_vl_text deepseek_ref=deepseek_v4 deepseek_vl=llama deepseek_vl_hybrid=llama
  emu3=emu3_text_model ernie4_5_moe_vl=ernie4_5_vl_moe_text exaone4_5=exaone4 florence2=bart
  fuyu=persimmon glm46v=glm4v_text glmga=glm4v_text gpt-sw3=gpt2 granite4_vision=llama
  hunyuan=hunyuan_v1_moe idefics2=mistral idefics3=llama inkling_mm_model=inkling_text
  instructblip=opt instructblipvideo=opt internvl=qwen2 janus=llama kimi_k25=deepseek_v3
  kimi_k2=deepseek_v3 kosmos-2.5=kosmos_2_5_text_model kosmos-2=kosmos_2_text_model lfm2_vl=lfm2
  llava=llama llava_next=llama llava_next_video=llama llava_onevision=qwen2 minicpmv4_6=qwen3_5_text
  minimax_m3=minimax_m3_vl_text mllama=mllama_text_model OmniGenTransformer2DModel=phi3 ovis2=qwen2
  paligemma=gemma perception_lm=llama phi3_v=phi3 pix2struct=pix2struct_text_model qianfan_ocr=qwen3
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

local TWO_ANGLES = "it gives the two channels of a pair different angles"

-- Why a plan cannot express these.
---@type table<string, string>
names.unsupported = {
  blt = "it is several transformers, each with its own RoPE",
  ErnieImageTransformer2DModel = TWO_ANGLES,
  hunyuan_vl_text = "its sections give the two channels of a pair different positions",
  LuminaNextDiT2DModel = "its frequencies change with the step of diffusion",
  vjepa2 = TWO_ANGLES,
}

return names
