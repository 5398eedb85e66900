-- A user's CUDA kernel, from its source to a timing.
local kernels = require "kernel.helpers"
local rl = require "ropelab"

local BLOCK = 128
local SOURCE = [[
__global__ void rope(const float *x, float *y, const float *cosines, const float *sines,
                     int count, int seq, int heads, int pairs, float sign) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const int pair = i % pairs, row = i / pairs, entry = row / heads % seq * pairs + pair;
    const int u = 2 * row * pairs + pair, v = u + pairs;
    const float c = cosines[entry], s = sign * sines[entry];
    y[u] = x[u] * c - x[v] * s;
    y[v] = x[v] * c + x[u] * s;
}
]]

-- `blocks` rounds a number of blocks to a whole one.
local function register(name, blocks)
  local kernel = rl.kernel { source = SOURCE, name = "rope", device = "cuda" }
  local function rotation(sign)
    return function(x, y, problem, tables)
      local count, half = x:numel() / 2, problem.rope.head_dim / 2
      local launch = { grid = blocks(count / BLOCK), block = BLOCK }
      kernel:launch(
        launch,
        x,
        y,
        tables[1],
        tables[2],
        count,
        problem.seq,
        problem.heads,
        half,
        sign
      )
    end
  end
  rl.register_rope(name, {
    arithmetic = "exact",
    supports = function(problem)
      local rope = problem.rope
      local is_usual = rope.layout == "bshd" and rope.pairing == "half"
      return problem.plain
        and problem.dtype == "f32"
        and is_usual
        and rope.rotary_dim == rope.head_dim
    end,
    prepare = function(problem)
      return { problem.rope:tables(problem.seq, { device = problem.device }) }
    end,
    forward = rotation(1),
    backward = rotation(-1),
  })
end

describe("a RoPE kernel's source", function()
  if not kernels.has_compiler then
    pending "compiles, but this build has no CUDA"
    return
  end

  it("compiles", function()
    assert.equal(32, kernels.compile(SOURCE, "rope"):info().store_bits)
  end)
end)

describe("a registered RoPE kernel #cuda", function()
  it("conforms", function()
    register("cuda_right", math.ceil)
    local verdict = rl.conform("cuda_right", { device = "cuda" })
    assert(verdict.ok, tostring(verdict))
    assert.is_true(verdict.passed >= 15 and verdict.backward)
  end)

  it("fails without its last block", function()
    register("cuda_short", math.floor)
    local verdict = rl.conform("cuda_short", { device = "cuda" })
    assert.same({ false, "unwritten" }, { verdict.ok, verdict.cause })
  end)

  it("is captured in a graph", function()
    register("cuda_timed", math.ceil)
    local rope, x = rl.rope { head_dim = 64 }, rl.randn({ 2, 16, 4, 64 }, { device = "cuda" })
    for _, mode in ipairs { "steady", "graph" } do
      local timing = rl.bench(function(input, y)
        rope:forward(input, { impl = "cuda_timed", out = y })
      end, { args = { x, x:clone() }, mode = mode })
      assert.equal(mode, timing.mode)
    end
  end)
end)
