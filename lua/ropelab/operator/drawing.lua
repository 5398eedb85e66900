-- The conformance cases of a user's operator: sizes and contents at which kernels break.
local Problem = require "ropelab.operator.problem"
local contents = require "ropelab.operator.contents"
local random = require "ropelab.operator.random"
local tables = require "ropelab.base.tables"

---@class ropelab.OperatorCase
---@field params ropelab.Params
---@field contents string|table<string, string> a kind for all the inputs, or for each by name
---@field seed integer

local drawing = {}

-- 1, odd, then either side of a warp, of tiles and of blocks. The last is past a grid's limit.
-- stylua: ignore
local EDGES = {
  1, 2, 3, 7, 8, 16, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 512, 513, 1000,
  1023, 1024, 1025, 2049, 4095, 4096, 4097, 8200, 65537,
}
-- Every kind of contents meets every choice at these.
local USUAL = { 1, 2, 5, 32, 100, 128 }
local SMALL, TILES = { 1, 2, 3, 5 }, { 8, 16, 32, 64, 128 }
local MAX_COMBINATIONS, MAX_TRIES = 12, 30

---@class ropelab.Budget
---@field elements number of all of a case's tensors
---@field flops number

---@type table<string, ropelab.Budget>
local BUDGETS = {
  cpu = { elements = 2 ^ 19, flops = 2 ^ 25 },
  gpu = { elements = 2 ^ 26, flops = 2 ^ 38 },
}
-- Random cases are many, so most keep to this share of the budget.
local RANDOM_SHARE, LARGE_CHANCE = 1 / 32, 0.05

---@param device string
---@return ropelab.Budget
function drawing.budget(device)
  return BUDGETS[device == "cpu" and "cpu" or "gpu"]
end

---@param definition ropelab.Definition
---@param values ropelab.Params
---@param device string
---@param share number of the budget
---@return boolean # whether the parameters make a problem, and it is small enough
local function fits(definition, values, device, share)
  local problem, budget = Problem.try(definition, values, device), drawing.budget(device)
  return problem ~= nil
    and problem:size() <= share * budget.elements
    and (problem:count "flops" or 0) <= share * budget.flops
end

---Every combination of the choices; or, where they are many, each choice beside the defaults.
---@param parameters ropelab.Parameters
---@return ropelab.Params[]
local function combinations(parameters)
  local crossed, apart = { {} }, { {} }
  for _, name in ipairs(parameters.choosable) do
    local longer = {}
    for i, choice in ipairs(parameters.choices[name]) do
      apart[#apart + 1] = i > 1 and { [name] = choice } or nil
      for _, earlier in ipairs(#crossed <= MAX_COMBINATIONS and crossed or {}) do
        longer[#longer + 1] = tables.merge(earlier, { [name] = choice })
      end
    end
    crossed = longer
  end
  return #crossed > 0 and #crossed <= MAX_COMBINATIONS and crossed or apart
end

---@param definition ropelab.Definition
---@param device string
---@return ropelab.OperatorCase[]
function drawing.fixed(definition, device)
  local parameters, kinds, cases = definition.parameters, contents.KINDS, {}
  local chosen = combinations(parameters)

  ---@param choices ropelab.Params
  ---@param all? integer every size; by default, their defaults
  ---@param others? ropelab.Params but for these
  ---@param kind? string the kinds take turns by default
  ---@return boolean # whether it is a case
  local function add(choices, all, others, kind)
    local values = tables.merge(parameters.defaults, choices)
    for _, name in ipairs(parameters.sizes) do
      values[name] = others and others[name] or all or values[name]
    end
    local is_case = fits(definition, values, device, 1)
    kind = kind or kinds[#cases % #kinds + 1]
    cases[#cases + 1] = is_case and { params = values, contents = kind, seed = #cases + 1 } or nil
    return is_case
  end

  for _, size in ipairs(#parameters.sizes > 0 and USUAL or { 1 }) do
    for _, kind in ipairs(kinds) do
      for _, choices in ipairs(chosen) do
        add(choices, size, nil, kind)
      end
    end
  end
  for turn, edge in ipairs(EDGES) do
    for _, name in ipairs(parameters.sizes) do
      for i, choices in ipairs(chosen) do
        -- Beside small sizes, and beside whole tiles, since many kernels take no others.
        add(choices, SMALL[(turn + i) % #SMALL + 1], { [name] = edge })
        if (turn + i) % #chosen == 0 then
          add(choices, TILES[turn % #TILES + 1], { [name] = edge })
        end
      end
    end
  end
  -- The sizes that the user has in mind: each alone, then each left out, then all together.
  for _, choices in ipairs(chosen) do
    for _, name in ipairs(parameters.sizes) do
      for _, kind in ipairs(kinds) do
        local alone = { [name] = parameters.defaults[name] }
        local _ = add(choices, 3, alone, kind) or add(choices, TILES[1], alone, kind)
      end
      add(choices, nil, { [name] = 3 })
    end
    add(choices, nil, nil, "ordinary")
  end
  return cases
end

---@param default integer
---@param unit integer
---@return integer
local function draw_size(default, unit)
  local size = random.pick {
    random.pick(SMALL),
    random.integer(1, 20),
    random.integer(1, 300),
    random.pick(EDGES),
    random.pick { default, random.integer(1, 5000) },
  }
  return math.ceil(size / unit) * unit
end

---@param definition ropelab.Definition
---@param seed integer
---@param device string
---@return ropelab.OperatorCase? # nil if the seed finds no problem that is small enough
function drawing.draw(definition, seed, device)
  local parameters = definition.parameters
  random.start(seed)
  local share = random.chance(LARGE_CHANCE) and 1 or RANDOM_SHARE
  for _ = 1, MAX_TRIES do
    local values, unit = tables.merge(parameters.defaults), random.maybe(0.4, TILES) or 1
    for _, name in ipairs(parameters.choosable) do
      values[name] = random.pick(parameters.choices[name])
    end
    for _, name in ipairs(parameters.sizes) do
      values[name] = draw_size(values[name], random.chance(0.8) and unit or 1)
    end
    if fits(definition, values, device, share) then
      local kinds = {}
      for _, slot in ipairs(Problem.new(definition, values, device).slots) do
        kinds[slot.name] = slot.is_input and random.pick(contents.KINDS) or nil
      end
      local one_kind = random.maybe(0.5, contents.KINDS)
      return { params = values, contents = one_kind or kinds, seed = seed }
    end
  end
end

return drawing
