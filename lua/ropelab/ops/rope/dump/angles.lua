-- Tables of angles as libraries keep them, turned into those that a plan takes.
local errors = require "ropelab.base.errors"
local merge = require("ropelab.base.tables").merge
local shapes = require "ropelab.ops.rope.dump.shapes"
local validate = require "ropelab.base.validate"

local angles = {}

angles.OPTIONS = validate.set { "freqs", "cos", "sin", "cos_sin" }

---@param tensor ropelab.Tensor
---@param index integer
---@return ropelab.Tensor # that entry of the last dimension
local function part(tensor, index)
  local shape = tensor.shape
  table.remove(shape)
  return tensor:narrow(#shape + 1, index, 1):reshape(shape)
end

---Splits complex numbers, [..., pairs, 2], and rotation matrices, [..., pairs, 2, 2].
---@param tensor any
---@param complex boolean the file said so
---@param head_dim integer
---@return { cos: ropelab.Tensor, sin: ropelab.Tensor }?
local function split(tensor, complex, head_dim)
  local shape = tensor.shape
  local last = #shape
  if not complex and (last < 3 or shape[last] ~= 2 or shape[last - 1] == 1 or head_dim == 2) then
    return nil
  elseif not complex and last > 3 and shape[last - 1] == 2 and head_dim > 4 then
    tensor = part(tensor, 1)
  end
  return { cos = part(tensor, 1), sin = part(tensor, 2) }
end

---Options that do not depend on the tokens: complex tables become `cos` and `sin`, and a table that
---shows the pairing or the slice gives them.
---@param where string
---@param given table<string, any> the tables, by option
---@param complex table<string, boolean> which of them the files called complex
---@param head_dim integer
---@return table tables
---@return table implied options, for where neither the user nor a model gives them
function angles.unpack(where, given, complex, head_dim)
  local implied = {}
  for _, name in ipairs(validate.sorted_keys(given)) do
    local is_whole = name == "freqs" or name == "cos_sin"
    local parts = is_whole and split(given[name], complex[name], head_dim)
    if parts and #validate.sorted_keys(given) == 1 then
      local width = 2 * parts.cos.shape[#parts.cos.shape]
      return parts, { pairing = "interleaved", rotary_dim = width < head_dim and width or nil }
    elseif complex[name] then
      errors.raise(
        "%s: a complex table holds both cosines and sines; give it alone, as --freqs",
        where
      )
    elseif name == "cos_sin" then
      local width = given[name].shape[#given[name].shape] or 0
      implied.rotary_dim = width > 0 and width < head_dim and width or nil
    end
  end
  return given, implied
end

---transformers hands every model its tables in half order, and those that pair otherwise reorder
---them.
---@param given table<string, any> the tables, by option
---@param rope ropelab.Rope a model's plan
---@return table<string, any>? # with a column for each pair, if they are such tables
function angles.halve(given, rope)
  local halved, count = {}, rope.rotary_dim / 2
  for _, name in ipairs { "cos", "sin" } do
    local whole = rope.pairing == "interleaved" and given[name]
    if not whole or whole.shape[#whole.shape] ~= 2 * count then
      return nil
    end
    halved[name] = whole:narrow(-1, 1, count)
    if halved[name]:ne(whole:narrow(-1, count + 1, count)):sum() > 0 then
      return nil
    end
  end
  return merge(given, halved)
end

---@param tensor ropelab.Tensor
---@param at ropelab.DumpArrangement
---@param placed boolean the call has positions, an offset or the like
---@return ropelab.Tensor # [S, n]; else [b, s, n]; else as it is
local function reshaped(tensor, at, placed)
  local shape = tensor.shape
  local width = table.remove(shape)
  local rows = shapes.squeezed(shape)
  if #shape < 2 then
    return #shape == 0 and width and tensor:reshape { 1, width } or tensor
  end
  -- One row for each position, unless it has both the batch and the sequence.
  local each = shapes.by_token(tensor, at)
  if each and (#rows == 2 or at.s == 1 and shape[1] == at.b and not placed) then
    return at.layout == "thd" and each:reshape { each:numel() / width, width } or each
  end
  return #rows < 2 and tensor:reshape { rows[1] or 1, width } or tensor
end

---@param tensor ropelab.Tensor
---@param dtype string the input's
---@return ropelab.Tensor
local function readable(tensor, dtype)
  local other = tensor.dtype ~= dtype and tensor.dtype:find "^b?f%d+$"
  return other and tensor:to { dtype = "f32" } or tensor
end

---The tables in the shapes and dtypes that a plan takes for these tokens.
---@param given table<string, ropelab.Tensor>
---@param at ropelab.DumpArrangement
---@param placed boolean
---@param rotary_dim integer
---@return table<string, ropelab.Tensor>
function angles.fit(given, at, placed, rotary_dim)
  local fitted = {}
  for name, tensor in pairs(given) do
    fitted[name] = reshaped(tensor, at, placed)
  end
  local freqs, both = fitted.freqs, fitted.cos_sin
  local shape = (freqs or both or {}).shape or {}
  local width, alone = shape[#shape], #validate.sorted_keys(given) == 1
  if alone and freqs and (#shape == 3 or width == rotary_dim / 2 or freqs.dtype == "f64") then
    local wide = freqs:to { dtype = "f64" }
    fitted = { cos = wide:cos(), sin = wide:sin() }
  elseif alone and both and #shape == 3 and width % 2 == 0 then
    fitted = { cos = both:narrow(3, 1, width / 2), sin = both:narrow(3, width / 2 + 1, width / 2) }
  end
  for name, tensor in pairs(fitted) do
    fitted[name] = readable(tensor, at.x.dtype)
  end
  return fitted
end

return angles
