-- Ways to divide a number of tokens among packed sequences.
local create = require "ropelab.tensor.create"

local lengths = {}

---@param sequences integer
---@param weight_of fun(sequence: integer): number
---@return number[]
local function weights_by(sequences, weight_of)
  local weights = {}
  for sequence = 1, sequences do
    weights[sequence] = weight_of(sequence)
  end
  return weights
end

---@type table<string, fun(sequences: integer): number[]> each sequence's relative length
lengths.DISTRIBUTIONS = {
  equal = function(sequences)
    return weights_by(sequences, function()
      return 1
    end)
  end,
  uniform = function(sequences)
    return create.rand({ sequences }, { dtype = "f64", device = "cpu", seed = 1 }):totable()
  end,
  -- The first has nine tenths of the tokens, as when one prompt joins many decoding steps.
  skewed = function(sequences)
    return weights_by(sequences, function(sequence)
      return sequence == 1 and math.max(1, 9 * (sequences - 1)) or 1
    end)
  end,
}

---@param distribution string
---@param sequences integer
---@param tokens integer in all
---@return integer[] cu_seqlens
---@return integer longest
function lengths.boundaries(distribution, sequences, tokens)
  local running = { 0 }
  for i, weight in ipairs(lengths.DISTRIBUTIONS[distribution](sequences)) do
    running[i + 1] = running[i] + weight
  end
  local boundaries, longest = { 0 }, 0
  for i = 2, #running do
    boundaries[i] = math.floor(tokens * running[i] / running[#running] + 0.5)
    longest = math.max(longest, boundaries[i] - boundaries[i - 1])
  end
  return boundaries, longest
end

return lengths
