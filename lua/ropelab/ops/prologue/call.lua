-- From the arguments of a method to one call, whose tensors all have names in one table.
local create = require "ropelab.tensor.create"
local dtypes = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local plan = require "ropelab.ops.prologue.plan"
local rope_call = require "ropelab.ops.rope.call"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

---By name: `q`, `k`, `v`, and for each, say, `q_weight` and `q_bias`.
---@alias ropelab.PrologueTensors table<string, ropelab.Tensor>

---@class ropelab.PagedCache
---@field k? ropelab.Tensor
---@field v? ropelab.Tensor
---@field slots ropelab.Tensor|table [b, s] or [tokens]; a negative one stores nothing
---@field layout? "nhd"|"hnd"|"mla" nhd by default
---@field k_scale? number|ropelab.Tensor
---@field v_scale? number|ropelab.Tensor

---@class ropelab.PrologueCallOptions: ropelab.CallOptions
---@field out? ropelab.PrologueTensors
---@field q_dtype? ropelab.Dtype forward; likewise k_dtype and v_dtype
---@field q_scale? number|ropelab.Tensor forward: the output is divided by it; likewise for K and V
---@field cache? ropelab.PagedCache forward: K and V go here, and not to outputs

---@class ropelab.PrologueCall
---@field prologue ropelab.Prologue
---@field t table<string, any> every tensor and scale, by the names in `calls.NAMES`, and `slots`
---@field places table the options of a RoPE call that say where the tokens are
---@field layout? string of the cache
---@field backward boolean
---@field config any

local calls = {}

---@type table<string, table<string, string>> what `t` calls each thing that belongs to a tensor
calls.NAMES = {}
local INPUTS, FORWARD = {}, { cache = true }
for _, x in ipairs(plan.TENSORS) do
  local names = { x = x, dy = "d" .. x .. "_out", dx = "d" .. x }
  for _, part in ipairs { "weight", "bias", "out", "scale", "dtype", "cache", "cache_scale" } do
    names[part] = x .. "_" .. part
  end
  names.dweight, names.dbias = "d" .. names.weight, "d" .. names.bias
  calls.NAMES[x] = names
  INPUTS[x], INPUTS[names.weight], INPUTS[names.bias] = true, true, true
  FORWARD[names.dtype], FORWARD[names.scale] = true, true
end

calls.BACKWARD_OPTIONS = rope_call.OPTIONS
calls.FORWARD_OPTIONS = validate.set(rope_call.OPTIONS, FORWARD)

local TENSORS = validate.set(plan.TENSORS)
local CACHE_KEYS = validate.set { "k", "v", "slots", "layout", "k_scale", "v_scale" }
local LAYOUTS = validate.set { "nhd", "hnd", "mla" }

---@param where string
---@param label string
---@param given any
---@param known table<string, true>
---@return ropelab.PrologueTensors
local function read_tensors(where, label, given, known)
  if type(given) ~= "table" or getmetatable(given) or given[1] ~= nil then
    validate.fail(where, label, "a table of tensors by name, such as { q = q, k = k }", given)
  end
  for name, tensor in pairs(validate.options(where .. ": " .. label, given, known)) do
    handle.of(where, label .. "." .. name, tensor)
  end
  return given
end

---@param where string
---@param prologue ropelab.Prologue
---@param inputs any
---@param options table
---@return ropelab.PrologueCall
local function start(where, prologue, inputs, options)
  local norm, t, places = plan.state(where, prologue).norm, {}, {}
  for name, tensor in pairs(read_tensors(where, "inputs", inputs, INPUTS)) do
    t[name] = tensor
  end
  if not (t.q or t.k or t.v) then
    errors.raise("%s: inputs needs one of q, k and v", where)
  end
  for _, x in ipairs(plan.TENSORS) do
    local names = calls.NAMES[x]
    local affine = t[names.weight] and names.weight or t[names.bias] and names.bias
    if affine and not t[x] then
      errors.raise("%s: %s needs an input %s", where, affine, x)
    elseif affine and not plan.is_normed(norm, x) then
      errors.raise("%s: %s was given, but that tensor is not normed", where, affine)
    end
  end
  for name in pairs(rope_call.PLACES) do
    places[name] = options[name]
  end
  validate.flag(where, "inplace", options.inplace)
  return { prologue = prologue, t = t, places = places, backward = false, config = options.config }
end

