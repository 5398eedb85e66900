-- The prologue as eager PyTorch and a server's cache write run it: an operation at a time.
local Rows = require "ropelab.ops.prologue.rows"
local merge = require("ropelab.base.tables").merge
local native = require "ropelab.ops.prologue.native"
local plan = require "ropelab.ops.prologue.plan"

local F32 = { dtype = "f32" }

---@param rows ropelab.Rows
---@param values ropelab.Tensor
---@param direction "forward"|"backward"
---@return ropelab.Tensor
local function rotate(rows, values, direction)
  local rope = rows.rope
  return rope and rope[direction](rope, values, merge(rows.call.places, { impl = "unfused" }))
    or values
end

---@param rows ropelab.Rows
---@param x ropelab.Tensor
---@return ropelab.Tensor n in f32
---@return ropelab.Tensor rho
local function standardise(rows, x)
  local c = rows:inside(x):to(F32)
  if rows.norm.type == "layer" then
    c = c - rows:mean(c):to(F32)
  end
  local rho = (rows:mean(c * c):to(F32) + rows.norm.eps):rsqrt()
  return c * rho, rho
end

---@param rows ropelab.Rows
---@param x ropelab.Tensor
---@return ropelab.Tensor
local function normalise(rows, x)
  local y, gain, bias =
    standardise(rows, x), rows:affine("weight", "f32"), rows:affine("bias", "f32")
  y = gain and y * gain or y
  return rows:join((bias and y + bias or y):to { dtype = x.dtype }, x)
end

---Tensors have no scatter, so the fused kernel stores the rows, as a V that needs nothing else.
---@param where string
---@param rows ropelab.Rows
---@param y ropelab.Tensor
local function write_cache(where, rows, y)
  local call, names = rows.call, rows.names
  local t = { v = y, slots = call.t.slots }
  t.v_cache, t.v_cache_scale = call.t[names.cache], call.t[names.cache_scale]
  local bare = plan.make(where, { rope = call.prologue.rope })
  native.run(where, { prologue = bare, t = t, places = {}, layout = call.layout, backward = false })
end

---@param where string
---@param rows ropelab.Rows
local function forward(where, rows)
  local y, t = rows.x, rows.call.t
  y = rows.is_after and rotate(rows, y, "forward") or y
  y = rows.norm and normalise(rows, y) or y
  y = rows.is_after and y or rotate(rows, y, "forward")
  if t[rows.names.cache] then
    write_cache(where, rows, y)
  end
  local out, scale = t[rows.names.out], rows:scale "scale"
  if out then
    out:copy(scale and y:to(F32) / scale or y)
  end
end

---@param rows ropelab.Rows
---@param whole ropelab.Tensor the gradient of the norm's output
---@return ropelab.Tensor # that of its input
local function undo_norm(rows, whole)
  local t, names, h = rows.call.t, rows.names, rows:inside(whole):to(F32)
  local n, rho = standardise(rows, rows.is_after and rotate(rows, rows.x, "forward") or rows.x)
  if t[names.dweight] then
    t[names.dweight]:copy(rows:total(h * n, t[names.weight]))
  end
  if t[names.dbias] then
    t[names.dbias]:copy(rows:total(h, t[names.bias]))
  end
  local gain = rows:affine("weight", "f32")
  local a = gain and h * gain or h
  local rest = a - n * rows:mean(a * n):to(F32)
  rest = rows.norm.type == "layer" and rest - rows:mean(a):to(F32) or rest
  return rows:join((rest * rho):to { dtype = whole.dtype }, whole)
end

---@param rows ropelab.Rows
local function backward(rows)
  local g = rows.call.t[rows.names.dy]
  g = rows.is_after and g or rotate(rows, g, "backward")
  g = rows.norm and undo_norm(rows, g) or g
  rows.call.t[rows.names.dx]:copy(rows.is_after and rotate(rows, g, "backward") or g)
end

---@param where string
---@param call ropelab.PrologueCall one that C has checked
return function(where, call)
  for _, name in ipairs(plan.TENSORS) do
    local rows = call.t[name] and Rows.new(call, name)
    if rows and rows.x:numel() == 0 then
      for _, which in ipairs { "dweight", "dbias" } do
        if call.t[rows.names[which]] then
          call.t[rows.names[which]]:fill(0)
        end
      end
    elseif rows and call.t[rows.names.dy] then
      backward(rows)
    elseif rows and (call.t[rows.names.out] or call.t[rows.names.cache]) then
      forward(where, rows)
    end
  end
end
