-- A user's operator: its definition, checked, and the tensors that it asks for at given parameters.
local contents = require "ropelab.operator.contents"
local dtype = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local parameters = require "ropelab.operator.parameters"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---@class ropelab.OperatorOptions
---@field name string
---@field params? table an integer is a size's default, a list is choices, the rest are constants
---@field inputs fun(p: ropelab.Params): table by name: a shape, or `{ shape, dtype, fill }` by name
---@field outputs fun(p: ropelab.Params): table likewise; an input named here is updated in place
---@field reference fun(t: table, p: ropelab.Params): table gives each output from the inputs
---@field where? fun(p: ropelab.Params): any false for parameters that make no problem
---@field bytes? fun(p: ropelab.Params): number the tensors' sizes, by default
---@field flops? fun(p: ropelab.Params): number

---@class ropelab.Definition: ropelab.OperatorOptions
---@field parameters ropelab.Parameters

---One of a call's tensors.
---@class ropelab.Slot
---@field name string
---@field shape integer[]
---@field dtype ropelab.Dtype
---@field fill? any
---@field is_input? boolean
---@field is_output? boolean

local definition = {}

local WHERE = "rl.operator"
local REQUIRED = validate.set { "inputs", "outputs", "reference" }
local FUNCTIONS = validate.set(REQUIRED, { "where", "bytes", "flops" })
local OPTIONS = validate.set(FUNCTIONS, { "name", "params" })
local ENTRY_KEYS = validate.set { "shape", "dtype", "fill" }
local RANGE_KEYS, KINDS = validate.set { "low", "high" }, validate.set(contents.KINDS)

---@param where string
---@param label string
---@param fill any
local function check_fill(where, label, fill)
  if type(fill) == "string" then
    validate.choice(where, label, fill, KINDS)
  elseif type(fill) == "table" and not getmetatable(fill) then
    validate.options(where .. ": " .. label, fill, RANGE_KEYS)
    validate.number(where, label .. ".low", fill.low)
    validate.number(where, label .. ".high", fill.high)
  elseif fill ~= nil and type(fill) ~= "number" and type(fill) ~= "function" then
    validate.fail(where, label, "a number, a kind of contents, { low, high } or a function", fill)
  end
end

---@param where string
---@param label string
---@param shape any
---@return integer[]?
---@return string? # why these parameters make no problem
local function read_shape(where, label, shape)
  if not validate.is_list(shape) or #shape > C.RL_MAX_DIMS then
    validate.fail(where, label, ("a list of at most %d sizes"):format(C.RL_MAX_DIMS), shape)
  end
  for i, size in ipairs(shape) do
    validate.number(where, ("%s[%d]"):format(label, i), size)
    if size < 1 or size % 1 ~= 0 then
      return nil, ("%s[%d] must be a positive integer, got %s"):format(label, i, size)
    end
  end
  return { unpack(shape) }
end

---@param where string
---@param label string
---@param entry any
---@param p ropelab.Params
---@return table? # a slot without its name
---@return string? # why these parameters make no problem
local function read_entry(where, label, entry, p)
  validate.type(where, label, entry, "table")
  if validate.is_list(entry) and type(entry[1]) ~= "table" then
    entry = { shape = entry }
  elseif entry[1] ~= nil then
    errors.raise("%s: %s must be a shape, or { shape = ..., dtype = ... } by name", where, label)
  end
  validate.options(where .. ": " .. label, entry, ENTRY_KEYS)
  check_fill(where, label .. ".fill", entry.fill)
  local id = dtype.id(entry.dtype == nil and p.dtype or entry.dtype, where .. ": " .. label)
  local shape, reason = read_shape(where, label .. ".shape", entry.shape)
  return shape and { shape = shape, dtype = dtype.name(id), fill = entry.fill }, reason
end

---A copy of the parameters, for the user's functions, in which a misspelt name is an error.
---@param self ropelab.Definition
---@param p ropelab.Params
---@return ropelab.Params
function definition.strict(self, p)
  return setmetatable(tables.merge(p), {
    __index = function(known, name)
      local advice = validate.suggest(name, known)
      errors.raise("%s: there is no parameter %s; %s", self.name, validate.show(name), advice)
    end,
  })
end

---@param slot { dtype: string, shape: integer[] } a slot, or a tensor
---@return string # such as "bf16 [2, 3]"
function definition.describe(slot)
  return slot.dtype .. " " .. handle.show_list(slot.shape)
end

---@param self ropelab.Definition
---@param slots ropelab.Slot[]
---@param side "inputs"|"outputs"
---@param p ropelab.Params
---@return string? # why these parameters make no problem
local function add_slots(self, slots, side, p)
  local where, entries = self.name, self[side](definition.strict(self, p))
  for name in pairs(validate.type(where, "the result of " .. side, entries, "table")) do
    validate.type(where, "each key of " .. side, name, "string")
  end
  if side == "outputs" and next(entries) == nil then
    errors.raise("%s: outputs is empty, so there would be nothing to check", where)
  end
  for _, name in ipairs(validate.sorted_keys(entries)) do
    local label, input = side .. "." .. name, tables.named(slots, name)
    local slot, reason = read_entry(where, label, entries[name], p)
    if not slot then
      return reason
    elseif input and definition.describe(input) ~= definition.describe(slot) then
      local template = "%s: %s is updated in place, but is %s in inputs and %s in outputs"
      errors.raise(template, where, name, definition.describe(input), definition.describe(slot))
    elseif side == "inputs" and slot.fill == nil and slot.dtype:find "^i%d%d" then
      local template = "%s: %s is %s, so it needs a fill, such as { low = 0, high = 10 }"
      errors.raise(template, where, label, slot.dtype)
    elseif not input then
      slot.name, slots[#slots + 1] = name, slot
    end
    (input or slot)[side == "inputs" and "is_input" or "is_output"] = true
  end
end

---The tensors of a call: the inputs, then the outputs, each sorted by name.
---@param self ropelab.Definition
---@param p ropelab.Params
---@return ropelab.Slot[]?
---@return string? # why these parameters make no problem
function definition.slots(self, p)
  if self.where and not self.where(definition.strict(self, p)) then
    return nil, "its where function refuses them"
  end
  local slots = {}
  local reason = add_slots(self, slots, "inputs", p) or add_slots(self, slots, "outputs", p)
  return not reason and slots or nil, reason
end

---@param options any
---@return ropelab.Definition
function definition.read(options)
  validate.options(WHERE, validate.type(WHERE, "options", options, "table"), OPTIONS)
  ---@type any
  local self = { name = options.name }
  if type(self.name) ~= "string" or not self.name:find "^[^%c]+$" then
    validate.fail(WHERE, "name", "one line of text", self.name)
  end
  for _, key in ipairs(validate.sorted_keys(FUNCTIONS)) do
    if REQUIRED[key] or options[key] ~= nil then
      self[key] = validate.type(WHERE, key, options[key], "function")
    end
  end
  self.parameters = parameters.declare(WHERE, options.params == nil and {} or options.params)
  return self
end

return definition
