-- Loads X and Y as the model's code held them.
local compare = require("ropelab.check.verdict").compare
local files = require "ropelab.files"

local EQUAL = { atol = 0, equal_nan = true }

---@param where string
---@param path string
---@return ropelab.Tensor # a complex number is two channels
local function load(where, path)
  local tensor, complex = files.load_one(where, path)
  local shape = tensor.shape
  if complex and #shape > 1 then
    table.remove(shape)
    shape[#shape] = 2 * shape[#shape]
  end
  return tensor:reshape(shape)
end

---NumPy has no bf16, so people widen their tensors to save them.
---@param x ropelab.Tensor
---@param y ropelab.Tensor
---@return string? # the dtype that both were widened from
local function widened_from(x, y)
  ---@param tensor ropelab.Tensor
  ---@param dtype string
  ---@return boolean
  local function fits(tensor, dtype)
    return tensor:numel() > 0 and compare(tensor:to { dtype = dtype }, tensor, EQUAL).ok
  end
  -- An X of round numbers would fit anything.
  if x.dtype == "f32" and y.dtype == "f32" and not fits(x, "f8e4m3") then
    for _, dtype in ipairs { "bf16", "f16" } do
      if fits(x, dtype) and fits(y, dtype) then
        return dtype
      end
    end
  end
end

---@param where string
---@param paths string[] of X and Y
---@return ropelab.Tensor x
---@return ropelab.Tensor y
---@return string[] notes on how they were read
return function(where, paths)
  local x, y = load(where, paths[1]), load(where, paths[2])
  local narrow = widened_from(x, y)
  local note = narrow and ("X and Y hold only values of %s, and are read as that."):format(narrow)
  return x:to { dtype = narrow }, y:to { dtype = narrow }, { note }
end