---@param where string
---@param call ropelab.PrologueCall
---@param cache any
local function read_cache(where, call, cache)
  validate.options(where .. ": cache", validate.type(where, "cache", cache, "table"), CACHE_KEYS)
  local t, slots = call.t, cache.slots
  call.layout = cache.layout == nil and "nhd" or cache.layout
  validate.choice(where, "cache.layout", call.layout, LAYOUTS)
  for _, x in ipairs { "k", "v" } do
    local names = calls.NAMES[x]
    if cache[x] ~= nil then
      handle.of(where, "cache." .. x, cache[x])
      if not t[x] then
        errors.raise("%s: cache.%s needs an input %s", where, x, x)
      end
    elseif cache[names.scale] ~= nil then
      errors.raise("%s: cache.%s needs cache.%s", where, names.scale, x)
    end
    t[names.cache], t[names.cache_scale] = cache[x], cache[names.scale]
  end
  if not (cache.k or cache.v) then
    errors.raise("%s: cache needs k or v", where)
  elseif call.layout == "mla" and (cache.v or #cache.k.shape ~= 3) then
    errors.raise('%s: a cache in layout "mla" has only k, of shape [pages, rows, head_dim]', where)
  end
  if validate.is_list(slots) then
    local device = handle.of(where, "cache", cache.k or cache.v).device
    slots = create.from_lists(where, "cache.slots", slots, C.RL_I64, device)
  end
  handle.of(where, "cache.slots", slots)
  t.slots = slots
end

---@param where string
---@param like ropelab.Tensor
---@param dtype_id? integer
---@return ropelab.Tensor
local function allocate(where, like, dtype_id)
  local view = handle.of(where, "an input", like)
  return handle.allocate(where, view.ndim, view.shape, dtype_id or view.dtype, view.device)
end

---@param where string
---@param call ropelab.PrologueCall
---@param names table<string, string>
---@param given? ropelab.Tensor
---@param options table
---@return ropelab.Tensor?
local function choose_output(where, call, names, given, options)
  local x, dtype = call.t[names.x], options[names.dtype]
  local dtype_id = dtype ~= nil and dtypes.id(dtype, where .. ": " .. names.dtype) or nil
  local is_normed = plan.is_normed(plan.state(where, call.prologue).norm, names.x)
  local changes = names.x ~= "v" or is_normed or options[names.scale] ~= nil
  if not given and not (x and (dtype or changes and not call.t[names.cache])) then
    return nil
  end
  local y = given or options.inplace and x or allocate(where, x, dtype_id)
  if dtype_id and y.dtype ~= dtypes.name(dtype_id) then
    local template = "%s: %s is %s, but %s has dtype %s"
    errors.raise(
      template,
      where,
      names.dtype,
      dtype,
      given and "out." .. names.x or "in place it",
      y.dtype
    )
  end
  return y
end

---@param where string
---@param prologue ropelab.Prologue
---@param inputs any
---@param options table with known keys
---@return ropelab.PrologueCall
---@return ropelab.PrologueTensors # what the method returns
function calls.forward(where, prologue, inputs, options)
  local call, results = start(where, prologue, inputs, options), {}
  local t, out = call.t, options.out == nil and {} or options.out
  read_tensors(where, "out", out, TENSORS)
  if options.cache ~= nil then
    read_cache(where, call, options.cache)
  end
  for x, names in pairs(calls.NAMES) do
    results[x] = choose_output(where, call, names, out[x], options)
    t[names.out], t[names.scale] = results[x], options[names.scale]
    if not t[x] and (options[names.dtype] ~= nil or t[names.scale] ~= nil) then
      errors.raise("%s: %s and %s need an input %s", where, names.dtype, names.scale, x)
    elseif t[names.scale] ~= nil and t[names.cache] and not results[x] then
      local template = "%s: %s is for an output, and %s goes to the cache alone; use cache.%s"
      errors.raise(template, where, names.scale, x, names.scale)
    end
  end
  if not (next(results) or t.slots) then
    errors.raise("%s: v alone needs a norm, a cache or an output", where)
  elseif t.v and t.slots and not (t.v_cache or results.v) and call.layout ~= "mla" then
    errors.raise("%s: v would be stored nowhere; give cache.v, or leave v out", where)
  end
  return call, results
end

---@param where string
---@param prologue ropelab.Prologue
---@param inputs any
---@param gradients any of the outputs
---@param options table with known keys
---@return ropelab.PrologueCall
---@return ropelab.PrologueTensors # what the method returns
function calls.backward(where, prologue, inputs, gradients, options)
  local call, results = start(where, prologue, inputs, options), {}
  local t, out = call.t, options.out == nil and {} or options.out
  call.backward = true
  read_tensors(where, "out", out, INPUTS)
  if not next(read_tensors(where, "gradients", gradients, TENSORS)) then
    errors.raise("%s: gradients needs one of q, k and v", where)
  end
  for x, dy in pairs(gradients) do
    local names = calls.NAMES[x]
    if not t[x] then
      errors.raise("%s: there is a gradient for %s, but no such input", where, x)
    end
    t[names.dy], results[x] = dy, out[x] or options.inplace and dy or allocate(where, t[x])
    for _, name in ipairs { names.weight, names.bias } do
      results[name] = t[name] and (out[name] or allocate(where, t[name], C.RL_F32))
    end
  end
  for name in pairs(INPUTS) do
    if out[name] and not results[name] then
      errors.raise("%s: out has %s, of which this call gives no gradient", where, name)
    end
    t["d" .. name] = results[name]
  end
  return call, results
end

return calls
