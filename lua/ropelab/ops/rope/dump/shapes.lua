-- The ways in which a dumped tensor may be batch, sequence, heads and channels.
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local merge = require("ropelab.base.tables").merge

local shapes = {}

---One meaning of a tensor's dimensions.
---@class ropelab.Reading
---@field order string a letter for each dimension but the channels
---@field flat? boolean its last dimension holds all heads
---@field b integer
---@field s integer
---@field h integer

---X and Y as views in one layout.
---@class ropelab.DumpArrangement: ropelab.Reading
---@field x ropelab.Tensor
---@field y ropelab.Tensor
---@field layout string
---@field notes string[] how X and Y were read, where that is not plain

-- By the number of dimensions before the last, and in order of preference.
local ORDERS = { [0] = { "" }, { "s", "h" }, { "sh", "hs", "bs", "sb" }, { "bsh", "bhs", "sbh" } }
local FLAT_ORDERS = { [0] = { "" }, { "s" }, { "bs", "sb" } }
local LAYOUTS = { "bshd", "bhsd", "sbhd" }
local WORDS = { b = "batch", s = "seq", h = "heads" }

---@param shape integer[]
---@param most? integer how many may stay
---@return integer[] # without dimensions of 1, dropped from the front
function shapes.squeezed(shape, most)
  local kept, spare = {}, #shape - (most or 0)
  for _, size in ipairs(shape) do
    if size == 1 and spare > 0 then
      spare = spare - 1
    else
      kept[#kept + 1] = size
    end
  end
  return kept
end

---@param order string
---@param layout string
---@return boolean
local function is_in_order(order, layout)
  return (layout == "thd" and "bshd" or layout):find((order:gsub(".", "%0.*"))) ~= nil
end

---@param tensor ropelab.Tensor
---@param head_dim integer
---@param layout? string
---@return ropelab.Reading[]
local function readings_of(tensor, head_dim, layout)
  local sizes, found = tensor.shape, {}
  local width = table.remove(sizes) or 0
  local flat = width > head_dim and width % head_dim == 0
  local orders = flat and FLAT_ORDERS or ORDERS
  sizes = shapes.squeezed(sizes, #orders)
  for _, order in ipairs((flat or width == head_dim) and orders[#sizes] or {}) do
    local reading = { order = order .. (flat and "h" or ""), flat = flat, b = 1, s = 1 }
    reading.h = width / head_dim
    for dim, size in ipairs(sizes) do
      reading[order:sub(dim, dim)] = size
    end
    found[#found + 1] = is_in_order(order, layout or order) and reading or nil
  end
  return found
end

---@param reading ropelab.Reading
---@param other ropelab.Reading
---@return ropelab.Reading # with the other's batch, if its own tokens are just those in a row
local function regrouped(reading, other)
  local fits = reading.order == "sh" and other.b > 1 and reading.s == other.b * other.s
  return fits and merge(reading, { order = "bsh", b = other.b, s = other.s, joined = true })
    or reading
end

---@param tensor ropelab.Tensor
---@param reading ropelab.Reading
---@param layout string
---@param head_dim integer
---@return ropelab.Tensor
local function view(tensor, reading, layout, head_dim)
  local order = reading.order .. ("bsh"):gsub("[" .. reading.order .. " ]", "") .. "d"
  local sizes, dims = {}, {}
  for dim = 1, 4 do
    sizes[dim] = reading[order:sub(dim, dim)] or head_dim
    dims[dim] = order:find((layout == "thd" and "bshd" or layout):sub(dim, dim))
  end
  local viewed = tensor:reshape(sizes):permute(dims)
  return layout == "thd" and viewed:reshape { reading.b * reading.s, reading.h, head_dim } or viewed
end

---@param name string
---@param tensor ropelab.Tensor
---@param reading ropelab.Reading|{ joined: boolean? }
---@return string
local function describe(name, tensor, reading)
  local words = reading.order:gsub(".", function(letter)
    local joins = letter == "h" and reading.flat or letter == "b" and reading.joined
    return WORDS[letter] .. (joins and " * " or ", ")
  end)
  return ("%s %s is read as [%shead_dim]."):format(name, handle.show_list(tensor.shape), words)
end

---@param reading ropelab.Reading
---@return string # the first layout that has its dimensions in order
local function layout_of(reading)
  for _, layout in ipairs(LAYOUTS) do
    if is_in_order(reading.order, layout) then
      return layout
    end
  end
  return LAYOUTS[1]
end

---@class ropelab.Wanted
---@field head_dim integer
---@field layout? string X's, and the plan's
---@field y_layout? string
---@field packed? boolean the plan's layout must be thd

---Every way to see X and Y as the same tokens and heads, the likeliest first. Tensors of one shape
---are read alike, unless `y_layout` says otherwise.
---@param where string
---@param x ropelab.Tensor
---@param y ropelab.Tensor
---@param wanted ropelab.Wanted
---@return ropelab.DumpArrangement[]
function shapes.arrange(where, x, y, wanted)
  local head_dim, found = wanted.head_dim, {}
  local shown = { handle.show_list(x.shape), handle.show_list(y.shape) }
  local alike = shown[1] == shown[2] and not wanted.y_layout
  local of_x = readings_of(x, head_dim, wanted.layout)
  for _, first in ipairs(of_x) do
    for _, second in ipairs(alike and { first } or readings_of(y, head_dim, wanted.y_layout)) do
      local rx, ry = regrouped(first, second), regrouped(second, first)
      local layout = wanted.layout or wanted.packed and "thd" or layout_of(rx)
      if rx.b == ry.b and rx.s == ry.s and rx.h == ry.h then
        local notes = { describe(alike and "Each of X and Y" or "X", x, rx) }
        notes[2] = not alike and describe("Y", y, ry) or nil
        found[#found + 1] = merge(rx, {
          x = view(x, rx, layout, head_dim),
          y = view(y, ry, layout, head_dim),
          layout = layout,
          notes = alike and #x.shape == #layout and not rx.flat and {} or notes,
        })
      end
    end
  end
  if not of_x[1] then
    local template = "%s: X is %s, which is not batch, seq and heads, or some of them, and then "
      .. "head_dim (%d) or heads * head_dim"
    errors.raise(template, where, shown[1], head_dim)
  elseif not found[1] then
    local template =
      "%s: X is %s and Y is %s, which are not the same tokens and heads of %d channels"
    errors.raise(template, where, shown[1], shown[2], head_dim)
  end
  return found
end

---@param sizes integer[]
---@param ... integer
---@return boolean # whether they agree, but for dimensions of 1
local function is_shape(sizes, ...)
  return handle.show_list(sizes) == handle.show_list(shapes.squeezed { ... })
end

---Gives values for each token, in any order and grouping, the dimensions [batch or 1, seq, width].
---@param tensor ropelab.Tensor its last dimension is the width
---@param at ropelab.DumpArrangement
---@return ropelab.Tensor? # nil if it has other tokens
function shapes.by_token(tensor, at)
  local sizes = tensor.shape
  local width = table.remove(sizes)
  sizes = shapes.squeezed(sizes)
  local unbatched = not at.order:find "b" and #sizes == 2 and sizes[1] * sizes[2] == at.s
  if is_shape(sizes, at.s) or unbatched then
    return tensor:reshape { 1, at.s, width }
  elseif is_shape(sizes, at.b, at.s) or is_shape(sizes, at.b * at.s) then
    return tensor:reshape { at.b, at.s, width }
  elseif is_shape(sizes, at.s, at.b) then
    return tensor:reshape({ at.s, at.b, width }):transpose(1, 2)
  end
end

---@param positions any
---@param at ropelab.DumpArrangement
---@return boolean
function shapes.has_seq_first(positions, at)
  local sizes = handle.is_tensor(positions) and shapes.squeezed(positions.shape)
  return sizes and is_shape(sizes, at.s, at.b) and not is_shape(sizes, at.b, at.s)
end

---Position ids as a call takes them: they may have extra dimensions of 1, and their axes last.
---@param positions any what is no tensor, or has other tokens, comes back as it is
---@param axes integer
---@param at ropelab.DumpArrangement
---@return any
function shapes.positions(positions, axes, at)
  if not handle.is_tensor(positions) then
    return positions
  end
  local sizes, ids = shapes.squeezed(positions.shape), nil
  if axes > 1 and sizes[1] == axes then
    local last = positions:reshape({ axes, positions:numel() / axes }):transpose(1, 2)
    local rest = { unpack(sizes, 2) }
    rest[#rest + 1] = axes
    ids = shapes.by_token(last:reshape(rest), at)
  end
  if axes > 1 and sizes[#sizes] == axes then
    ids = ids or shapes.by_token(positions:reshape(sizes), at)
  end
  sizes[#sizes + 1] = 1
  ids = ids or shapes.by_token(positions:reshape(sizes), at)
  if not ids then
    return positions
  end
  ids = ids:expand({ at.b, at.s, axes }):permute { 3, 1, 2 }
  local shape = at.layout == "thd" and { at.b * at.s } or { at.b, at.s }
  return ids:reshape(axes > 1 and { axes, unpack(shape) } or shape):contiguous()
end

return shapes
