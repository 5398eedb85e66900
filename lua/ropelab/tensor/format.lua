-- How a tensor prints: a heading, then its values with the middle of long dimensions left out.
local dtype = require "ropelab.base.dtype"
local handle = require "ropelab.tensor.handle"

local format = {}

-- A tensor with more elements shows only the ends of each dimension.
local MAX_SHOWN = 200
local LINE_WIDTH = 80
local GAP = "..."

---@param tensor ropelab.Tensor
---@return string # such as "f32 [2, 3] on cpu"
function format.heading(tensor)
  local heading = ("%s %s on %s"):format(
    tensor.dtype,
    handle.show_list(tensor.shape),
    tensor.device
  )
  if tensor:is_contiguous() then
    return heading
  end
  return heading .. ", strides " .. handle.show_list(tensor.strides)
end

---How many indices to show at each end of each dimension; fewer the further out.
---@param tensor ropelab.Tensor
---@return number[]
local function choose_edges(tensor)
  local edges, ndim = {}, #tensor.shape
  for dim = 1, ndim do
    edges[dim] = tensor:numel() <= MAX_SHOWN and math.huge or math.max(1, 3 - (ndim - dim))
  end
  return edges
end

---Reads only what is shown, as nested lists of strings.
---@param tensor ropelab.Tensor
---@param edges number[]
---@param template string
---@param widest { width: integer }
---@return table
local function read_cells(tensor, edges, template, widest)
  local shape = tensor.shape
  local size, edge, cells = shape[1], edges[#edges - #shape + 1], {}
  local ranges = size > 2 * edge + 1 and { { 1, edge }, { size - edge + 1, size } }
    or { { 1, size } }
  for part, range in ipairs(ranges) do
    cells[#cells + 1] = part == 2 and GAP or nil
    for index = range[1], range[2] do
      if #shape == 1 then
        cells[#cells + 1] = template:format(tensor:get(index))
        widest.width = math.max(widest.width, #cells[#cells])
      else
        local inner = tensor:select(1, index)
        cells[#cells + 1] = read_cells(inner, edges, template, widest)
        inner:free()
      end
    end
  end
  return cells
end

---@param cells table
---@param depth integer
---@param width integer
---@return string
local function lay_out(cells, depth, width)
  local new_line, parts = ",\n" .. (" "):rep(depth), {}
  local innermost = type(cells[1]) == "string"
  local per_line = innermost and math.max(1, math.floor((LINE_WIDTH - 2 * depth) / (width + 2)))
    or 1
  for i, cell in ipairs(cells) do
    parts[#parts + 1] = i == 1 and "[" or (i - 1) % per_line == 0 and new_line or ", "
    if type(cell) == "table" then
      parts[#parts + 1] = lay_out(cell, depth + 1, width)
    else
      parts[#parts + 1] = cell == GAP and GAP or (" "):rep(width - #cell) .. cell
    end
  end
  return table.concat(parts) .. "]"
end

---@param tensor ropelab.Tensor
---@return string
function handle.metatable.__tostring(tensor)
  if not rawget(tensor, "_view") then
    return "tensor (freed)"
  end
  local template, body = "%." .. dtype.TRAITS[tensor.dtype].digits .. "g", "[]"
  if #tensor.shape == 0 then
    body = template:format(tensor:get())
  elseif tensor:numel() > 0 then
    local widest = { width = 0 }
    local cells = read_cells(tensor, choose_edges(tensor), template, widest)
    body = lay_out(cells, 1, widest.width)
  end
  return "tensor " .. format.heading(tensor) .. "\n" .. body
end

return format
