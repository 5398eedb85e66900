-- Reads a Hugging Face config.json into a RoPE plan.
local errors = require "ropelab.base.errors"
local families = require "ropelab.ops.rope.model.families"
local json = require "ropelab.base.json"
local layers = require "ropelab.ops.rope.model.layers"
local names = require "ropelab.ops.rope.model.names"
local params = require "ropelab.base.params"
local plan = require "ropelab.ops.rope.plan"
local tables = require "ropelab.base.tables"
local translate = require "ropelab.ops.rope.model.translate"
local validate = require "ropelab.base.validate"

local model = {}

local OPTIONS = validate.set(plan.OPTIONS, { "layer_type" })
local TEXT_PARTS = { "thinker_config", "text_config", "llm_config", "language_config", "decoder" }
local ANGLE_SOURCES = { "inv_freq", "freqs", "cos", "cos_sin" }
local NOTE_WIDTH = 88

---@class ropelab.ConfigOptions: ropelab.RopeOptions
---@field head_dim? integer
---@field layer_type? string the kind of layer, where kinds rotate differently

---@class ropelab.Model
---@field rope ropelab.Rope
---@field heads fun(): integer, integer of Q and of K
---@field dtype any as the config spells it

---@param where string
---@param file any
---@return table config the language model's part
---@return string model_type "" if there is none
local function text_part(where, file)
  if type(file) ~= "table" or file[1] ~= nil or file == json.null then
    errors.raise("%s: a config must be a JSON object", where)
  end
  local config, model_type = file, file.model_type
  for _, key in ipairs(TEXT_PARTS) do
    if type(config[key]) == "table" then
      config = config[key]
      model_type = config.model_type ~= "" and config.model_type or model_type
    end
  end
  if type(config.attn_config) == "table" then
    config = tables.merge(config.attn_config, config)
  end
  return config, validate.type(where, "model_type", model_type or "", "string")
end

---@param where string
---@param config table
---@param model_type string
---@return ropelab.Family
local function find_family(where, config, model_type)
  local family = families.find(model_type)
  if names.unsupported[family.name] then
    local reason = names.unsupported[family.name]
    errors.raise('%s: no plan can express model_type "%s": %s', where, model_type, reason)
  end
  -- Models with their own code reuse the names of families that have no RoPE.
  local embedding = config.position_embedding_type
  local claims_rope = embedding == "rope" or embedding == "rotary"
  if names.without_rope[family.name] and claims_rope then
    return families.find ""
  elseif names.without_rope[family.name] then
    errors.raise('%s: model_type "%s" does not use RoPE', where, model_type)
  elseif
    config.alibi == true
    or embedding == "alibi"
    or embedding == "absolute" and not family.name
    or family.rotates and not family.rotates(config)
  then
    errors.raise('%s: this config of model_type "%s" turns RoPE off', where, model_type)
  elseif not family.name and config.rope_local_base_freq then
    family.layers = families.find("gemma3_text").layers
  end
  return family
end

