-- One of Q, K and V as the norm sees it, for code made of tensor operations.
local calls = require "ropelab.ops.prologue.call"
local gather = require "ropelab.tensor.gather"
local plan = require "ropelab.ops.prologue.plan"
local ropes = require "ropelab.ops.rope.plan"

---@class ropelab.Rows
---@field call ropelab.PrologueCall
---@field names table<string, string>
---@field x ropelab.Tensor
---@field rope? ropelab.Rope none for V
---@field norm? table none where it is not normed
---@field is_after boolean
---@field layout string
---@field head_dim integer the dimension that counts heads
---@field heads integer
---@field width integer
---@field normed integer channels
---@field eps_outside? boolean supposes a kernel that adds eps to the root
local Rows = {}
Rows.__index = Rows

---@param call ropelab.PrologueCall
---@param name string
---@return ropelab.Rows
function Rows.new(call, name)
  local state, x = plan.state("prologue", call.prologue), call.t[name]
  local norm, layout = plan.is_normed(state.norm, name) and state.norm or nil, state.rope.layout
  local shape, head_dim = x.shape, assert(layout:find "h")
  return setmetatable({
    call = call,
    names = calls.NAMES[name],
    x = x,
    rope = name ~= "v" and ropes.for_tensor(state.rope, name == "k" and 2 or 1) or nil,
    norm = norm,
    is_after = norm ~= nil and norm.order == "after",
    layout = layout,
    head_dim = head_dim,
    heads = shape[head_dim],
    width = shape[#shape],
    normed = norm and (norm.dim or shape[#shape]) or 0,
  }, Rows)
end

---@param values ropelab.Tensor
---@param width integer of each head's share
---@return ropelab.Tensor # which broadcasts against the rows
function Rows:spread(values, width)
  local shape = { 1, 1, 1, #self.layout == 4 and 1 or nil }
  shape[self.head_dim], shape[#shape] = values:numel() / width, width
  return values:reshape(shape)
end

---@param which "weight"|"bias"
---@param dtype string
---@return ropelab.Tensor? # a weight has its offset
function Rows:affine(which, dtype)
  local values = self.call.t[self.names[which]]
  values = values and self:spread(values:to { dtype = dtype }, self.normed)
  local offset = values and which == "weight" and self.norm.weight_offset or 0
  return offset ~= 0 and values + offset or values
end

---@param which "scale"|"cache_scale"
---@return ropelab.Tensor|number|nil
function Rows:scale(which)
  local scale = self.call.t[self.names[which]]
  return type(scale) == "table" and self:spread(scale, 1) or scale
end

---@param values ropelab.Tensor
---@return ropelab.Tensor # the channels under the norm
function Rows:inside(values)
  return values:narrow(-1, 1, self.normed)
end

---@param inside ropelab.Tensor
---@param whole ropelab.Tensor gives the other channels
---@return ropelab.Tensor
function Rows:join(inside, whole)
  local rest = self.width - self.normed
  return rest == 0 and inside or gather.cat({ inside, whole:narrow(-1, self.normed + 1, rest) }, -1)
end

---@return integer # the values under one mean
function Rows:count()
  return self.normed * (self.norm and self.norm.over == "token" and self.heads or 1)
end

---@param values ropelab.Tensor of the normed channels
---@return ropelab.Tensor # over each head or token, in f64
function Rows:mean(values)
  local means = values:mean(-1, { keep = true })
  return self.norm.over == "token" and means:mean(self.head_dim, { keep = true }) or means
end

---@param values ropelab.Tensor of the normed channels
---@param like ropelab.Tensor a weight or a bias
---@return ropelab.Tensor # the sums over all the rows that share each of its entries, in f64
function Rows:total(values, like)
  for dim = 1, #self.layout - 1 do
    if dim ~= self.head_dim or like:numel() == self.normed then
      values = values:sum(dim, { keep = true })
    end
  end
  return values:reshape(like.shape)
end

return Rows
