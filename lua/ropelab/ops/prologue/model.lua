-- Reads a model's config into a prologue.
local errors = require "ropelab.base.errors"
local merge = require("ropelab.base.tables").merge
local norms = require "ropelab.ops.prologue.norms"
local plan = require "ropelab.ops.prologue.plan"
local rope_model = require "ropelab.ops.rope.model"
local validate = require "ropelab.base.validate"

local model = {}

local DEFAULT_LATENT = 512

---@class ropelab.PrologueConfigOptions: ropelab.ConfigOptions
---@field norm? ropelab.Norm|false its keys win over the model's; false removes the norm

---@param where string
---@param family ropelab.FamilyNorm
---@param config table
---@return table? # nil where the model has no norm
local function norm_of(where, family, config)
  local switch, eps = config[family.flag or false], config[family.eps_key or false]
  if switch == nil then
    switch = not family.flag or family.is_on
  end
  if not (family.norm and validate.flag(where, family.flag or "", switch)) then
    return nil
  end
  return merge(
    family.norm,
    { eps = eps ~= nil and validate.number(where, family.eps_key, eps, 0) or nil }
  )
end

---@param family ropelab.FamilyNorm
---@param said any the config's `qk_norm`: a switch, or one of diffusers' names
---@return boolean
local function agrees(family, said)
  local norm = family.norm
  if type(said) ~= "string" or not norm then
    return said == nil or (said ~= false) == (norm ~= nil)
  end
  return said == (norm.type or "rms") .. "_norm" .. (norm.over == "token" and "_across_heads" or "")
end

---@param where string
---@param read ropelab.Model
---@param given? ropelab.Norm|false
---@return ropelab.Prologue? # nil where the model's norm is not known, and none was given
---@return ropelab.FamilyNorm
function model.prologue_of(where, read, given)
  local family = norms[read.name:gsub("Transformer%dDModel$", ""):gsub(" vision$", "_vision")]
  if given == nil and not (family and agrees(family, read.config.qk_norm)) then
    return nil, {}
  end
  family = family or {}
  local rope, norm = read.rope, norm_of(where, family, read.config)
  if family.is_latent then
    local latent =
      validate.integer(where, "kv_lora_rank", read.config.kv_lora_rank or DEFAULT_LATENT, 1)
    rope = rope:with { head_dim = latent + rope.rotary_dim, rotary_offset = latent }
    norm = merge(norm or {}, { dim = latent })
  end
  if given ~= nil then
    norm = given and merge(norm or {}, validate.type(where, "norm", given, "table"))
  end
  return plan.make(where, { rope = rope, norm = norm }), family
end

---@param read ropelab.Model one for which `prologue_of` gave none
---@return string
function model.why_unknown(read)
  local said = read.config.qk_norm
  return said == nil and ('whether "%s" norms Q and K is not known'):format(read.name)
    or ('how "%s" norms Q and K with qk_norm = %s is not known'):format(
      read.name,
      validate.show(said)
    )
end

---The prologue of the model that a config describes: its RoPE as `rl.rope_from_config` reads it,
---and its norm of Q and K. For MLA, it is that of the latent row.
---@param path string
---@param options? ropelab.PrologueConfigOptions
---@return ropelab.Prologue
function model.prologue_from_config(path, options)
  local where = "rl.prologue_from_config"
  local own = merge(options == nil and {} or validate.type(where, "options", options, "table"))
  local given = own.norm
  own.norm = nil
  local read = rope_model.read(where, path, own)
  local prologue = model.prologue_of(where, read, given)
  if not prologue then
    local template = "%s: %s: %s, so none is assumed; give norm, or norm = false"
    errors.warn(template, where, path, model.why_unknown(read))
  end
  return prologue or plan.make(where, { rope = read.rope })
end

return model
