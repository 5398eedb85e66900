-- What a registered implementation is told about a call.
local bit = require "bit"
local call = require "ropelab.ops.rope.call"
local device = require "ropelab.base.device"
local dtype = require "ropelab.base.dtype"
local ffi = require "ffi"
local grids = require "ropelab.ops.rope.grid"
local handle = require "ropelab.tensor.handle"
local plan = require "ropelab.ops.rope.plan"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---One tensor's share of a call; for a joint implementation, all of it.
---@class ropelab.Problem
---@field rope ropelab.Rope for K alone, with xPos's scale_base negated
---@field batch integer 1 in layout thd
---@field seq integer all the tokens in layout thd
---@field heads integer
---@field kv_heads? integer for a joint implementation: of K, or 0 without it
---@field tables? table for one that reads the plan's: `freqs`, `cos_sin`, or `cos` and `sin`
---@field dtype ropelab.Dtype
---@field device string
---@field plain boolean contiguous, out of place, and with positions from 0
---@field contiguous boolean true if every tensor of the call is
---@field channels_adjacent boolean the last dimension of the input and the output has stride 1
---@field alignment integer every head starts at a multiple of this many bytes, 16 at the most
---@field inplace boolean
---@field config any as the call gave it
---@field positions? ropelab.Tensor
---@field grid? ropelab.Grid with its defaults filled in
---@field offset? integer|ropelab.Tensor
---@field cu_seqlens? ropelab.Tensor
---@field cp? { size: integer, rank: integer }

local problems = {}

local MAX_ALIGNMENT = 16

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

-- A call is plain if each of its options passes a test here, and each of its plan's. So a new
-- option reaches no kernel that was written before it.
---@type table<string, true|fun(value: any, request: any): boolean>
local PLAIN = validate.set(
  { "impl", "config", "out", "head_dim", "rotary_dim", "rotary_offset", "layout" },
  { "base", "scaling", "seq_len", "angles", "amplitude", "sections", "section_order" },
  { "section_freqs", "freqs", "cos_sin", "sin" }
)

function PLAIN.pairing(pairing)
  return pairing ~= "section_half"
end

function PLAIN.inv_freq(given)
  return handle.is_tensor(given) and #given.shape == 1 or type(rawget(given, 1)) == "number"
end

function PLAIN.cos(cos)
  return handle.of("rope", "cos", cos).ndim <= 2 -- more, and it has a row for each token
end

function PLAIN.offset(offset)
  return offset == 0
end

function PLAIN.cp(_, request)
  return request.cp_size == 1
end

function PLAIN.inplace(inplace)
  return not inplace
end

---@param options table
---@param request any
---@return boolean
local function is_plain(options, request)
  for key, value in pairs(options) do
    local test = PLAIN[key]
    if test ~= true and not (test and test(value, request)) then
      return false
    end
  end
  return true
end

---@param rope ropelab.Rope
---@param request any an rl_rope_call that C has validated
---@param index integer 0 for Q, 1 for K
---@param options ropelab.CallOptions
---@return ropelab.Problem
local function describe(rope, request, index, options)
  local x, dims = request.x[index], DIMS[rope.layout]
  local y = request.inplace and x or request.y[index]
  local contiguous = is_contiguous(x)
    and is_contiguous(y)
    and is_contiguous(request.positions)
    and is_contiguous(request.offsets)
    and is_contiguous(request.cu_seqlens)
  local given = plan.state("rope", rope).options
  return {
    rope = plan.for_tensor(rope, index + 1),
    batch = dims.batch and tonumber(x.shape[dims.batch]) or 1,
    seq = tonumber(x.shape[dims.seq]),
    heads = tonumber(x.shape[dims.heads]),
    dtype = dtype.name(x.dtype),
    device = device.name(x.device),
    plain = contiguous and is_plain(options, request) and is_plain(given, request),
    contiguous = contiguous,
    channels_adjacent = x.strides[x.ndim - 1] == 1 and y.strides[y.ndim - 1] == 1,
    alignment = math.min(alignment_of(x), alignment_of(y)),
    inplace = request.inplace,
    config = options.config,
    positions = call.as_tensor(options, "positions"),
    grid = options.grid and grids.in_full(request.grid, rope.axes),
    offset = call.as_tensor(options, "offset"),
    cu_seqlens = call.as_tensor(options, "cu_seqlens"),
    cp = options.cp and { size = request.cp_size, rank = request.cp_rank },
  }
end

---@param rope ropelab.Rope
---@param request any an rl_rope_call that C has validated
---@param options ropelab.CallOptions
---@param definition ropelab.RopeDefinition
---@return ropelab.Problem
---@return ropelab.Problem? # K's, unless the implementation is joint
function problems.describe(rope, request, options, definition)
  local q = describe(rope, request, 0, options)
  local k = request.x[1] ~= nil and describe(rope, request, 1, options) or nil
  if definition.tables then
    q.tables = plan.tables(rope)
    if k then
      k.tables = q.tables
    end
  end
  if not definition.joint then
    return q, k
  end
  q.kv_heads = k and k.heads or 0
  if k then
    q.plain, q.contiguous = q.plain and k.plain, q.contiguous and k.contiguous
    q.channels_adjacent = q.channels_adjacent and k.channels_adjacent
    q.alignment = math.min(q.alignment, k.alignment)
  end
  return q
end

return problems
