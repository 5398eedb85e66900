-- The configs that Meta, Mistral, DeepSeek and OpenAI ship for their own code. They name no model,
-- so each is known by its keys, and each spells its scaling in its own way.
local Reader = require "ropelab.ops.rope.model.reader"
local validate = require "ropelab.base.validate"

local native_formats = {}

local positive = validate.positive

---@param reader ropelab.ConfigReader
---@return table?
local function meta_block(reader)
  return reader:given("use_scaled_rope", validate.flag)
      and {
        type = "llama3",
        factor = reader:get("rope_scaling_factor", positive),
        low_freq_factor = 1,
        high_freq_factor = reader:get("rope_high_freq_factor", positive),
        original_max_position_embeddings = 8192,
      }
    or nil
end

---@param reader ropelab.ConfigReader
---@return table?
local function mistral_block(reader)
  local yarn = reader.config.yarn
  if yarn == nil then
    return nil
  end
  local block = { type = "yarn" }
  local renamed = { beta = "beta_fast", alpha = "beta_slow" }
  for key, value in pairs(validate.type(reader.where, "yarn", yarn, "table")) do
    block[renamed[key] or key] = value
  end
  -- With latent attention, the scale goes to the softmax and not to the rotated channels.
  if block.apply_scale == false or reader.config.qk_rope_head_dim then
    block.attention_factor = 1
  end
  validate.flag(reader.where, "yarn.apply_scale", block.apply_scale)
  block.apply_scale, reader.used.yarn = nil, true
  table.insert(reader.read, "yarn")
  return block
end

---@param reader ropelab.ConfigReader
---@return table
local function deepseek_block(reader)
  reader:assume "a max_seq_len past original_seq_len, without which the code does not scale"
  return {
    type = "yarn",
    factor = reader:get("rope_factor", positive),
    original_max_position_embeddings = reader:get("original_seq_len", Reader.count),
    beta_fast = reader:given("beta_fast", positive),
    beta_slow = reader:given("beta_slow", positive),
    attention_factor = 1,
  }
end

---@param reader ropelab.ConfigReader
---@return table
local function openai_block(reader)
  return {
    type = "yarn",
    factor = reader:get("rope_scaling_factor", positive),
    original_max_position_embeddings = reader:given("initial_context_length", Reader.count),
    beta_fast = reader:given("rope_ntk_beta", positive),
    beta_slow = reader:given("rope_ntk_alpha", positive),
    truncate = false,
  }
end

---@param name string
---@param own_block fun(reader: ropelab.ConfigReader): table?
---@param defaults table
---@return ropelab.Family
local function format(name, own_block, defaults)
  local keys = { hidden_size = { "dim" } }
  return {
    name = name,
    own_block = own_block,
    defaults = defaults,
    keys = keys,
    pairing = "interleaved",
  }
end

---@param config table one with no model_type
---@return ropelab.Family?
function native_formats.find(config)
  if config.initial_context_length and config.rope_ntk_beta then
    local defaults = { rope_theta = 1.5e5, rope_scaling_factor = 32 }
    return { name = "OpenAI's config.json", own_block = openai_block, defaults = defaults }
  elseif not (config.dim and config.n_heads) then
    return nil
  elseif config.inter_dim and config.qk_rope_head_dim then
    local defaults = { rope_theta = 1e4, rope_factor = 40, original_seq_len = 4096 }
    return format("DeepSeek's config.json", deepseek_block, defaults)
  elseif config.hidden_dim and not config.use_scaled_rope or config.yarn then
    local base = config.sliding_window and 1e4 or 1e6
    return format("Mistral's params.json", mistral_block, { rope_theta = base })
  end
  local is_llama4 = config.moe_args or config.nope_layer_interval
  local family = format("Meta's params.json", meta_block, {
    rope_theta = (is_llama4 or config.use_scaled_rope) and 5e5 or 1e4,
    rope_scaling_factor = is_llama4 and 16 or 8,
    rope_high_freq_factor = is_llama4 and 1 or 4,
  })
  if
    not (config.multiple_of or config.ffn_dim_multiplier or config.use_scaled_rope or is_llama4)
  then
    family.name = nil -- other code has borrowed the format
  end
  local is_small = config.dim == 2048 or config.dim == 3072
  if is_small and config.use_scaled_rope and not config.rope_scaling_factor then
    family.caveat = "Meta's factor, though transformers' configs of Llama 3.2 1B and 3B have 32"
  end
  return family
end

return native_formats
