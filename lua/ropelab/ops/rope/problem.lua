-- What a registered implementation is told about a call, and which calls count as alike.
local bit = require "bit"
local call = require "ropelab.ops.rope.call"
local device = require "ropelab.base.device"
local dtype = require "ropelab.base.dtype"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local plan = require "ropelab.ops.rope.plan"

local C = require("ropelab.base.native").C

---One tensor's share of a call.
---@class ropelab.Problem
---@field rope ropelab.Rope
---@field batch integer 1 in layout thd
---@field seq integer all the tokens in layout thd
---@field heads integer
---@field dtype ropelab.Dtype
---@field device string
---@field plain boolean contiguous, out of place, and with positions from 0
---@field contiguous boolean true if every tensor of the call is
---@field channels_adjacent boolean the last dimension of the input and the output has stride 1
---@field alignment integer every head starts at a multiple of this many bytes, 16 at the most
---@field inplace boolean
---@field config any as the call gave it
---@field positions? ropelab.Tensor
---@field offset? integer|ropelab.Tensor
---@field cu_seqlens? ropelab.Tensor
---@field cp? { size: integer, rank: integer }

local problems = {}

local MAX_ALIGNMENT = 16
-- Tables nested deeper than this in a config compare by identity, so a cycle ends.
local MAX_DEPTH = 6

-- Each layout's dimensions of batch, seq and heads, counted from 0.
local DIMS = {
  bshd = { batch = 0, seq = 1, heads = 2 },
  sbhd = { batch = 1, seq = 0, heads = 2 },
  bhsd = { batch = 0, seq = 2, heads = 1 },
  thd = { seq = 0, heads = 1 },
}

local to_address = ffi.typeof "uintptr_t"

---@param view any
---@return integer
local function alignment_of(view)
  local size = C.rl_dtype_size(view.dtype)
  local bits = bit.bor(MAX_ALIGNMENT, tonumber(ffi.cast(to_address, view.data) % MAX_ALIGNMENT))
  for dim = 0, view.ndim - 2 do
    if view.shape[dim] > 1 then
      bits = bit.bor(bits, tonumber(view.strides[dim] * size % MAX_ALIGNMENT))
    end
  end
  return bit.band(bits, -bits)
end

---@param view any may be NULL
---@return boolean
local function is_contiguous(view)
  return view == nil or C.rl_tensor_is_contiguous(view)
end

---Whether the plan's tables have a row for each token, and so say nothing of positions.
---@param rope ropelab.Rope
---@return boolean
local function has_token_tables(rope)
  local cos = plan.state("rope", rope).options.cos
  return cos ~= nil and handle.of("rope", "cos", cos).ndim > 2
end

---@param rope ropelab.Rope
---@param request any an rl_rope_call that C has validated
---@param index integer 0 for Q, 1 for K
---@param options ropelab.CallOptions
---@return ropelab.Problem
function problems.describe(rope, request, index, options)
  local x, dims = request.x[index], DIMS[rope.layout]
  local y = request.inplace and x or request.y[index]
  local contiguous = is_contiguous(x)
    and is_contiguous(y)
    and is_contiguous(request.positions)
    and is_contiguous(request.offsets)
    and is_contiguous(request.cu_seqlens)
  local from_zero = request.offset == 0
    and request.offsets == nil
    and request.positions == nil
    and request.cu_seqlens == nil
    and request.cp_size <= 1
    and not has_token_tables(rope)
  return {
    rope = rope,
    batch = dims.batch and tonumber(x.shape[dims.batch]) or 1,
    seq = tonumber(x.shape[dims.seq]),
    heads = tonumber(x.shape[dims.heads]),
    dtype = dtype.name(x.dtype),
    device = device.name(x.device),
    plain = contiguous and from_zero and not request.inplace,
    contiguous = contiguous,
    channels_adjacent = x.strides[x.ndim - 1] == 1 and y.strides[y.ndim - 1] == 1,
    alignment = math.min(alignment_of(x), alignment_of(y)),
    inplace = request.inplace,
    config = options.config,
    positions = call.as_tensor(options, "positions"),
    offset = call.as_tensor(options, "offset"),
    cu_seqlens = call.as_tensor(options, "cu_seqlens"),
    cp = options.cp and { size = request.cp_size, rank = request.cp_rank },
  }
end

---@param value any
---@return boolean
local function is_plain_table(value)
  return type(value) == "table" and not getmetatable(value)
end

-- Marks what a kind keeps of a tensor.
local OUTLINE = {}

---@param value any
---@param depth integer
---@return any
local function kind_of(value, depth)
  if handle.is_tensor(value) then
    local outline = { shape = value.shape, dtype = value.dtype, device = value.device }
    return setmetatable(outline, OUTLINE)
  elseif not is_plain_table(value) or depth > MAX_DEPTH then
    return value
  end
  local kind = {}
  for key, inner in pairs(value) do
    kind[key] = kind_of(inner, depth + 1)
  end
  return kind
end

---A copy of a problem that keeps only the outline of its tensors. The timer passes copies of
---those, which must count as the same problem.
---@param problem ropelab.Problem
---@return table
function problems.kind(problem)
  return kind_of(problem, 0)
end

---@param tensor ropelab.Tensor
---@param outline table
---@return boolean
local function has_outline(tensor, outline)
  local view = handle.of("rope", "a tensor in config", tensor)
  for dim, size in ipairs(outline.shape) do
    if view.shape[dim - 1] ~= size then
      return false
    end
  end
  return view.ndim == #outline.shape
    and tensor.dtype == outline.dtype
    and tensor.device == outline.device
end

---Whether a problem, or a part of one, is of a kind.
---@param value any
---@param kind any
---@return boolean
function problems.is_of_kind(value, kind)
  if value == kind then
    return true
  elseif getmetatable(kind) == OUTLINE then
    return handle.is_tensor(value) and has_outline(value, kind)
  elseif not is_plain_table(kind) or not is_plain_table(value) then
    return value ~= value and kind ~= kind
  end
  for key, inner in pairs(kind) do
    if value[key] ~= inner and not problems.is_of_kind(value[key], inner) then
      return false
    end
  end
  for key in pairs(value) do
    if kind[key] == nil then
      return false
    end
  end
  return true
end

return problems
