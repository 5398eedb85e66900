-- Reads a model's config into a RoPE plan.
local errors = require "ropelab.base.errors"
local layers = require "ropelab.ops.rope.model.layers"
local params = require "ropelab.base.params"
local parts = require "ropelab.ops.rope.model.parts"
local plan = require "ropelab.ops.rope.plan"
local refusals = require "ropelab.ops.rope.model.refusals"
local scaling = require "ropelab.ops.rope.scaling"
local tables = require "ropelab.base.tables"
local translate = require "ropelab.ops.rope.model.translate"
local validate = require "ropelab.base.validate"

local model = {}

local OWN_OPTIONS = validate.set { "layer_type", "tower" }
local OPTIONS = validate.set(plan.OPTIONS, OWN_OPTIONS)
local TOWERS = validate.set { "text", "vision", "audio" }
local ANGLE_SOURCES = { "inv_freq", "freqs", "cos", "cos_sin" }
local NOTE_WIDTH = 88
local M_ROPE = "positions (t, y, x); a text token has the same on all three, and an image's start "
  .. "after the text before it"

---@class ropelab.ConfigOptions: ropelab.RopeOptions
---@field head_dim? integer
---@field layer_type? string the kind of layer, where kinds rotate differently
---@field tower? "text"|"vision"|"audio" the part of a multimodal model; its text by default

---@class ropelab.Model
---@field rope ropelab.Rope
---@field name string of its family, else its own model_type
---@field config table the part of the file that describes it
---@field heads fun(): integer, integer of Q and of K
---@field dtype any as the config spells it
---@field spatial boolean it is a model of images, video or sound, and has no decode
---@field with fun(changes: table): ropelab.Rope the plan under further options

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
---@param separator? string a comma by default
local function add_note(notes, label, items, separator)
  for i, item in ipairs(items) do
    item = item .. (i < #items and (separator or ",") or "")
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
      if options.section_freqs and options.pairing ~= "section_half" then
        options.sections = nil
      end
      options.section_freqs = nil
    end
  end
  local keys = {}
  for _, key in ipairs(validate.sorted_keys(given)) do
    if not OWN_OPTIONS[key] then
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
  validate.choice(where, "tower", given.tower or "text", TOWERS)
  return given
end

---Replaces a base, its scaling and its sections by the family's matrix.
---@param settings table
---@param family ropelab.Family
---@param layer ropelab.Layer
---@param reader ropelab.ConfigReader
local function use_matrix(settings, family, layer, reader)
  local where, sections = reader.where, settings.sections
  settings.sections, settings.section_order, settings.section_freqs = nil, nil, nil
  local plain = plan.make(where, settings)
  settings.inv_freq = assert(family.matrix) {
    where = where,
    plain = plain:inv_freq({ device = "cpu" }):totable(),
    base = assert(plain.base),
    sections = sections,
    reader = reader,
    heads = function()
      return (translate.heads(where, family, layer))
    end,
  }
  settings.amplitude = plain.amplitude ~= 1 and plain.amplitude or nil
  settings.base, settings.scaling, settings.seq_len = nil, nil, nil
end

---@param family ropelab.Family
---@param reader ropelab.ConfigReader
---@param has_sections boolean
---@return string[] # the words that say where the model places its tokens
local function describe_tokens(family, reader, has_sections)
  local text = family.tokens or has_sections and not family.spatial and M_ROPE or ""
  text = text:gsub("{([%w_]+)}", function(key)
    reader.used[key] = true
    return params.show(reader.config[key] or reader.defaults[key])
  end)
  local words = {}
  for word in text:gmatch "%S+" do
    words[#words + 1] = word
  end
  return words
end

---@param where string
---@param path string
---@param part ropelab.Part
---@param given table
---@param layer_option string what the user calls layer_type
---@return ropelab.Rope
---@return ropelab.Layer
---@return ropelab.ConfigReader
local function make_plan(where, path, part, given, layer_option)
  local config, family = part.config, part.family
  local layer, kinds = choose_layer(where, config, family, given, layer_option)
  if given.scaling then
    local head_dim = translate.options(where, family, layer, given).head_dim
    given = scaling.lift(where, given, head_dim)
  end
  local settings, reader = translate.options(where, family, layer, given)
  if family.caveat then
    reader:assume(family.caveat)
  elseif not family.name then
    local first, width = settings.rotary_offset + 1, settings.rotary_dim
    reader:assume(("channels %d to %d rotate"):format(first, first + width - 1))
  end
  local overridden = override(settings, given)
  local tokens = describe_tokens(family, reader, settings.sections ~= nil)
  if family.matrix and settings.base and given.sections ~= false then
    use_matrix(settings, family, layer, reader)
  end
  reader:ignore_unread(layers.keys(where, config, family), part)

  local label = part.name ~= "" and part.name or family.name or "no model_type"
  local notes = {}
  add_note(notes, "model", { label .. (family.name and "" or " (not known)"), path })
  add_note(notes, "tower", { given.tower })
  add_note(notes, "layers", kinds)
  add_note(notes, "tokens", tokens, "")
  add_note(notes, "read", reader.read)
  add_note(notes, "assumed", reader.assumed)
  add_note(notes, "ignored", reader.ignored)
  add_note(notes, "given", overridden)
  return plan.make(where, settings, notes), layer, reader
end

---@param part ropelab.Part
---@param reader ropelab.ConfigReader
local function warn(part, reader)
  local where, family = reader.where, part.family
  local kind = part.config._class_name and "_class_name" or "model_type"
  local ignored = table.concat(reader.ignored, ", ")
  local assumed = table.concat(reader.assumed, ", ")
    .. (ignored ~= "" and "; ignored " or "")
    .. ignored
  if not family.name then
    errors.warn('%s: unknown %s "%s"; assumed %s', where, kind, part.name, assumed)
  elseif family.caveat then
    local name = part.name ~= "" and ('%s "%s"'):format(kind, part.name) or family.name
    errors.warn("%s: the code for %s varies; assumed %s", where, name, assumed)
  elseif ignored ~= "" then
    errors.warn("%s: ignored %s, which may bear on RoPE", where, ignored)
  end
end

---@param caller string
---@param path any
---@param options any
---@param layer_flag? string what a command calls layer_type
---@return ropelab.Model
function model.read(caller, path, options, layer_flag)
  local given, layer_option = check_options(caller, options), layer_flag or "layer_type"
  local file, found = parts.read_file(caller, validate.type(caller, "path", path, "string"))
  local where = ("%s: %s"):format(caller, found)
  local part = parts.find(where, file, given.tower)
  refusals.check(where, part)
  local rope, layer, reader = make_plan(where, found, part, given, layer_option)
  warn(part, reader)
  return {
    rope = rope,
    name = part.family.name or part.name,
    config = part.config,
    spatial = part.family.spatial or false,
    dtype = part.config.dtype or part.config.torch_dtype or file.dtype or file.torch_dtype,
    heads = function()
      return translate.heads(where, part.family, layer)
    end,
    with = function(changes)
      return (make_plan(where, found, part, tables.merge(given, changes), layer_option))
    end,
  }
end

---The plan of the model that a config describes: the `config.json` of transformers or diffusers,
---a `params.json`, or a folder that holds one. Options win over the file, and `false` removes what
---the file set. Printing the plan shows what was read and assumed, and where the tokens are.
---@param path string
---@param options? ropelab.ConfigOptions
---@return ropelab.Rope
function model.rope_from_config(path, options)
  return model.read("rl.rope_from_config", path, options).rope
end

return model
