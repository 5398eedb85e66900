-- Finds a model's config in its folder, and one tower's part in the config.
local Reader = require "ropelab.ops.rope.model.reader"
local errors = require "ropelab.base.errors"
local families = require "ropelab.ops.rope.model.families"
local host = require "ropelab.host"
local json = require "ropelab.base.json"
local names = require "ropelab.ops.rope.model.names"
local native_formats = require "ropelab.ops.rope.model.native_formats"
local spatial = require "ropelab.ops.rope.model.spatial"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local parts = {}

local IN_FOLDER = { "config.json", "params.json", "transformer/config.json", "unet/config.json" }
local TEXT_PARTS = {
  "thinker_config",
  "text_config",
  "llm_config",
  "llm_cfg",
  "language_config",
  "decoder",
}
local VISION_PARTS = {
  "thinker_config",
  "detector_config",
  "vision_config",
  "vision_tower_cfg",
  "vision_encoder",
  "vision_args",
  "backbone_config",
}

-- Configs with the same keys differ in pairing, order and frequencies, so nothing is guessed.
---@type ropelab.Family
local UNKNOWN = { defaults = {}, unknown_spatial = true }

---@class ropelab.Part
---@field config table
---@field name string its model_type or class; "" if it has none
---@field family ropelab.Family
---@field outer table[] the objects that enclose it

---@param caller string
---@param path string of a config, of a pipeline's model_index.json, or of a model's folder
---@return table file
---@return string path
function parts.read_file(caller, path)
  local folder = path:match "^(.-)model_index%.json$" or path:gsub("/*$", "/", 1)
  if path ~= "" and not path:find "%z" and host.real_path(folder .. ".") then
    local found
    for _, name in ipairs(IN_FOLDER) do
      found = found or host.real_path(folder .. name) and folder .. name
    end
    if not found then
      errors.raise("%s: %s: the folder has none of %s", caller, path, table.concat(IN_FOLDER, ", "))
    end
    path = found --[[@as string]]
  end
  local file = json.read_file(path, caller)
  if type(file) ~= "table" or file[1] ~= nil or file == json.null then
    errors.raise("%s: %s: a config must be a JSON object", caller, path)
  end
  return file, path
end

---@param where string
---@param config table
---@return string? # what the config calls its model
local function name_of(where, config)
  local key = config._class_name and "_class_name" or "model_type"
  local name = validate.type(where, key, config[key] or "", "string")
  local class = type(config.architectures) == "table" and config.architectures[1]
  return name ~= "" and name or type(class) == "string" and families.of_class(class) or nil
end

---@param config table
---@return boolean
local function has_heads(config)
  return (config.num_attention_heads or config.n_heads or config.n_head or config.head_dim) ~= nil
end

---@param config table
---@return string? # the key of its only member that looks like a language model
local function only_language_model(config)
  local found = {}
  for key, inner in pairs(config) do
    found[#found + 1] = type(inner) == "table" and inner.vocab_size and has_heads(inner) and key
      or nil
  end
  return #found == 1 and found[1] or nil
end

---@param where string
---@param file table
---@param keys string[] the members to step into, where they are
---@return table[] # the file, and each object down to the part
---@return string[] # their names, innermost first
local function descend(where, file, keys)
  local chain, called = { file }, { name_of(where, file) }
  for _, key in ipairs(keys) do
    local inner = chain[#chain][key]
    if type(inner) == "table" and inner[1] == nil then
      local name = name_of(where, inner)
      chain[#chain + 1], called = inner, name and { name, unpack(called) } or called
    end
  end
  return chain, called
end

---@param config table
---@param name string
---@return ropelab.Family
local function language_family(config, name)
  local family = name == "" and native_formats.find(config) or families.find(name)
  -- Models with their own code reuse the names of families that have no RoPE.
  local embedding = config.position_embedding_type
  if names.without_rope[family.name] and (embedding == "rope" or embedding == "rotary") then
    return families.find ""
  elseif not family.name and config.rope_local_base_freq then
    family.layers = families.find("gemma3_text").layers
  end
  return family
end

---@param where string
---@param file table
---@return ropelab.Part
local function text_part(where, file)
  local chain, called = descend(where, file, TEXT_PARTS)
  local key = #chain == 1 and not has_heads(file) and only_language_model(file)
  if key then
    chain, called = descend(where, file, { key })
  end
  local config, name = table.remove(chain), called[1] or ""
  if type(config.attn_config) == "table" then
    config = tables.merge(config.attn_config, config)
    config.attn_config = nil
  end
  local family = language_family(config, name)
  if config.use_mla == false and family.defaults.qk_rope_head_dim then -- as in DeepSeek-VL2 tiny
    config, family = tables.merge(config), families.find "llama"
    config.qk_nope_head_dim, config.qk_rope_head_dim = nil, nil
  end
  return { config = config, name = name, family = family, outer = chain }
end

---A tower's own model_type is often missing, or is its parent's, so either may name it.
---@param where string
---@param file table
---@return ropelab.Part?
local function vision_part(where, file)
  local chain, called = descend(where, file, VISION_PARTS)
  if #chain == 1 or chain[#chain] == file.thinker_config then
    return nil
  end
  local config = table.remove(chain)
  local name = called[1] or file.vision_args and "llama4_vision_model" or "pixtral_params"
  local family = spatial.find_tower(name)
  local lacks_rope = names.without_rope[name] and not Reader.speaks_of_rope(config)
  for _, outer in ipairs(lacks_rope and {} or called) do
    family = family or spatial.find_tower(outer)
  end
  return { config = config, name = name, family = family or UNKNOWN, outer = {} }
end

---@param where string
---@param file table
---@param tower? "text"|"vision"|"audio" by default the text, or else the model's only tower
---@return ropelab.Part
function parts.find(where, file, tower)
  if file.architecture and file.pretrained_cfg then
    errors.raise("%s: a config of timm gives no head size and no RoPE; use rl.rope", where)
  end
  local name = name_of(where, file) or ""
  -- A tower that was saved alone often keeps its parent's model_type.
  local is_tower = (file.patch_size or file.depth)
    and not (file.vocab_size or file.text_config or file.vision_config or tower == "audio")
  local whole = not file.text_config and spatial.find(name, tower == "audio")
    or is_tower and spatial.find_tower(name)
    or file._class_name and not names.aliases[name] and tower ~= "audio" and UNKNOWN
  if tower == "audio" and not whole then
    errors.raise("%s: found no audio tower with RoPE in this config", where)
  elseif tower == "text" and whole then
    errors.raise('%s: "%s" has no text tower; leave tower out', where, name)
  end
  local vision = (tower == "vision" or not tower and spatial.WRAPPERS[name])
    and vision_part(where, file)
  if vision and (vision.family.name or not whole) then
    return vision
  elseif whole then
    return { config = file, name = name, family = whole, outer = {} }
  elseif tower == "vision" then
    errors.raise("%s: this config has no vision tower: it lacks vision_config", where)
  end
  return text_part(where, file)
end

return parts
