-- Turns one kind of layer's config into the options of a plan.
local Reader = require "ropelab.ops.rope.model.reader"
local errors = require "ropelab.base.errors"
local scaling = require "ropelab.ops.rope.scaling"
local spatial = require "ropelab.ops.rope.model.spatial"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local translate = {}

local count, positive = Reader.count, validate.positive

-- Keys of a block that are read whatever its type.
local SHARED_KEYS = validate.set(
  { "type", "rope_type", "rope_theta", "partial_rotary_factor" },
  { "mrope_section", "mrope_interleaved" }
)
local USES_ORIGINAL_LENGTH = validate.set { "llama3", "yarn", "longrope" }
local RENAMED = { su = "longrope", mrope = "default" }

---@type ropelab.ConfigCheck
local function share(where, name, value)
  if positive(where, name, value) > 1 then
    validate.fail(where, name, "a share of the head, at most 1", value)
  end
  return value
end

---@param reader ropelab.ConfigReader
---@param family ropelab.Family
---@return integer
local function head_size(reader, family)
  -- Where attention is wider than the model, kv_channels is not the head size.
  local size = not family.head_factor and reader:get("head_dim", count)
  local width = not size and reader:need "hidden_size" * (family.head_factor or 1)
  return size or math.floor(width / reader:need "num_attention_heads")
end

---@param reader ropelab.ConfigReader
---@param block table
---@param head_dim integer
---@return integer
local function rotated_width(reader, block, head_dim)
  local part = reader:given("partial_rotary_factor", share, block)
  ---@type any
  local width = not part
    and (reader:given("qk_rope_head_dim", count) or reader:get("rotary_dim", count))
  part = part or not width and reader:default "partial_rotary_factor"
  -- No margin for the product's rounding: the model was trained with int(head_dim * factor).
  width = width or math.floor(head_dim * (part or 1))
  for _, key in ipairs { "rotary_dim", "qk_rope_head_dim" } do
    reader.used[key] = reader.used[key] or reader.config[key] == width
  end
  return width
end

---@param reader ropelab.ConfigReader
---@param family ropelab.Family
---@param block table
---@param given table the caller's options, which the rest of the slice follows
---@return table options
---@return boolean latent whether K is one shared head, as in DeepSeek
local function read_slice(reader, family, block, given)
  local kept = reader:get("qk_nope_head_dim", function(where, name, value)
    return validate.integer(where, name, value, 0)
  end)
  local width = kept and reader:get("qk_rope_head_dim", count)
  local latent = width ~= nil
  local head_dim = given.head_dim or latent and kept + width or head_size(reader, family)
  if (block.rope_type or block.type) == "proportional" then
    width = head_dim
  end
  width = given.rotary_dim or width or rotated_width(reader, block, head_dim)
  local offset = (latent or family.trailing) and math.max(0, head_dim - width) or 0
  return { head_dim = head_dim, rotary_dim = width, rotary_offset = offset }, latent
end

---@param reader ropelab.ConfigReader
---@param family ropelab.Family
---@param latent boolean
---@return string
local function read_pairing(reader, family, latent)
  local interleaved = reader:given("rope_interleave", validate.flag)
  if interleaved == nil and family.name == "chatglm" then
    interleaved = reader:given("original_rope", validate.flag)
  end
  if interleaved ~= nil then
    return interleaved and "interleaved" or "half"
  end
  local pairing = family.pairing or not family.name and latent and "interleaved" or "half"
  reader:assume(pairing .. " pairing")
  return pairing
end

---@param reader ropelab.ConfigReader
---@param family ropelab.Family
---@param block table
---@return string
local function scaling_type(reader, family, block)
  local name = block.rope_type or block.type
  if name == nil and block.factor ~= nil then
    errors.raise("%s: the scaling block has a factor but no rope_type", reader.where)
  end
  name = (family.types or {})[name] or RENAMED[name] or name or "default"
  validate.choice(reader.where, "the scaling's rope_type", name, scaling.TYPES)
  return name
end

