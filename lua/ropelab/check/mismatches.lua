-- Says where two tensors differ, by comparing ever smaller views of them.
local compare = require("ropelab.check.verdict").compare
local handle = require "ropelab.tensor.handle"
local merge = require("ropelab.base.tables").merge

local mismatches = {}

local LISTED = 5

---@class ropelab.Compared
---@field got ropelab.Tensor
---@field want ropelab.Tensor on the same device
---@field options table a tensor as `atol` has their shape and device

---The same view of each tensor.
---@param pair ropelab.Compared
---@param method "narrow"|"select"
---@param ... integer
---@return ropelab.Compared
local function part_of(pair, method, ...)
  local view, options = handle.methods[method], pair.options
  if handle.is_tensor(options.atol) then
    options = merge(options, { atol = view(options.atol, ...) })
  end
  return { got = view(pair.got, ...), want = view(pair.want, ...), options = options }
end

---The index of `dim`, from `low` to `high`, that is nearest one end and has a mismatch.
---@param pair ropelab.Compared
---@param dim integer
---@param low integer
---@param high integer
---@param from_end? boolean
---@return integer?
local function find(pair, dim, low, high, from_end)
  local length = high - low + 1
  if length < 1 then
    return nil
  end
  local part = part_of(pair, "narrow", dim, low, length)
  if compare(part.got, part.want, part.options).ok then
    return nil
  elseif length == 1 then
    return low
  end
  local middle = math.floor((low + high) / 2)
  if from_end then
    return find(pair, dim, middle + 1, high, true) or find(pair, dim, low, middle, true)
  end
  return find(pair, dim, low, middle) or find(pair, dim, middle + 1, high)
end

---Adds a line for each of the first mismatches, in row-major order.
---@param pair ropelab.Compared
---@param index integer[] of the dimensions that are fixed already
---@param lines string[]
local function list_first(pair, index, lines)
  local size, at = pair.got.shape[1], 0
  if not size then
    local template = "  %s: got %.9g, want %.9g"
    lines[#lines + 1] = template:format(handle.show_list(index), pair.got:get(), pair.want:get())
    return
  end
  while #lines < LISTED do
    at = find(pair, 1, at + 1, size) or 0
    if at == 0 then
      return
    end
    table.insert(index, at)
    list_first(part_of(pair, "select", 1, at), index, lines)
    table.remove(index)
  end
end

---The range of each dimension that holds the mismatches, and the first few of them.
---@param got ropelab.Tensor
---@param want ropelab.Tensor with at least one mismatch
---@param options? table those of `rl.compare`
---@return string
function mismatches.describe(got, want, options)
  options = merge(options or {})
  if handle.is_tensor(options.atol) then
    options.atol = options.atol:to({ device = got.device }):expand(got.shape)
  end
  local pair = { got = got, want = want:to { device = got.device }, options = options }
  local ranges, lines = {}, {}
  for dim, size in ipairs(got.shape) do
    local first, last = find(pair, dim, 1, size), find(pair, dim, 1, size, true)
    ranges[dim] = first == last and ("%d"):format(first) or ("%d..%d"):format(first, last)
  end
  list_first(pair, {}, lines)
  local heading = "  the mismatches lie within [%s] of shape %s, starting with\n  "
  return heading:format(table.concat(ranges, ", "), handle.show_list(got.shape))
    .. table.concat(lines, "\n  ")
end

return mismatches
