-- Registers the ladder's three kernels as rope_1d, rope_2d and rope_vector. A call's `config` may
-- set `threads` along the channels and, for the last two, `heads` side by side.
local ffi = require "ffi"
local plain = require "plain_rope"
local rl = require "ropelab"
local templates = require "templates"

local new_shape = ffi.typeof [[struct {
  int heads, head_dim, pairs, interleaved, seq, tokens_per_position;
  float direction;
}]]

local ladder = { NAMES = { "rope_1d", "rope_2d", "rope_vector" } }

---@param name string
---@param dtype string
---@param arch? integer
---@return ropelab.Kernel
function ladder.compile(name, dtype, arch)
  local file = ("%s/%s.cu"):format(plain.folder, name)
  local instance = ("%s<%s>"):format(name, templates.C_TYPES[dtype])
  return rl.kernel { file = file, name = instance, arch = arch }
end

---@param problem ropelab.Problem
---@return integer
local function vector_length(problem)
  return problem.dtype == "f32" and 4 or 8
end

---@param name string
---@param supports fun(problem: ropelab.Problem): boolean, string
---@param geometry fun(view: table, config: table, problem: ropelab.Problem): table
local function register(name, supports, geometry)
  plain.register(name, supports, function(problem)
    local rope, view = problem.rope, plain.describe(problem)
    local kernel, launch =
      ladder.compile(name, problem.dtype), geometry(view, problem.config or {}, problem)
    ---@type any
    local shape = new_shape {
      heads = view.heads,
      head_dim = rope.head_dim,
      pairs = rope.rotary_dim / 2,
      interleaved = rope.pairing == "interleaved" and 1 or 0,
      seq = problem.seq,
      tokens_per_position = view.tokens_per_position,
    }
    return function(x, y, direction)
      shape.direction = direction
      kernel:launch(launch, x, y, view.cos, view.sin, shape)
    end
  end)
end

register("rope_1d", plain.supports, function(view, config)
  return { grid = view.tokens * view.heads, block = config.threads or 64 }
end)

register("rope_2d", plain.supports, function(view, config)
  return { grid = view.tokens, block = { config.threads or 32, config.heads or 8 } }
end)

register("rope_vector", function(problem)
  return plain.supports_vectors(problem, vector_length(problem))
end, function(view, config, problem)
  local lanes = math.min(32, problem.rope.head_dim / 2 / vector_length(problem))
  return { grid = view.tokens, block = { config.threads or lanes, config.heads or 16 } }
end)

return ladder
