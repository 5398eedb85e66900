-- Looks values up in a config, checks them, and remembers where each came from.
local errors = require "ropelab.base.errors"
local json = require "ropelab.base.json"
local params = require "ropelab.base.params"
local validate = require "ropelab.base.validate"

---@class ropelab.ConfigReader
---@field where string
---@field config table
---@field defaults table
---@field keys table<string, string[]> the family's only spellings of some keys
---@field used table<string, true> the keys that gave a value
---@field read string[]
---@field assumed string[]
---@field ignored string[]
local Reader = {}
Reader.__index = Reader

---@alias ropelab.ConfigCheck fun(where: string, name: string, value: any): any

-- Other spellings of a key at the top of a config, in order of preference.
local SPELLINGS = {
  hidden_size = { "n_embd", "d_model" },
  num_attention_heads = { "n_head", "n_heads", "num_heads" },
  num_key_value_heads = { "num_kv_heads", "n_kv_heads", "n_head_kv", "kv_n_heads" },
  head_dim = { "attention_head_dim", "kv_channels" },
  max_position_embeddings = { "n_positions", "max_seq_len", "seq_length" },
  rope_theta = {
    "rotary_emb_base",
    "rotary_base",
    "rotary_embedding_base",
    "rope_base",
    "rope_embedding_base",
    "rope_freq_constant",
  },
  partial_rotary_factor = {
    "rotary_pct",
    "rope_pct",
    "rotary_emb_fraction",
    "rotary_percent",
    "rotary_percentage",
  },
  rope_interleave = { "rotary_emb_interleaved" },
}

-- Parts of the keys that bear on RoPE. "rope" must start or end a word: "properties" has it too.
local ABOUT_ROPE =
  [[%f[%a]rope rope%f[%A] rotary yarn %f[%a]ntk theta xpos %f[%a]nope%f[%A] neox_style ^axes_dim
  llama_4_scaling logn_attn position_scal position_embedding_type ^interleaved$ freq_allocation]]

---@param where string
---@param config table
---@param defaults table
---@param keys? table<string, string[]>
---@return ropelab.ConfigReader
function Reader.new(where, config, defaults, keys)
  local self = { where = where, config = config, defaults = defaults, keys = keys or {}, used = {} }
  self.read, self.assumed, self.ignored = {}, {}, {}
  return setmetatable(self, Reader)
end

---@param a any
---@param b any
---@return boolean
local function same(a, b)
  return a == b or type(a) == "table" and type(b) == "table" and json.encode(a) == json.encode(b)
end

---@param key any
---@return boolean
function Reader.bears_on_rope(key)
  for pattern in ABOUT_ROPE:gmatch "%S+" do
    if tostring(key):lower():find(pattern) then
      return true
    end
  end
  return false
end

---@param config table
---@return boolean
function Reader.speaks_of_rope(config)
  for key, value in pairs(config) do
    if value and Reader.bears_on_rope(key) and not key:find "position_embedding_type" then
      return true
    end
  end
  return config.position_embedding_type == "rope" or config.position_embedding_type == "rotary"
end

---The check for a size or a count.
---@type ropelab.ConfigCheck
function Reader.count(where, name, value)
  return validate.integer(where, name, value, 1)
end

---A value that the file gives, from the block if there is one, else from the top.
---@param key string
---@param check ropelab.ConfigCheck
---@param block? table
---@return any
function Reader:given(key, check, block)
  local source = block and block[key] ~= nil and block or self.config
  local spellings = self.keys[key] or { key, unpack(SPELLINGS[key] or {}) }
  for _, name in ipairs(spellings) do
    if source[name] ~= nil then
      local value = check(self.where, name, source[name])
      for _, other in ipairs(spellings) do -- a repetition is no loss
        self.used[other] = self.used[other] or same(self.config[other], source[name]) or nil
      end
      table.insert(self.read, name .. " " .. params.show(value))
      return value
    end
  end
end

---The family's default, if it has one.
---@param key string
---@return any
function Reader:default(key)
  local value = self.defaults[key]
  if value ~= nil then
    self:assume((self.keys[key] or { key })[1] .. " " .. params.show(value))
  end
  return value
end

---The file's value, else the family's.
---@param key string
---@param check ropelab.ConfigCheck
---@param block? table
---@return any
function Reader:get(key, check, block)
  return self:given(key, check, block) or self:default(key)
end

---A size that nothing can stand in for.
---@param key string
---@return integer
function Reader:need(key)
  local value = self:get(key, Reader.count)
  if not value then
    errors.raise("%s: found neither head_dim nor %s; is this a model's config?", self.where, key)
  end
  return value
end

---@param object table
---@param prefix string
---@param found string[] gets the paths of the keys inside that bear on RoPE
local function find_nested(object, prefix, found)
  for _, key in ipairs(object[1] == nil and validate.sorted_keys(object) or {}) do
    if Reader.bears_on_rope(key) then
      found[#found + 1] = object[key] and prefix .. key or nil
    elseif type(object[key]) == "table" and not object[key].model_type then
      find_nested(object[key], prefix .. key .. ".", found)
    end
  end
end

---Lists as ignored the keys that bear on RoPE and gave no value. One that is false is off.
---@param handled table<string, true> keys that are read by other means
---@param part ropelab.Part
function Reader:ignore_unread(handled, part)
  local config = part.config
  for _, key in ipairs(validate.sorted_keys(config)) do
    local value = config[key]
    local says_rope = key == "position_embedding_type" and Reader.bears_on_rope(value)
    local unread = value and not (self.used[key] or handled[key] or says_rope)
    if unread and Reader.bears_on_rope(key) then
      self.ignored[#self.ignored + 1] = (type(value) ~= "table" or next(value)) and key or nil
    elseif
      unread
      and type(value) == "table"
      and not (value.model_type or key:find "vis" or key:find "audio")
    then
      find_nested(value, key .. ".", self.ignored)
    end
  end
  for _, outer in ipairs(part.outer) do
    for _, key in ipairs(validate.sorted_keys(outer)) do
      if outer[key] and Reader.bears_on_rope(key) and not same(outer[key], config[key]) then
        table.insert(self.ignored, "the outer " .. key)
      end
    end
  end
end

---@param text string
function Reader:assume(text)
  table.insert(self.assumed, text)
end

return Reader
