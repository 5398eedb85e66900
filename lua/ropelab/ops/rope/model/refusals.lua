-- Refuses a model that has no RoPE, or one that no plan can express.
local Reader = require "ropelab.ops.rope.model.reader"
local errors = require "ropelab.base.errors"
local names = require "ropelab.ops.rope.model.names"

local refusals = {}

-- Keys of models that place their tokens by other means.
local OTHER_MEANS = {
  "image_size",
  "patch_size",
  "num_mel_bins",
  "relative_attention_num_buckets",
  "type_vocab_size",
}

---@param config table
---@return boolean
local function speaks_of_rope(config)
  for key, value in pairs(config) do
    if value and Reader.bears_on_rope(key) and not key:find "position_embedding_type" then
      return true
    end
  end
  return config.position_embedding_type == "rope" or config.position_embedding_type == "rotary"
end

---@param config table of a family that is not known
---@return string? # the key that shows it to use something else
local function other_means(config)
  for _, key in ipairs(speaks_of_rope(config) and {} or OTHER_MEANS) do
    if config[key] then
      return key
    end
  end
end

---@param config table
---@param family ropelab.Family
---@return boolean
local function is_off(config, family)
  local embedding = config.position_embedding_type
  local is_other = type(embedding) == "string" and not Reader.bears_on_rope(embedding)
  return config.alibi == true
    or config.use_alibi == true
    or embedding == "alibi"
    or not family.name and (is_other or config.use_rope == false or config.rotary == false)
    or family.rotates ~= nil and not family.rotates(config)
end

---@param where string
---@param part ropelab.Part
function refusals.check(where, part)
  local config, family, name = part.config, part.family, part.name
  local kind = config._class_name and "_class_name" or "model_type"
  local reason = names.unsupported[family.name] or names.unsupported[name]
  local shown = not family.name and not family.spatial and other_means(config)
  if reason then
    errors.raise('%s: no plan can express %s "%s": %s', where, kind, name, reason)
  elseif names.without_rope[family.name] or family.unknown_spatial and names.without_rope[name] then
    errors.raise('%s: %s "%s" does not use RoPE', where, kind, name)
  elseif family.unknown_spatial then
    local template = speaks_of_rope(config)
        and '%s: %s "%s" is not known, nor are its axes; use rl.rope'
      or '%s: %s "%s" is not known to use RoPE, and its config shows none'
    errors.raise(template, where, kind, name)
  elseif is_off(config, family) then
    errors.raise('%s: this config of %s "%s" turns RoPE off', where, kind, name)
  elseif shown then
    local template = '%s: %s "%s" is not known to use RoPE: its config has %s, and no key of RoPE'
    errors.raise(template, where, kind, name, shown)
  end
end

return refusals
