-- A prologue's f64 answers, each with the error that a right kernel may add before its last
-- rounding. They come from tensor operations and RoPE's reference, and share nothing with a kernel.
local dtypes = require "ropelab.base.dtype"
local handle = require "ropelab.tensor.handle"
local merge = require("ropelab.base.tables").merge
local sizes = require "ropelab.ops.prologue.sizes"

---@class ropelab.Answer
---@field want ropelab.Tensor
---@field slack ropelab.Tensor
---@field rho? ropelab.Tensor forward: one over each head's or token's deviation

local reference = {}

local F64, U, F16_LEAST_NORMAL = { dtype = "f64" }, 2 ^ -24, 2 ^ -14

---@param rows ropelab.Rows
---@param values ropelab.Tensor
---@param backward? boolean
---@return ropelab.Tensor
local function rotate(rows, values, backward)
  local options = merge(rows.call.places, { backward = backward })
  return rows.rope and rows.rope:reference(values, options) or values
end

---@param rows ropelab.Rows
---@param x ropelab.Tensor
---@return ropelab.Tensor n
---@return ropelab.Tensor rho
local function standardise(rows, x)
  local c = rows:inside(rows.is_after and rotate(rows, x) or x)
  c = rows.norm.type == "layer" and c - rows:mean(c) or c
  local square, eps = rows:mean(c * c), rows.norm.eps
  local rho = rows.eps_outside and 1 / (square:sqrt() + eps) or (square + eps):rsqrt()
  return c * rho, rho
end

---@class ropelab.PrologueBound
---@field first fun(values: ropelab.Tensor): ropelab.Tensor sizes after the step before the norm
---@field second fun(values: ropelab.Tensor): ropelab.Tensor and after the step that follows it
---@field relative any of f32 arithmetic, for each channel
---@field largest any the same for a token's worst channel
---@field rounding number of the tensors' own dtype, where steps may round to it
---@field floor number where steps may round to f16, what underflow counts as

---@param rows ropelab.Rows
---@param arithmetic string
---@return ropelab.PrologueBound
local function bound_of(rows, arithmetic)
  local rotated, rounds = sizes.rotated(rows), arithmetic == "dtype"
  local relative = (sizes.angle_error(rows, arithmetic ~= "exact") + (32 + rows:count() / 8)) * U
  local largest = handle.is_tensor(relative)
      and relative:max(-1, { keep = true }):max(rows.head_dim, { keep = true })
    or relative
  return {
    first = rows.is_after and rotated or rows.x.abs,
    second = rows.is_after and rows.x.abs or rotated,
    relative = rows.is_after and largest or relative, -- the norm then mixes the angles' errors
    largest = largest,
    rounding = rounds and 8 * dtypes.TRAITS[rows.x.dtype].roundoff or 0,
    floor = rounds and rows.x.dtype == "f16" and F16_LEAST_NORMAL or 0,
  }
end

---@param rows ropelab.Rows
---@param bound ropelab.PrologueBound
---@param size ropelab.Tensor of the norm's input
---@param rho ropelab.Tensor
---@return ropelab.Tensor # of n, were nothing to cancel
local function size_of_n(rows, bound, size, rho)
  size = rows:inside(size) + bound.floor
  return (rows.norm.type == "layer" and size + rows:mean(size) or size) * rho + bound.floor
end

---@param rows ropelab.Rows
---@param arithmetic string
---@return ropelab.Answer # before any scale
function reference.forward(rows, arithmetic)
  local x, bound = rows.x:to(F64), bound_of(rows, arithmetic)
  local y, size, rho = x, bound.first(x), nil
  if rows.norm then
    local gain, bias = rows:affine("weight", "f64"), rows:affine("bias", "f64")
    local n
    n, rho = standardise(rows, x)
    local outside = rows.is_after and rows.normed < rows.width and rotate(rows, x) or x
    y = rows:join(n * (gain or 1) + (bias or 0), outside)
    local weighted = size_of_n(rows, bound, size, rho) * (gain and gain:abs() or 1)
    size = rows:join(weighted + (bias and bias:abs() or 0), size)
  end
  size = bound.second(size + bound.floor) + bound.floor
  local want = rows.is_after and y or rotate(rows, y)
  return { want = want, slack = size * (bound.relative + bound.rounding), rho = rho }
end

---@param rows ropelab.Rows
---@param bound ropelab.PrologueBound
---@param like? ropelab.Tensor the weight or the bias
---@param terms ropelab.Tensor
---@param size ropelab.Tensor of each term
---@return ropelab.Answer?
local function summed(rows, bound, like, terms, size)
  if not like then
    return nil
  end
  local want, relative = rows:total(terms, like), bound.relative
  if handle.is_tensor(relative) and relative.shape[#relative.shape] > 1 then
    relative = rows:inside(relative)
  end
  local of_sum = 4 * math.sqrt(terms:numel() / like:numel()) * U
  -- Roundings of the terms are independent. Added in full, they would let zeros pass.
  local rounded = (want:abs() + rows:total(size * size, like):sqrt()) * bound.rounding
  return { want = want, slack = rows:total(size * (relative + of_sum), like) + rounded }
end

---@param rows ropelab.Rows
---@param arithmetic string
---@return table<string, ropelab.Answer> # by the names of the call's tensors
function reference.backward(rows, arithmetic)
  local t, names, answers = rows.call.t, rows.names, {}
  local g, bound = t[names.dy]:to(F64), bound_of(rows, arithmetic)
  local dx, size = rows.is_after and g or rotate(rows, g, true), bound.second(g) + bound.floor
  if rows.norm then
    local x, gain = rows.x:to(F64), rows:affine("weight", "f64")
    local h, h_size, n, rho = rows:inside(dx), rows:inside(size), standardise(rows, x)
    local n_size = size_of_n(rows, bound, bound.first(x), rho)
    answers[names.dweight] = summed(rows, bound, t[names.weight], h * n, h_size * n_size)
    answers[names.dbias] = summed(rows, bound, t[names.bias], h, h_size)
    local a, a_size = h * (gain or 1), h_size * (gain and gain:abs() or 1) + bound.floor
    local t_want, t_size = a - n * rows:mean(a * n), a_size + n_size * rows:mean(a_size * n_size)
    if rows.norm.type == "layer" then
      t_want, t_size = t_want - rows:mean(a), t_size + rows:mean(a_size)
    end
    dx, size = rows:join(t_want * rho, dx), rows:join(t_size * rho, size)
  end
  size = bound.first(size + bound.floor) + bound.floor
  local want = rows.is_after and rotate(rows, dx, true) or dx
  answers[names.dx] = { want = want, slack = size * ((bound.largest + bound.rounding) * 2) }
  return answers
end

return reference