---The kind of layer to read: the one asked for, else any, provided that all rotate alike.
---@param where string
---@param config table
---@param family ropelab.Family
---@param given table
---@param option string what the user calls layer_type
---@return ropelab.Layer
---@return string[] kinds those that it stands for
local function choose_layer(where, config, family, given, option)
  local present, known = layers.kinds(where, config, family)
  if given.layer_type ~= nil then
    validate.choice(where, option, given.layer_type, known)
    present = { given.layer_type }
  end
  local chosen, kinds, plans = nil, {}, {}
  for i = 1, math.max(1, #present) do
    local layer = layers.view(where, config, family, present[i])
    if layer then
      chosen, kinds[#kinds + 1] = chosen or layer, present[i]
      plans[params.key((translate.options(where, family, layer, given)))] = true
    end
  end
  if not chosen then
    errors.raise("%s: layers of type %s do not use RoPE", where, table.concat(present, ", "))
  elseif #validate.sorted_keys(plans) > 1 then
    local template = "%s: its kinds of layer rotate differently; give %s, one of %s"
    errors.raise(template, where, option, table.concat(kinds, ", "))
  end
  ---@cast chosen -nil
  return chosen, kinds
end

---Adds a labelled list to the notes, folded to the width of a terminal.
---@param notes string[]
---@param label string
---@param items string[]
local function add_note(notes, label, items)
  for i, item in ipairs(items) do
    item = item .. (i < #items and "," or "")
    if i > 1 and #notes[#notes] + #item < NOTE_WIDTH then
      notes[#notes] = notes[#notes] .. " " .. item
    else
      notes[#notes + 1] = ("%-10s %s"):format(i == 1 and label or "", item)
    end
  end
end

---Lays the caller's options over the config's.
---@param options table
---@param given table
---@return string[] # their names
local function override(options, given)
  for _, key in ipairs(ANGLE_SOURCES) do
    if given[key] then
      options.base, options.scaling, options.amplitude = given.base, given.scaling, nil
    end
  end
  local keys = {}
  for _, key in ipairs(validate.sorted_keys(given)) do
    if key ~= "layer_type" then
      keys[#keys + 1] = key
      options[key] = given[key] and (key == "scaling" and options.scaling or given[key]) or nil
    end
  end
  return keys
end

---@param where string
---@param options any
---@return table
local function check_options(where, options)
  local given = validate.options(where, options, OPTIONS)
  for _, key in ipairs { "head_dim", "rotary_dim", "seq_len" } do
    validate.integer(where, key, given[key] or 1, 1)
  end
  validate.positive(where, "base", given.base or 1)
  validate.type(where, "scaling", given.scaling or {}, "table")
  return given
end

---@param caller string
---@param path any
---@param options any
---@param layer_flag? string what a command calls layer_type
---@return ropelab.Model
function model.read(caller, path, options, layer_flag)
  local given = check_options(caller, options)
  local file = json.read_file(validate.type(caller, "path", path, "string"), caller)
  local where = ("%s: %s"):format(caller, path)
  local config, model_type = text_part(where, file)
  local family = find_family(where, config, model_type)
  local layer, kinds = choose_layer(where, config, family, given, layer_flag or "layer_type")
  local settings, reader = translate.options(where, family, layer, given)
  reader:ignore_unread(layers.keys(family))
  if family.caveat then
    reader:assume(family.caveat)
  elseif not family.name then
    local first, width = settings.rotary_offset + 1, settings.rotary_dim
    reader:assume(("channels %d to %d rotate"):format(first, first + width - 1))
  end
  local overridden = override(settings, given)
  local forward = family.reversed and plan.make(where, settings)
  if forward and forward.base then
    settings.inv_freq, settings.amplitude =
      forward:inv_freq { device = "cpu" } * -1, forward.amplitude
    settings.base, settings.scaling = nil, nil
    reader:assume "negative frequencies, since this family turns the other way"
  end

  local notes, label = {}, model_type == "" and "no model_type" or model_type
  add_note(notes, "model", { label .. (family.name and "" or " (not known)"), path })
  add_note(notes, "layers", kinds)
  add_note(notes, "read", reader.read)
  add_note(notes, "assumed", reader.assumed)
  add_note(notes, "ignored", reader.ignored)
  add_note(notes, "given", overridden)
  local rope = plan.make(where, settings, notes)
  local ignored = reader.ignored[1] and "; ignored " .. table.concat(reader.ignored, ", ") or ""
  local assumed = table.concat(reader.assumed, ", ") .. ignored
  if not family.name then
    errors.warn('%s: unknown model_type "%s"; assumed %s', where, model_type, assumed)
  elseif family.caveat then
    errors.warn('%s: model_type "%s" brings its own code; assumed %s', where, model_type, assumed)
  end
  return {
    rope = rope,
    heads = function()
      return translate.heads(where, family, layer)
    end,
    dtype = config.dtype or config.torch_dtype or file.dtype or file.torch_dtype,
  }
end

---The plan of the model that a Hugging Face `config.json` describes. Options win over the file,
---and `false` removes what the file set. Printing the plan shows what was read and assumed.
---@param path string
---@param options? ropelab.ConfigOptions
---@return ropelab.Rope
function model.rope_from_config(path, options)
  return model.read("rl.rope_from_config", path, options).rope
end

return model
