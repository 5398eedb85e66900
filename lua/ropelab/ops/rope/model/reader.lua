-- Looks values up in a config, checks them, and remembers where each came from.
local errors = require "ropelab.base.errors"
local params = require "ropelab.base.params"
local validate = require "ropelab.base.validate"

---@class ropelab.ConfigReader
---@field where string
---@field config table
---@field defaults table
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
  num_key_value_heads = { "num_kv_heads", "n_head_kv", "kv_n_heads" },
  head_dim = { "attention_head_dim", "kv_channels" },
  max_position_embeddings = { "n_positions", "max_seq_len", "seq_length" },
  rope_theta = { "rotary_emb_base" },
  partial_rotary_factor = { "rotary_pct", "rope_pct", "rotary_emb_fraction" },
  rope_interleave = { "rotary_emb_interleaved" },
}

---@param where string
---@param config table
---@param defaults table
---@return ropelab.ConfigReader
function Reader.new(where, config, defaults)
  local self = { where = where, config = config, defaults = defaults, used = {} }
  self.read, self.assumed, self.ignored = {}, {}, {}
  return setmetatable(self, Reader)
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
  for _, name in ipairs { key, unpack(SPELLINGS[key] or {}) } do
    if source[name] ~= nil then
      local value = check(self.where, name, source[name])
      self.used[name] = true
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
    self:assume(key .. " " .. params.show(value))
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

---Lists as ignored the keys at the top that speak of RoPE and gave no value.
---@param handled table<string, true> keys that are read by other means
function Reader:ignore_unread(handled)
  for _, key in ipairs(validate.sorted_keys(self.config)) do
    local about_rope = key:find "%f[%a]rope%f[%A]" or key:find "rotary"
    if about_rope and not self.used[key] and not handled[key] then
      table.insert(self.ignored, key)
    end
  end
end

---@param text string
function Reader:assume(text)
  table.insert(self.assumed, text)
end

return Reader
