-- The `scaling` option of a plan, which takes Hugging Face's keys.
local errors = require "ropelab.base.errors"
local merge = require("ropelab.base.tables").merge
local params = require "ropelab.base.params"
local validate = require "ropelab.base.validate"

local C = require("ropelab.base.native").C

local scaling = {}

local LENGTHS = { "max_position_embeddings", "original_max_position_embeddings" }

---@param id integer
---@param keys string[]
---@return { id: integer, keys: table<string, true> }
local function scheme(id, keys)
  return { id = id, keys = validate.set(keys, LENGTHS, { "type", "rope_type" }) }
end

local LONGROPE =
  scheme(C.RL_SCALING_LONGROPE, { "factor", "attention_factor", "short_factor", "long_factor" })

-- The keys that each type reads.
scaling.TYPES = {
  default = scheme(C.RL_SCALING_NONE, {}),
  linear = scheme(C.RL_SCALING_LINEAR, { "factor" }),
  dynamic = scheme(C.RL_SCALING_DYNAMIC, { "factor" }),
  llama3 = scheme(C.RL_SCALING_LLAMA3, { "factor", "low_freq_factor", "high_freq_factor" }),
  yarn = scheme(C.RL_SCALING_YARN, {
    "factor",
    "attention_factor",
    "beta_fast",
    "beta_slow",
    "mscale",
    "mscale_all_dim",
    "truncate",
  }),
  longrope = LONGROPE,
  su = LONGROPE,
  proportional = scheme(C.RL_SCALING_PROPORTIONAL, { "factor", "partial_rotary_factor" }),
}

local ZERO_MEANS_ABSENT = validate.set { "mscale", "mscale_all_dim" }

-- Names in transformers that say how positions are read, and scale nothing.
local UNSCALED = validate.set { "mrope", "axial" }

---@param where string
---@param block table loses the keys that are no part of a scaling
---@param head_dim any
---@return table # those keys, as options of a plan
local function take_options(where, block, head_dim)
  local name, taken = block.rope_type or block.type, {}
  ---@param key string
  ---@param check fun(where: string, name: string, value: any): any
  ---@return any
  local function take(key, check)
    local value = block[key]
    block[key] = nil
    if value ~= nil then
      return check(where, "scaling." .. key, value)
    end
  end
  taken.base = take("rope_theta", validate.positive)
  local share = name ~= "proportional" and take("partial_rotary_factor", validate.positive)
  if share or name == "axial" then
    local width = math.floor(validate.integer(where, "head_dim", head_dim, 2) * (share or 1))
    taken.rotary_dim = width
    if name == "axial" then
      taken.sections, taken.section_freqs = { width / 4, width / 4 }, "restart"
    end
  end
  taken.sections = take("mrope_section", validate.list) or taken.sections
  local thirds, again = take("mrope_interleaved", validate.flag), take("interleaved", validate.flag)
  taken.section_order = (thirds or again) and "interleaved" or nil
  if take("llama_4_scaling_beta", validate.number) then
    errors.warn("%s: ignored scaling.llama_4_scaling_beta, which scales Q after RoPE", where)
  end
  return taken
end

---Lets `scaling` be transformers' `rope_parameters`, which also holds the base, the slice and the
---sections.
---@param where string
---@param options table of a plan
---@param head_dim? integer where the options lack it
---@return table # options that mean the same, and whose `scaling` is only a scaling
function scaling.lift(where, options, head_dim)
  if type(options.scaling) ~= "table" or getmetatable(options.scaling) then
    return options
  end
  local block = merge(options.scaling)
  for _, key in ipairs(validate.sorted_keys(block)) do
    if type(block[key]) == "table" and (block[key].rope_type or block[key].rope_theta) then
      errors.raise("%s: scaling is keyed by kind of layer; give one entry, such as %s", where, key)
    end
  end
  local taken = take_options(where, block, options.head_dim or head_dim)
  for key, value in pairs(taken) do
    if options[key] and params.show(options[key]) ~= params.show(value) then
      local template = "%s: %s is %s, but scaling makes it %s; give one of them"
      errors.raise(template, where, key, params.show(options[key]), params.show(value))
    end
  end
  for _, key in ipairs { "type", "rope_type" } do
    block[key] = UNSCALED[block[key]] and "default" or block[key]
  end
  block.type = block.type or next(taken) and not next(block) and "default" or nil
  return merge(options, taken, { scaling = block })
end

---Fills in a C scaling.
---@param where string
---@param out any an rl_rope_scaling
---@param given any
---@param per_pair fun(name: string, values: any): any gives the C view of a list or a tensor
function scaling.read(where, out, given, per_pair)
  validate.type(where, "scaling", given, "table")
  local name = given.rope_type or given.type
  local chosen = validate.choice(where, "scaling.type", name, scaling.TYPES)
  if given.type and scaling.TYPES[given.type] ~= chosen then
    errors.raise(
      "%s: scaling has type %s but rope_type %s",
      where,
      validate.show(given.type),
      validate.show(name)
    )
  end
  validate.options(("%s: scaling of type %s"):format(where, name), given, chosen.keys)
  out.type = chosen.id
  for _, key in ipairs(validate.sorted_keys(given)) do
    local label, value = "scaling." .. key, given[key]
    if key == "truncate" then
      out.no_truncate = not validate.flag(where, label, value)
    elseif key == "short_factor" or key == "long_factor" then
      out[key] = per_pair(label, value)
    elseif ZERO_MEANS_ABSENT[key] then
      out[key] = validate.number(where, label, value, 0)
    elseif key ~= "type" and key ~= "rope_type" then
      out[key] = validate.positive(where, label, value)
    end
  end
end

return scaling
