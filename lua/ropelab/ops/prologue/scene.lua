-- A point made real on the default device: a call with all its tensors, and ways to fill them.
local arrange = require "ropelab.ops.rope.arrange"
local calls = require "ropelab.ops.prologue.call"
local contents = require "ropelab.operator.contents"
local create = require "ropelab.tensor.create"
local dtypes = require "ropelab.base.dtype"
local errors = require "ropelab.base.errors"
local handle = require "ropelab.tensor.handle"
local plan = require "ropelab.ops.prologue.plan"
local random = require "ropelab.operator.random"
local validate = require "ropelab.base.validate"

---@class ropelab.PrologueScene
---@field p ropelab.Params
---@field call ropelab.PrologueCall
---@field names string[] of its tensors
---@field roles table<string, "outputs"|"inouts"> by name; none for an input
---@field bytes number the fewest that it must move
---@field keeps_size? boolean its weights leave the data's size alone, however often they apply

local scenes = {}

local MEMORY = { padded = { pad = 4 }, shifted = { start = 1 } }
-- With these, normed values reach the top of e4m3's range.
local LEAST_SCALE, MOST_SCALE = 0.01, 0.1

---@param p ropelab.Params
---@param rotation ropelab.RopeProblem
---@param heads integer
---@param dtype string
---@param memory? ropelab.Arrangement
---@return ropelab.Tensor
local function new_rows(p, rotation, heads, dtype, memory)
  local case, rope = rotation.case, rotation.rope
  local sizes = { b = case.batch, s = case.seq, t = case.seq, h = heads, d = rope.head_dim }
  return arrange.place(
    rope.layout,
    sizes,
    memory or {},
    { dtype = dtype == "input" and p.dtype or dtype }
  )
end

---@param p ropelab.Params
---@param rotation ropelab.RopeProblem
---@return table<string, ropelab.Tensor>
local function new_inputs(p, rotation)
  local layout, t, first = rotation.rope.layout, {}, 1
  local packed = p.memory == "qkv" and new_rows(p, rotation, p.heads + 2 * p.kv_heads, "input")
  for name in p.tensors:gmatch "." do
    local heads, memory = name == "q" and p.heads or p.kv_heads, MEMORY[p.memory]
    if p.memory == "swapped" then
      memory = { order = (layout:gsub("[hd]", { h = "d", d = "h" })) }
    elseif p.memory == "gated" and name == "q" then
      memory = { pad = rotation.rope.head_dim }
    end
    if heads > 0 and not (name == "v" and p.cache == "mla") then
      t[name] = packed and packed:narrow(assert(layout:find "h"), first, heads)
        or new_rows(p, rotation, heads, "input", memory)
      first = first + heads
    end
  end
  return t
end

