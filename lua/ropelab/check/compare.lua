-- rl.compare: a comparison that also says when it could not have failed.
local create = require "ropelab.tensor.create"
local handle = require "ropelab.tensor.handle"
local merge = require("ropelab.base.tables").merge
local storage = require "ropelab.tensor.storage"
local verdicts = require "ropelab.check.verdict"

local SAMPLE_ELEMENTS = 4096

---@param tensor ropelab.Tensor
---@return ropelab.Tensor # a view of a few thousand elements at most, spread over all of it
local function sample(tensor)
  local shape, strides = tensor.shape, tensor.strides
  local room = SAMPLE_ELEMENTS
  for dim, size in ipairs(shape) do
    shape[dim] = math.min(size, math.ceil(room ^ (1 / (#shape - dim + 1))))
    strides[dim] = strides[dim] * math.floor(size / shape[dim])
    room = math.max(1, room / shape[dim])
  end
  return tensor:as_strided(shape, strides)
end

---@param got ropelab.Tensor
---@param want ropelab.Tensor
---@param options ropelab.CompareOptions
---@param part fun(tensor: ropelab.Tensor): ropelab.Tensor gives a new view
---@return ropelab.Verdict # on zeros in place of that part of `got`
local function judge_zeros(got, want, options, part)
  local zero = create.full({}, 0, { dtype = got.dtype, device = want.device })
  local views = { zero, part(want) }
  views[3] = zero:expand(views[2].shape)
  if handle.is_tensor(options.atol) then
    views[4] = (options.atol --[[@as ropelab.Tensor]]):expand(want.shape)
    views[5] = part(views[4])
    options = merge(options, { atol = views[5] })
  end
  local found = verdicts.compare(views[3], views[2], options)
  storage.free(views)
  return found
end

---@param tensor ropelab.Tensor
---@return ropelab.Tensor
local function whole(tensor)
  return tensor:to {}
end

---Compares two tensors of one shape: each element must be within atol + rtol * |want| + ulps. With
---none given, they are PyTorch's defaults for the dtype of `got`. NaN never passes, unless
---`equal_nan` lets it match NaN. Where zeros would have passed too, the verdict is `vacuous`.
---@param got ropelab.Tensor
---@param want ropelab.Tensor of any dtype, on any device
---@param options? ropelab.CompareOptions
---@return ropelab.Verdict
local function compare(got, want, options)
  local found = verdicts.compare(got, want, options)
  local worst = found.worst
  -- One element that zero would fail settles it, so a second pass over all of them is rare.
  if not found.ok or not worst or math.abs(worst.want) > worst.allowed then
    return found
  end
  options = options or {}
  if verdicts.is_exact(got, options) then
    return found
  elseif want:numel() <= SAMPLE_ELEMENTS or judge_zeros(got, want, options, sample).ok then
    local zeros = judge_zeros(got, want, options, whole)
    -- Where only zeros are expected, they ought to pass.
    if zeros.ok and zeros.max_abs > 0 then
      local why = "no expected value is larger than %.3g, so zeros would pass too; lower atol"
      verdicts.mark_vacuous(found, why:format(zeros.max_abs))
    end
  end
  return found
end

return compare
