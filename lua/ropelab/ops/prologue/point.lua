-- The one description of a prologue's problem, as flat parameters: a sweep's point, and a
-- conformance case.
local contents = require "ropelab.operator.contents"
local errors = require "ropelab.base.errors"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.prologue.plan"
local rope_problems = require "ropelab.ops.rope.sweep.problem"
local validate = require "ropelab.base.validate"

local points = {}

-- What a ready prologue settles.
local NORM = {
  norm = "rms",
  over = "head",
  order = "before",
  eps = 1e-6,
  weight_offset = 0,
  norm_dim = 0,
  normed = "qk",
}
local CALL = {
  dtype = "bf16",
  kv_heads = 8,
  memory = "dense",
  tensors = "qkv",
  weights = "auto",
  bias = false,
  weight_dtype = "input",
  q_dtype = "input",
  cache = "none",
  cache_dtype = "input",
  page = 16,
  slots = "shuffled",
  scales = "tensor",
  contents = "ordinary",
}

local SUBSETS = { "qkv", "qk", "q", "k", "v", "kv", "qv" }
local OUTPUT_DTYPES = { "input", "f8e4m3", "f8e5m2", "f32", "f16", "bf16" }

---@type table<string, string[]> the first is the plainest
points.CHOICES = {
  memory = { "dense", "qkv", "gated", "padded", "shifted", "swapped" },
  tensors = SUBSETS,
  weights = { "auto", "shared", "heads", "none" },
  weight_dtype = { "input", "f32" },
  q_dtype = OUTPUT_DTYPES,
  cache = { "none", "nhd", "hnd", "mla" },
  cache_dtype = OUTPUT_DTYPES,
  slots = { "shuffled", "padded", "repeated" },
  scales = { "tensor", "number", "heads", "none" },
  contents = contents.KINDS,
}

---@param ready? ropelab.Prologue
---@return ropelab.Params # all that a point may set, each with its default
function points.defaults(ready)
  return merge(rope_problems.defaults(ready and ready.rope), not ready and NORM or {}, CALL)
end

---@param where string
---@param p ropelab.Params
---@return ropelab.Norm?
local function norm_of(where, p)
  validate.choice(where, "norm", p.norm, validate.set { "rms", "layer", "none" })
  validate.choice(where, "normed", p.normed, validate.set(SUBSETS))
  local norm = { type = p.norm, over = p.over, order = p.order, eps = p.eps, tensors = {} }
  norm.weight_offset, norm.dim = p.weight_offset, p.norm_dim ~= 0 and p.norm_dim or nil
  for name in p.normed:gmatch "." do
    table.insert(norm.tensors, name)
  end
  return p.norm ~= "none" and norm or nil
end

---@param where string
---@param point any
---@param ready? ropelab.Prologue
---@return ropelab.Params # checked, with every default filled in
---@return ropelab.Prologue
---@return ropelab.RopeProblem # for its sizes, and where its tokens are
function points.read(where, point, ready)
  validate.type(where, "the point", point, "table")
  for name in pairs(ready and NORM or {}) do
    if point[name] ~= nil then
      errors.raise("%s: the prologue settles %s, so a point cannot change it", where, name)
    end
  end
  local p = merge(points.defaults(ready), point)
  for name, choices in pairs(points.CHOICES) do
    validate.choice(where, name, p[name], validate.set(choices))
  end
  validate.flag(where, "bias", p.bias)
  validate.integer(where, "page", p.page, 1)
  if p.cache == "mla" and p.kv_heads ~= 1 then
    errors.raise('%s: cache = "mla" needs kv_heads = 1', where)
  end
  local rotation = rope_problems.read(merge(p, { memory = "dense" }), ready and ready.rope)
  if ready and p.source == "base" and rotation.rope.layout == ready.rope.layout then
    return p, ready, rotation
  end
  local norm = ready and ready.norm or not ready and norm_of(where, p)
  return p, plan.make(where, { rope = rotation.rope, norm = norm }), rotation
end

return points
