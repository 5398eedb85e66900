-- Registers the kernels that triton_rope.py exported as triton_1d and triton_2d. A call's `config`
-- may pick another of its BLOCKS, as `heads` and `warps`.
local load_kernel = require "triton_kernel"
local plain = require "plain_rope"

---@param problem ropelab.Problem
---@return boolean, string
local function supports(problem)
  return plain.supports_vectors(problem, 16)
end

---@param folder string where the kernels were exported to
---@return string[] names
return function(folder)
  for name, default in pairs {
    triton_1d = { heads = 1, warps = 1 },
    triton_2d = { heads = 16, warps = 4 },
  } do
    plain.register(name, supports, function(problem)
      local rope, view, config = problem.rope, plain.describe(problem), problem.config or {}
      local heads, warps = config.heads or default.heads, config.warps or default.warps
      local launch = load_kernel(("%s/rope_%s_%d_%d"):format(folder, problem.dtype, heads, warps))
      local grid = view.tokens * math.ceil(view.heads / heads)
      return function(x, y, direction)
        launch(
          grid,
          x,
          y,
          view.cos,
          view.sin,
          view.heads,
          rope.head_dim,
          rope.rotary_dim / 2,
          problem.seq,
          view.tokens_per_position,
          direction
        )
      end
    end)
  end
  return { "triton_1d", "triton_2d" }
end
