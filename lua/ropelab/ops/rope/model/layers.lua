-- A config's kinds of layer, and the config as one kind sees it.
local errors = require "ropelab.base.errors"
local json = require "ropelab.base.json"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local layers = {}

local BLOCKS = { "rope_scaling", "rope_parameters" }
local NOT_ATTENTION = validate.set { "linear_attention", "mamba", "conv", "recurrent" }
local USUAL_KINDS = { "full_attention", "sliding_attention" }

-- Keys that may hold a value for each layer, and the key that each stands for.
local LISTS = {
  { "rope_theta", "rope_theta" },
  { "layer_rope_theta", "rope_theta" },
  { "partial_rotary_factors", "partial_rotary_factor" },
  { "num_attention_heads_per_layer", "num_attention_heads" },
}

---@class ropelab.Layer
---@field config table
---@field defaults table
---@field block table the scaling block
---@field block_assumed boolean it is the family's

---@param where string
---@param config table
---@return table? block
---@return table<string, true>? kinds its keys, if it is keyed by layer type
local function find_block(where, config)
  for _, key in ipairs(BLOCKS) do
    local block = config[key] or {}
    if type(block) ~= "table" or block[1] ~= nil then
      validate.fail(where, key, "an object", block)
    elseif next(block) then
      local kinds = {}
      for name, value in pairs(block) do
        kinds[name] = type(value) == "table" and next(value) and value[1] == nil or nil
      end
      return block, next(kinds) and kinds or nil
    end
  end
end

---The keys that choosing a layer reads.
---@param where string
---@param config table
---@param family ropelab.Family
---@return table<string, true>
function layers.keys(where, config, family)
  local keys = validate.set(family.settled or {}, { "per_layer_config" })
  local block = json.encode((find_block(where, config)))
  for _, key in ipairs(BLOCKS) do
    keys[key] = json.encode(config[key]) == block or nil
  end
  for _, list in ipairs(LISTS) do
    keys[list[1]] = validate.is_list(config[list[1]]) or nil
  end
  for _, rule in pairs(family.layers or {}) do
    keys[rule.base_key or "rope_theta"] = true
  end
  return keys
end

---@param where string
---@param config table
---@param family ropelab.Family
---@return string[] present the kinds that the model has, where anything says so
---@return table<string, true> known those that may be asked for
function layers.kinds(where, config, family)
  local listed = not family.own_kinds and config.layer_types or {}
  for i, kind in ipairs(validate.list(where, "layer_types", listed)) do
    validate.type(where, ("layer_types[%d]"):format(i), kind, "string")
  end
  local _, keyed = find_block(where, config)
  local described = keyed or family.layers or {}
  local present = validate.set(#listed > 0 and listed or described)
  local known = validate.set(present, described)
  return validate.sorted_keys(present), next(known) and known or validate.set(USUAL_KINDS)
end

---The one value that a list has for the layers of a kind; 0 if none of them rotates.
---@param where string
---@param config table
---@param key string
---@param kind? string
---@return any
local function value_for_kind(where, config, key, kind)
  local found
  for i, value in ipairs(config[key]) do
    if not config.layer_types or config.layer_types[i] == kind then
      if found and found ~= 0 and value ~= 0 and value ~= found then
        errors.raise("%s: %s differs among layers of one kind, so no plan fits them", where, key)
      end
      found = found ~= 0 and found or value
    end
  end
  return found
end

---@param where string
---@param config table
---@param kind? string
---@return table # the keys that layers of this kind set for themselves
local function overrides(where, config, kind)
  local own = {}
  for _, list in ipairs(LISTS) do
    if validate.is_list(config[list[1]]) then
      own[list[2]] = value_for_kind(where, config, list[1], kind)
    end
  end
  local by_index = validate.type(where, "per_layer_config", config.per_layer_config or {}, "table")
  for _, index in ipairs(validate.sorted_keys(by_index)) do
    if kind and (config.layer_types or {})[(tonumber(index) or -1) + 1] == kind then
      local values = validate.type(where, "per_layer_config." .. index, by_index[index], "table")
      return tables.merge(own, values)
    end
  end
  return own
end

---@param where string
---@param config table
---@param family ropelab.Family
---@param kind? string
---@return ropelab.Layer? # nil for a kind that does not rotate
function layers.view(where, config, family, kind)
  local block, keyed = find_block(where, config)
  local present = validate.set((layers.kinds(where, config, family)))
  local own = overrides(where, config, kind)
  if
    NOT_ATTENTION[kind]
    or present[family.only] and kind ~= family.only
    or keyed and not keyed[kind]
    or own.rope_theta == 0
  then
    return nil
  end

  ---@type ropelab.LayerRule
  local rule = (family.layers or {})[kind] or {}
  local seen = tables.merge(config)
  if rule.base_key then
    seen.rope_theta = config[rule.base_key]
  end
  if rule.head_key then
    seen.head_dim = config[rule.head_key] or config.per_layer_config and config.head_dim
  end
  if rule.kv_key and config.attention_k_eq_v then
    seen.num_key_value_heads = config[rule.kv_key] or config.num_key_value_heads
  end
  if rule.kv_factor and type(config.num_key_value_heads) == "number" then
    seen.num_key_value_heads = config.num_key_value_heads * rule.kv_factor
  end
  if block and keyed then
    block, seen.original_max_position_embeddings = block[kind], nil
  elseif block and rule.unscaled then
    block = { rope_theta = not rule.base_key and block.rope_theta or nil }
  elseif block and rule.base_key and config[rule.base_key] then
    block = tables.merge(block, { rope_theta = config[rule.base_key] })
  end
  local fallback = not block and (rule.block or family.block) or nil
  return {
    config = tables.merge(seen, own),
    defaults = tables.merge(family.defaults, rule.defaults or {}),
    block = tables.merge(block or fallback or {}, { rope_theta = own.rope_theta }),
    block_assumed = fallback ~= nil,
  }
end

return layers