---@param p ropelab.Params
---@param t table
---@param names table<string, string>
---@param norm table
---@param heads integer
local function add_affine(p, t, names, norm, heads)
  local width = norm.dim or t[names.x].shape[#t[names.x].shape]
  local by_head = p.weights == "heads" or p.weights == "auto" and norm.over == "token"
  local options = { dtype = p.weight_dtype == "input" and p.dtype or "f32" }
  for which, is_wanted in pairs { weight = p.weights ~= "none", bias = p.bias } do
    t[names[which]] = is_wanted and create.empty(by_head and { heads, width } or { width }, options)
      or nil
  end
end

---@param p ropelab.Params
---@param output ropelab.Tensor
---@param heads integer
---@return ropelab.Tensor|number|nil # only FP8 has one
local function new_scale(p, output, heads)
  if dtypes.size(output.dtype) > 1 or p.scales == "none" then
    return nil
  end
  return p.scales == "number" and 3 * LEAST_SCALE
    or create.empty { p.scales == "heads" and heads or 1 }
end

---@param scene ropelab.PrologueScene
---@param rotation ropelab.RopeProblem
---@param names table<string, string>
---@param heads integer
local function add_cache(scene, rotation, names, heads)
  local p, t, case = scene.p, scene.call.t, rotation.case
  local sizes = {
    n = math.ceil(case.batch * case.seq / p.page) + 1,
    r = p.page,
    h = heads,
    d = rotation.rope.head_dim,
  }
  local axes = ({ nhd = "nrhd", hnd = "nhrd", mla = "nrd" })[p.cache]
  local dtype = p.cache_dtype == "input" and p.dtype or p.cache_dtype
  t[names.cache] = create.full(arrange.shape(axes, sizes), -3, { dtype = dtype })
  t[names.cache_scale] = new_scale(p, t[names.cache], heads)
  t.slots = t.slots or create.empty({ case.batch, case.seq }, { dtype = "i64" })
  scene.call.layout, scene.roles[names.cache] = p.cache, "inouts"
  scene.bytes = scene.bytes + t[names.x]:numel() * dtypes.size(dtype)
end

---@param scene ropelab.PrologueScene
---@param name string
---@param source string the input that it replaces in place
---@param new? ropelab.Tensor
local function add_output(scene, name, source, new)
  local t = scene.call.t
  t[name], scene.roles[name] = new or t[source], new and "outputs" or "inouts"
  scene.roles[source] = not new and "inouts" or nil
  scene.bytes = scene.bytes + t[name]:nbytes()
end

---@param scene ropelab.PrologueScene
---@param rotation ropelab.RopeProblem
---@param names table<string, string>
---@param is_normed boolean
local function add_results(scene, rotation, names, is_normed)
  local p, t, x = scene.p, scene.call.t, names.x
  local heads, dtype = x == "q" and p.heads or p.kv_heads, x == "q" and p.q_dtype or "input"
  if x ~= "q" and p.cache ~= "none" and not scene.call.backward then
    add_cache(scene, rotation, names, heads)
  elseif x == "v" and not is_normed and (t.q or t.k) then
    return
  elseif scene.call.backward then
    t[names.dy] = new_rows(p, rotation, heads, "input", MEMORY[p.memory])
    add_output(
      scene,
      names.dx,
      names.dy,
      not p.inplace and new_rows(p, rotation, heads, "input") or nil
    )
    for _, name in ipairs { names.weight, names.bias } do
      t["d" .. name], scene.roles["d" .. name] = t[name] and create.empty(t[name].shape), "outputs"
    end
    scene.bytes = scene.bytes + (is_normed and t[x]:nbytes() or 0)
  else
    local is_new = not p.inplace or dtype ~= "input"
    add_output(scene, names.out, x, is_new and new_rows(p, rotation, heads, dtype) or nil)
    t[names.scale] = new_scale(p, t[names.out], heads)
  end
  scene.bytes = scene.bytes + t[x]:nbytes()
end

---@param p ropelab.Params
---@param prologue ropelab.Prologue
---@param rotation ropelab.RopeProblem
---@param backward boolean
---@return ropelab.PrologueScene # whose tensors are not filled yet
function scenes.build(p, prologue, rotation, backward)
  local t, norm = new_inputs(p, rotation), prologue.norm
  if not next(t) then
    errors.raise('a point with tensors = "%s" has none of them, as it has no such heads', p.tensors)
  end
  local call = { prologue = prologue, t = t, places = rotation.call, backward = backward }
  local scene = { p = p, call = call, names = {}, roles = {}, bytes = 0 }
  for _, name in ipairs(plan.TENSORS) do
    local is_normed = plan.is_normed(norm, name)
    if t[name] and is_normed then
      add_affine(p, t, calls.NAMES[name], assert(norm), name == "q" and p.heads or p.kv_heads)
    end
    if t[name] then
      add_results(scene, rotation, calls.NAMES[name], is_normed)
    end
  end
  for _, name in ipairs(validate.sorted_keys(t)) do
    scene.names[#scene.names + 1] = handle.is_tensor(t[name]) and name or nil
  end
  return scene
end

---Tokens fill pages in turn, and the pages lie anywhere.
---@param p ropelab.Params
---@param slots ropelab.Tensor
---@param seed integer
local function fill_slots(p, slots, seed)
  random.start(seed)
  local pages, values = {}, {}
  for i = 1, math.ceil(slots:numel() / p.page) + 1 do
    local other = random.integer(1, i)
    pages[i] = pages[other]
    pages[other] = i - 1
  end
  for token = 0, slots:numel() - 1 do
    local slot = pages[math.floor(token / p.page) + 1] * p.page + token % p.page
    if token > 0 and p.slots ~= "shuffled" and random.chance(0.25) then
      slot = p.slots == "padded" and -1 or values[random.integer(1, token)]
    end
    values[token + 1] = slot
  end
  slots:copy(create.tensor(values, { dtype = "i64", device = slots.device }):view(slots.shape))
end

---@param scene ropelab.PrologueScene
---@param t table its tensors, or copies of them
---@param seed integer
function scenes.fill(scene, t, seed)
  local norm = scene.call.prologue.norm
  for i, name in ipairs(scene.names) do
    local tensor, own_seed = t[name], seed % 2 ^ 40 * 64 + i
    if #name == 1 or name:find "^d._out$" then
      local kind = #name == 1 and scene.p.contents or "ordinary"
      contents.fill(
        "prologue",
        { name = name, shape = tensor.shape, dtype = tensor.dtype },
        tensor,
        scene.p,
        kind,
        own_seed
      )
    elseif name:find "^._weight$" and scene.keeps_size then
      contents.uniform(tensor, 0, 2, own_seed)
      tensor:copy(tensor:lt(1):to { dtype = "f32" } * 2 - (1 + assert(norm).weight_offset))
    elseif name:find "^._weight$" or name:find "^._bias$" then
      contents.uniform(tensor, -1.5, 1.5, own_seed)
    elseif name:find "_scale$" then
      contents.uniform(tensor, LEAST_SCALE, MOST_SCALE, own_seed)
    elseif name == "slots" then
      fill_slots(scene.p, tensor, own_seed)
    end
  end
end

---@param scene ropelab.PrologueScene
---@param args any[] a tensor for each of its names
---@param before? integer how many others come first
---@return ropelab.PrologueCall # on those
function scenes.call_on(scene, args, before)
  local call, t = scene.call, {}
  for name, value in pairs(call.t) do
    t[name] = value
  end
  for i, name in ipairs(scene.names) do
    t[name] = args[i + (before or 0)]
  end
  return {
    prologue = call.prologue,
    t = t,
    places = call.places,
    layout = call.layout,
    backward = call.backward,
  }
end

---@param before ropelab.PrologueCall
---@param after ropelab.PrologueCall
---@return ropelab.PrologueCall # with the inputs of the first, and the outputs of the second
function scenes.as_judged(before, after)
  for _, names in pairs(calls.NAMES) do
    for _, which in ipairs { "x", "dy" } do
      after.t[names[which]] = before.t[names[which]]
    end
  end
  return after
end

return scenes
