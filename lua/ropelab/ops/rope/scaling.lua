-- The `scaling` option of a plan, which takes Hugging Face's keys.
local errors = require "ropelab.base.errors"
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