---@param reader ropelab.ConfigReader
---@param family ropelab.Family
---@param block table
---@param options table gets `scaling`, and what a family's own keys change
local function read_scaling(reader, family, block, options)
  local name, used = scaling_type(reader, family, block), validate.set(SHARED_KEYS)
  if name == "dynamic" and block.alpha and (family.name or ""):find "^hunyuan" then
    local alpha, width = reader:given("alpha", positive, block), options.rotary_dim
    options.base = options.base * alpha ^ (width / (width - 2))
    name, used.alpha = "default", true
  end
  local chosen = { type = name }
  for _, key in ipairs(validate.sorted_keys(block)) do
    if scaling.TYPES[name].keys[key] and not used[key] and not key:find "max_position" then
      chosen[key], used[key] = block[key], true
    end
  end

  local longest, original = "max_position_embeddings", "original_max_position_embeddings"
  if name == "proportional" then
    chosen.partial_rotary_factor = reader:get("partial_rotary_factor", share, block)
  elseif USES_ORIGINAL_LENGTH[name] then
    chosen[original] = reader:given(original, count)
      or reader:get(original, count, block)
      or reader:get(longest, count, block)
    chosen.attention_factor = chosen.attention_factor
      or name == "yarn" and reader:default "attention_factor"
      or nil
    used[original] = true
  end
  if name == "dynamic" or USES_ORIGINAL_LENGTH[name] and not chosen.factor then
    chosen[longest] = reader:given(longest, count) or reader:get(longest, count, block)
    used[longest] = true
  end
  if (name == "dynamic" or name == "longrope") and not options.seq_len then
    reader:assume "a sequence within the trained length (seq_len chooses)"
  end
  if family.name == "phimoe" and name == "longrope" then
    local key = (options.seq_len or 0) > chosen[original] and "long_mscale" or "short_mscale"
    options.amplitude = reader:given(key, positive, block)
    used.long_mscale, used.short_mscale = true, true
  end

  options.scaling = name ~= "default" and chosen or nil
  used.interleaved = block.interleaved == block.mrope_interleaved
    or block.mrope_section ~= nil and block.mrope_interleaved == nil
  for _, key in ipairs(validate.sorted_keys(block)) do
    reader.ignored[#reader.ignored + 1] = not used[key] and key or nil
  end
end

---@param reader ropelab.ConfigReader
---@param family ropelab.Family
---@param block table
---@param options table
local function read_sections(reader, family, block, options)
  options.sections = reader:get("mrope_section", validate.list, block)
  local slowest = options.sections and options.sections[3]
  reader.used.freq_allocation = reader.config.freq_allocation == slowest
  if options.sections then
    local key = block.mrope_interleaved == nil and block.interleaved ~= nil and "interleaved"
    local interleaved = reader:given(key or "mrope_interleaved", validate.flag, block)
    options.section_order = interleaved and "interleaved" or "blocks"
    if interleaved == nil and family.order then
      options.section_order = family.order
      reader:assume(family.order .. " sections")
    end
  end
end

---@param where string
---@param family ropelab.Family
---@param layer ropelab.Layer
---@param given table the caller's options
---@return table options for a plan, before the caller's are laid over them
---@return ropelab.ConfigReader
function translate.options(where, family, layer, given)
  local reader, block = Reader.new(where, layer.config, layer.defaults, family.keys), layer.block
  if family.spatial then
    return spatial.options(reader, family --[[@as ropelab.SpatialFamily]], block, given), reader
  elseif family.own_block and not next(block) then
    block = family.own_block(reader) or block
  elseif layer.block_assumed then
    reader:assume "the family's usual scaling block"
  end
  local options, latent = read_slice(reader, family, block, given)
  options.pairing = given.pairing or read_pairing(reader, family, latent)
  options.base = given.base or reader:get("rope_theta", positive, block)
  if family.name == "chatglm" and not given.base then
    options.base = options.base * (reader:given("rope_ratio", positive) or 1)
  end
  options.seq_len = given.seq_len or nil
  if given.scaling == nil then
    read_scaling(reader, family, block, options)
  elseif given.scaling then
    local length = { max_position_embeddings = reader:get("max_position_embeddings", count) }
    options.scaling = tables.merge(length, given.scaling)
  end
  if given.sections ~= false then
    read_sections(reader, family, block, options)
  end
  return options, reader
end

---The K heads of a model whose layers each give their own, as the commonest count.
---@param where string
---@param config table
---@param heads integer
---@return integer?
local function usual_kv_heads(where, config, heads)
  local key = config.block_configs and "block_configs" or "num_key_value_heads_per_layer"
  local tally, usual = {}, nil
  for i, entry in ipairs(validate.list(where, key, config[key] or {})) do
    local attention = type(entry) == "table" and entry.attention
    local group = type(attention) == "table" and attention.n_heads_in_group
    local label = ("%s[%d]"):format(key, i)
    local found = group and math.ceil(heads / count(where, label .. "'s n_heads_in_group", group))
      or type(entry) == "number" and count(where, label, entry)
    if found then
      tally[found] = (tally[found] or 0) + 1
      usual = tally[found] > (tally[usual] or 0) and found or usual
    end
  end
  if usual and next(tally, (next(tally))) then
    errors.warn("%s: its layers differ in K heads; took the commonest count, %d", where, usual)
  end
  return usual
end

---How many heads of Q and of K a layer rotates.
---@param where string
---@param family ropelab.Family
---@param layer ropelab.Layer
---@return integer heads
---@return integer kv_heads
function translate.heads(where, family, layer)
  local config = layer.config
  local reader = Reader.new(where, config, layer.defaults, family.keys)
  local heads = reader:get("num_attention_heads", count)
  if not heads and family.spatial then
    heads = reader:need "hidden_size" / translate.options(where, family, layer, {}).head_dim
  end
  count(where, "num_attention_heads", heads)
  local multi_query = config.multi_query or config.multi_query == nil and family.multi_query
  if config.qk_nope_head_dim or layer.defaults.qk_nope_head_dim then
    return heads, 1
  elseif multi_query and not config.new_decoder_architecture then
    return heads, 1
  end
  local groups = config.multi_query_attention and reader:given("multi_query_group_num", count)
  return heads,
    groups
      or usual_kv_heads(where, config, heads)
      or reader:get("num_key_value_heads", count)
      or heads
end

return translate
