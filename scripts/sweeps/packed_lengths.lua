-- The same tokens, packed into few or many sequences of equal, uniform or skewed lengths. A kernel
-- that sizes its grid by the longest sequence slows down with skew; one that finds each token's
-- sequence by search does not.
local rl = require "ropelab"

local on_gpu = rl.default_device() ~= "cpu"
if not on_gpu then
  io.stderr:write "No GPU in use: the tokens and heads are shrunk to suit a CPU.\n"
end

local rope_case = rl.rope_case { impls = { "fused" } }

local results = rl.sweep {
  name = "packed lengths",
  defaults = { tokens = on_gpu and 65536 or 4096, heads = on_gpu and 32 or 2, dtype = "bf16" },
  vary = { sequences = { 1, 16, 256, 2048 } },
  grid = { lengths = { "equal", "uniform", "skewed" } },
  case = function(p)
    return rope_case {
      positions = "packed",
      lengths = p.lengths,
      batch = p.sequences,
      seq = p.tokens / p.sequences, -- the mean length
      heads = p.heads,
      dtype = p.dtype,
    }
  end,
  budget_us = 100000,
}
results:print()
