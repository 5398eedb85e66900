-- Refuses a model that has no RoPE, or one that no plan can express.
local Reader = require "ropelab.ops.rope.model.reader"
local errors = require "ropelab.base.errors"
local names = require "ropelab.ops.rope.model.names"
local spatial = require "ropelab.ops.rope.model.spatial"
local validate = require "ropelab.base.validate"

local refusals = {}

-- How the keys end, of models that place their tokens by other means.
local OTHER_MEANS = {
  "image_size",
  "in_channels",
  "patch_size",
  "num_mel_bins",
  "relative_attention_num_buckets",
  "type_vocab_size",
}

---@param config table of a family that is not known
---@return string? # the key that shows it to use something else
local function other_means(config)
  for _, key in ipairs(Reader.speaks_of_rope(config) and {} or validate.sorted_keys(config)) do
    for _, ending in ipairs(OTHER_MEANS) do
      if config[key] and key:sub(-#ending) == ending then
        return key
      end
    end
  end
end

---@param config table of a family that is not known
---@return boolean # whether it has RoPE, and probably not a language model's
local function has_axes(config)
  local sees = (config.patch_size or config.image_size) and not config.vocab_size
  return spatial.sign_of_axes(config) ~= nil or sees and Reader.speaks_of_rope(config) or false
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
  local shown = not family.name and other_means(config)
  if reason then
    errors.raise('%s: no plan can express %s "%s": %s', where, kind, name, reason)
  elseif names.without_rope[family.name] or family.unknown_spatial and names.without_rope[name] then
    errors.raise('%s: %s "%s" does not use RoPE', where, kind, name)
  elseif family.unknown_spatial or not family.name and has_axes(config) then
    local template = (Reader.speaks_of_rope(config) or has_axes(config))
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
