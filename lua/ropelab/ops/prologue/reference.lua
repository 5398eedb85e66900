-- A prologue's f64 answers, each with the error that a right kernel may add before its last
-- rounding. They come from tensor operations and RoPE's reference, and share nothing with a kernel.
local dtypes = require "ropelab.base.dtype"
local handle = require "ropelab.tensor.handle"
local merge = require("ropelab.base.tables").merge
local sizes = require "ropelab.ops.prologue.sizes"

---@class ropelab.Answer
---@field want ropelab.Tensor
---@field slack? ropelab.Tensor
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
  local rho = (rows:mean(c * c) + rows.norm.eps):rsqrt()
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
  local count = rows.normed * (rows.norm and rows.norm.over == "token" and rows.heads or 1)
  local relative = (sizes.angle_error(rows, arithmetic ~= "exact") + (32 + count / 8)) * U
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
---@param arithmetic? string without one, there is no slack
---@return ropelab.Answer # before any scale
function reference.forward(rows, arithmetic)
  local x, bound = rows.x:to(F64), arithmetic and bound_of(rows, arithmetic)
  local y, size, rho = x, bound and bound.first(x), nil
  if rows.norm then
    local gain, bias = rows:affine("weight", "f64"), rows:affine("bias", "f64")
    local n
    n, rho = standardise(rows, x)
    local outside = rows.is_after and rows.normed < rows.width and rotate(rows, x) or x
    y = rows:join(n * (gain or 1) + (bias or 0), outside)
    size = bound
      and rows:join(
        size_of_n(rows, bound, size, rho) * (gain and gain:abs() or 1) + (bias and bias:abs() or 0),
        size
      )
  end
  return {
    want = rows.is_after and y or rotate(rows, y),
    slack = bound
      and (bound.second(size + bound.floor) + bound.floor) * (bound.relative + bound.rounding),
    rho = rho,
  }
end

---@param rows ropelab.Rows
---@param bound? ropelab.PrologueBound
---@param like ropelab.Tensor the weight or the bias
---@param terms ropelab.Tensor
---@param size? ropelab.Tensor of each term
---@return ropelab.Answer
local function summed(rows, bound, like, terms, size)
  local want = rows:total(terms, like)
  if not (bound and size) then
    return { want = want }
  end
  local relative = bound.relative
  relative = handle.is_tensor(relative)
      and relative.shape[#relative.shape] > 1
      and rows:inside(relative)
    or relative
  local slack =
    rows:total(size * (relative + 4 * math.sqrt(terms:numel() / like:numel()) * U), like)
  -- Roundings of the terms are independent. Added in full, they would let zeros pass.
  return {
    want = want,
    slack = slack + (want:abs() + rows:total(size * size, like):sqrt()) * bound.rounding,
  }
end

---@param rows ropelab.Rows
---@param arithmetic? string without one, there is no slack
---@return table<string, ropelab.Answer> # by the names of the call's tensors
function reference.backward(rows, arithmetic)
  local t, names, answers = rows.call.t, rows.names, {}
  local g, bound = t[names.dy]:to(F64), arithmetic and bound_of(rows, arithmetic)
  local dx, size =
    rows.is_after and g or rotate(rows, g, true), bound and bound.second(g) + bound.floor
  if rows.norm then
    local x, is_layer, gain =
      rows.x:to(F64), rows.norm.type == "layer", rows:affine("weight", "f64")
    local h, n, rho = rows:inside(dx), standardise(rows, x)
    local h_size, n_size =
      bound and rows:inside(size), bound and size_of_n(rows, bound, bound.first(x), rho)
    answers[names.dweight] = t[names.weight]
      and summed(rows, bound, t[names.weight], h * n, bound and h_size * n_size)
    answers[names.dbias] = t[names.bias] and summed(rows, bound, t[names.bias], h, h_size)
    local a = h * (gain or 1)
    dx = rows:join((a - (is_layer and rows:mean(a) or 0) - n * rows:mean(a * n)) * rho, dx)
    if bound then
      a = h_size * (gain and gain:abs() or 1) + bound.floor
      size = rows:join(
        (a + (is_layer and rows:mean(a) or 0) + n_size * rows:mean(a * n_size)) * rho,
        size
      )
    end
  end
  answers[names.dx] = {
    want = rows.is_after and rotate(rows, dx, true) or dx,
    slack = bound
      and (bound.first(size + bound.floor) + bound.floor) * ((bound.largest + bound.rounding) * 2),
  }
  return answers
end

return reference
