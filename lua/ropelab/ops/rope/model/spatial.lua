-- Models of images, video and sound: finding a family, and turning its config into options.
local Reader = require "ropelab.ops.rope.model.reader"
local diffusion = require "ropelab.ops.rope.model.diffusion"
local errors = require "ropelab.base.errors"
local tables = require "ropelab.base.tables"
local towers = require "ropelab.ops.rope.model.towers"
local validate = require "ropelab.base.validate"

local spatial = {}

---@class ropelab.SpatialFamily: ropelab.Family
---@field split? fun(head_dim: integer, reader: ropelab.ConfigReader): number[] each axis's channels
---@field axes? integer where there are no sections
---@field width? fun(reader: ropelab.ConfigReader): integer the head's, where it has no usual key
---@field head_from_axes? boolean the axes fill the head
---@field stands_alone? boolean its model_type, at the top of a config, means no language model
---@field learned? string the weights that hold its frequencies

---Models whose only tower with RoPE is nested, so that they need no `tower`.
spatial.WRAPPERS = validate.set { "sam3", "sam3_video", "sam3_tracker", "sam3_vision_model" }

local AXES_KEYS =
  { "axes_dims_rope", "rope_axes_dim", "axes_dim_rope", "axes_dim", "rope_dim_list", "axes_dims" }
local KEYS = {
  axes_dims = AXES_KEYS,
  hidden_size = { "hidden_size", "dim", "vt_hidden_size" },
  num_attention_heads = { "num_attention_heads", "num_heads", "n_heads", "vt_num_attention_heads" },
  rope_theta = { "rope_theta", "theta" },
}

local PAIRINGS = { interleaved = "interleaved", split = "half" }

---@param name string
---@param facts? table
---@return ropelab.SpatialFamily?
local function family_of(name, facts)
  return facts
    and tables.merge(facts, {
      name = name,
      spatial = true,
      defaults = tables.merge({ rope_theta = 1e4 }, facts.defaults or {}),
      keys = tables.merge(KEYS, facts.keys or {}),
    })
end

---The family of a nested vision tower, by its own model_type or its parent's.
---@param name string
---@return ropelab.SpatialFamily?
function spatial.find_tower(name)
  local stem = name:gsub("_vision.*", "")
  return family_of(stem .. " vision", towers[stem])
end

---The family of a config that describes such a model and no other.
---@param name string a model_type, or a class of diffusers
---@param audio boolean
---@return ropelab.SpatialFamily?
function spatial.find(name, audio)
  local stem = name:gsub("Transformer%dDModel$", "")
  if audio or diffusion[stem] then
    return family_of(name, diffusion[stem .. (audio and " audio" or "")])
  end
  local family = spatial.find_tower(name)
  return family and (family.stands_alone or name:find "_vision") and family or nil
end

---A key by which a config shows RoPE on several axes.
---@param config table
---@return string?
function spatial.sign_of_axes(config)
  for _, key in ipairs(AXES_KEYS) do
    if config[key] then
      return key
    end
  end
  local block = config.rope_parameters
  return type(block) == "table" and block.rope_type == "axial" and "axial rope_parameters" or nil
end

---@param reader ropelab.ConfigReader
---@return integer[]? # channels
local function listed_axes(reader)
  local listed = reader:get("axes_dims", validate.list)
  for i, channels in ipairs(listed or {}) do
    Reader.count(reader.where, ("the channels of axis %d"):format(i), channels)
  end
  return listed
end

---@param list number[]
---@return number
local function sum(list)
  local total = 0
  for _, value in ipairs(list) do
    total = total + value
  end
  return total
end

---@param reader ropelab.ConfigReader
---@param family ropelab.SpatialFamily
---@param listed? integer[]
---@return integer
local function head_size(reader, family, listed)
  return family.width and family.width(reader)
    or reader:get("head_dim", Reader.count)
    or family.head_from_axes and listed and sum(listed)
    or math.floor(reader:need "hidden_size" / reader:need "num_attention_heads")
end

---@param reader ropelab.ConfigReader
---@param family ropelab.SpatialFamily
---@return string
local function read_pairing(reader, family)
  local named = family.defaults.rope_type
    and reader:get("rope_type", function(where, name, value)
      return validate.choice(where, name, value, PAIRINGS) and value
    end)
  if not named then
    reader:assume((family.pairing or "half") .. " pairing")
  end
  return PAIRINGS[named] or family.pairing or "half"
end

---M-RoPE's sections. The first axis has every pair that the others leave, whatever the config says.
---@param reader ropelab.ConfigReader
---@param block table
---@param head_dim integer
---@return integer[]
local function interleaved_sections(reader, block, head_dim)
  local listed = reader:get("mrope_section", validate.list, block)
  local rows = validate.integer(reader.where, "mrope_section[2]", listed[2], 0)
  local columns = validate.integer(reader.where, "mrope_section[3]", listed[3], 0)
  return { head_dim / 2 - rows - columns, rows, columns }
end

---@param reader ropelab.ConfigReader
---@param family ropelab.SpatialFamily
---@param block table
---@param given table the caller's options
---@return table options
function spatial.options(reader, family, block, given)
  local listed = not (family.split or family.axes) and listed_axes(reader) or nil
  local head_dim = given.head_dim or head_size(reader, family, listed)
  -- No family that lists its axes lets the rest of a head pass through.
  if listed and sum(listed) ~= head_dim and not (given.head_dim or given.rotary_dim) then
    local template = "%s: its axes have %d channels in all, but its heads have %d; "
      .. "correct the file, or give head_dim"
    errors.raise(template, reader.where, sum(listed), head_dim)
  end
  local channels = listed or family.split and family.split(given.rotary_dim or head_dim, reader)
  local options = {
    head_dim = head_dim,
    rotary_dim = channels and sum(channels) or head_dim,
    rotary_offset = 0,
    pairing = given.pairing or read_pairing(reader, family),
    base = given.base or reader:get("rope_theta", validate.positive, block),
  }
  local sections = {}
  for i, count in ipairs(channels or {}) do
    sections[i] = count / 2
    if count % 2 ~= 0 then
      local template = "%s: axis %d would have %g of the head's %d channels, which is not even"
      errors.raise(template, reader.where, i, count, head_dim)
    end
  end
  if #sections > 1 and given.sections ~= false then
    options.sections, options.section_freqs = sections, "restart"
  elseif family.order and given.sections ~= false then
    options.sections = interleaved_sections(reader, block, head_dim)
    options.section_order = family.order
  end
  if family.learned and not given.inv_freq then
    local template = "%s: this model learns its frequencies; give its %s as inv_freq"
    errors.raise(template, reader.where, family.learned)
  end
  for _, key in ipairs(validate.sorted_keys(block)) do
    local is_plain = key:find "type$" and (block[key] == "axial" or block[key] == "default")
    local is_read = key == "rope_theta" or family.order and key:find "^mrope_"
    reader.ignored[#reader.ignored + 1] = not (is_plain or is_read) and key or nil
  end
  return options
end

return spatial
