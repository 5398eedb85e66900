-- Kernels that are right on short sequences. Each is `{ when, mistake }`: the problems in which it
-- errs, and how. A mistake gets the call's direction, x, y and problem.
local helpers = require "ops.rope.conform.helpers"

local function token_dim(problem)
  return (problem.rope.layout:find "[st]")
end

-- Changes a copy of one of the call's tensors.
local function misreads(name, change)
  return function(direction, x, y, problem)
    local copy = problem[name]:clone()
    change(copy, #copy.shape, copy.shape[#copy.shape])
    helpers.delegate(direction, x, y, problem, { [name] = copy })
  end
end

-- Every tile but the first reads the first one's entries.
local function first_tile(tile)
  return function(values, dim, length)
    local count = math.min(tile, length - tile)
    if count > 0 then
      values:narrow(dim, tile + 1, count):copy(values:narrow(dim, 1, count):clone())
    end
  end
end

-- The last token of the last head of the last sequence is copied, not rotated.
local function skips_last(direction, x, y, problem)
  local from, to = x, y
  for dim = 1, #x.shape - 1 do
    from, to = from:narrow(dim, x.shape[dim], 1), to:narrow(dim, x.shape[dim], 1)
  end
  local kept = from:clone()
  helpers.delegate(direction, x, y, problem)
  to:copy(kept)
end

-- The second block of tokens gets the first one's results.
local function repeats_block(direction, x, y, problem)
  helpers.delegate(direction, x, y, problem)
  y:narrow(token_dim(problem), 257, 1):copy(y:narrow(token_dim(problem), 1, 1):clone())
end

local function is_long(p)
  return p.seq > 256 and (p.batch > 1 or p.rope.layout == "thd")
end

local function has_table(name, share)
  return function(p)
    local found = p.tables and p.tables[name]
    return found and found.shape[#found.shape] == p.rope.rotary_dim * share
  end
end

local function count(tensor)
  return type(tensor) == "table" and tensor:numel() or 0
end

-- stylua: ignore
local FEATURES = {
  ["a scalar offset"] = function(p) return type(p.offset) == "number" and p.offset > 0 end,
  ["an offset for each sequence"] = function(p) return count(p.offset) > 1 end,
  ["i32 ids"] = function(p) return p.positions and p.positions.dtype == "i32" end,
  ["i64 ids"] = function(p) return p.positions and p.positions.dtype == "i64" end,
  ["packing"] = function(p) return p.cu_seqlens end,
  ["context parallelism"] = function(p) return p.cp and p.cp.size > 1 end,
  ["a table of angles"] = has_table("freqs", 1),
  ["a joint table"] = has_table("cos_sin", 1),
  ["tables by pair"] = has_table("cos", 1 / 2),
  ["tables by channel"] = has_table("cos", 1),
  ["M-RoPE"] = function(p) return p.rope.sections and p.positions end,
  ["partial rotation"] = function(p) return p.rope.rotary_dim < p.rope.head_dim end,
  ["a trailing slice"] = function(p) return p.rope.rotary_offset > 0 end,
  ["strides"] = function(p) return not p.contiguous end,
  ["channels apart"] = function(p) return not p.channels_adjacent end,
  ["a call in place"] = function(p) return p.inplace end,
  ["many heads"] = function(p) return p.heads > 8 end,
  ["an amplitude"] = function(p) return p.rope.amplitude ~= 1 end,
}

local mutants = {
  ["ids from the first tile of 64"] = {
    function(p)
      return p.positions
    end,
    misreads("positions", first_tile(64)),
  },
  ["ids from the first tile of 2,048"] = {
    function(p)
      return p.positions and p.seq > 2000
    end,
    misreads("positions", first_tile(2048)),
  },
  ["offsets of the first 256 sequences"] = {
    function(p)
      return count(p.offset) > 1
    end,
    misreads("offset", first_tile(256)),
  },
  ["a second block of a batch"] = {
    function(p)
      return p.plain and p.batch > 1 and p.seq > 256
    end,
    repeats_block,
  },
  ["more than 256 packed sequences"] = {
    function(p)
      return count(p.cu_seqlens) > 257
    end,
    skips_last,
  },
  ["packing past 4,096 tokens"] = {
    function(p)
      return p.cu_seqlens and p.seq > 4096
    end,
    skips_last,
  },
  ["a long batch with over 32 heads"] = {
    function(p)
      return is_long(p) and p.heads > 32
    end,
    skips_last,
  },
}
for name, has in pairs(FEATURES) do
  local function when(p)
    return is_long(p) and has(p)
  end
  mutants["the last token of a long batch with " .. name] = { when, skips_last }
end
for _, layout in ipairs { "bshd", "sbhd", "bhsd", "thd" } do
  for _, dtype in ipairs { "f32", "f16", "bf16" } do
    local function when(p)
      return is_long(p) and p.plain and p.rope.layout == layout and p.dtype == dtype
    end
    mutants[("a second block in plain %s %s"):format(dtype, layout)] = { when, repeats_block }
  end
end

local plan = require "ropelab.ops.rope.plan"
-- stylua: ignore
local AXES_FEATURES = {
  ["a grid"] = function(p) return p.grid and p.grid.prefix == 0 end,
  ["fractions"] = function(p) return p.positions and p.positions.dtype == "f32" end,
  ["four axes"] = function(p) return p.rope.axes == 4 end,
  ["frequencies that restart"] = function(p) return p.rope.section_freqs == "restart" end,
  ["halves of sections"] = function(p) return p.rope.pairing == "section_half" end,
  ["a matrix"] = function(p) return not p.tables and #p.rope:inv_freq().shape == 2 end,
  ["angles for each head"] = function(p) return plan.has_head_angles(p.rope) end,
  ["xPos"] = function(p) return p.rope.xpos end,
}
for name, has in pairs(AXES_FEATURES) do
  local function when(p)
    return is_long(p) and has(p)
  end
  mutants["the last token of a long batch with " .. name] = { when, skips_last, { axes = true } }
end

local function forgets(key)
  return function(direction, x, y, problem)
    local grid = require("ropelab.base.tables").merge(problem.grid)
    grid[key] = nil
    helpers.delegate(direction, x, y, problem, { grid = grid })
  end
end
for _, key in ipairs { "prefix", "start", "step", "axes" } do
  local function when(p)
    return p.grid and #p.grid.shape == p.rope.axes
  end
  mutants["a grid's " .. key] = { when, forgets(key), { axes = true } }
end

mutants["xPos's gain for K"] = {
  function(p)
    return p.rope.xpos and p.kv_heads > 0
  end,
  function(direction, x, y, problem)
    helpers.delegate(direction, x[1], y[1], problem)
    helpers.delegate(direction, x[2], y[2], problem)
  end,
  { axes = true, joint = true },
}

return { all = mutants, features = FEATURES, is_long = is_long, skips_last = skips_last }
