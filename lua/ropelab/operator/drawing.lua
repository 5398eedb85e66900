-- The conformance cases of a user's operator: sizes and contents at which kernels break.
local Problem = require "ropelab.operator.problem"
local contents = require "ropelab.operator.contents"
local nearest = require "ropelab.operator.nearest"
local params = require "ropelab.base.params"
local random = require "ropelab.operator.random"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

---@class ropelab.OperatorCase
---@field params ropelab.Params
---@field contents string|table<string, string> a kind for all the inputs, or for each by name
---@field seed integer
---@field instead? fun(): ropelab.OperatorCase[] what to run if this one is too large

local drawing = {}

-- 1, odd, then either side of a warp, of tiles and of blocks. The last is past a grid's limit.
-- stylua: ignore
local EDGES = {
  1, 2, 3, 7, 8, 16, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 512, 513, 1000,
  1023, 1024, 1025, 2049, 4095, 4096, 4097, 8200, 65537,
}
-- Every kind of contents meets every choice at these.
local USUAL = { 1, 5, 32, 100, 128 }
local CORNERS = { 128, 256 }
local SMALL, TILES = { 1, 2, 3, 5 }, { 8, 16, 32, 64, 128 }
local MAX_COMBINATIONS, MAX_TRIES = 12, 30

---@class ropelab.CaseBudget
---@field elements number of all of a case's tensors
---@field flops number

---@type table<string, ropelab.CaseBudget>
local BUDGETS = {
  cpu = { elements = 2 ^ 19, flops = 2 ^ 25 },
  gpu = { elements = 2 ^ 26, flops = 2 ^ 38 },
}
-- Random cases are many, so most keep to this share of the budget.
local RANDOM_SHARE, LARGE_CHANCE = 1 / 32, 0.05

---@param device string
---@return ropelab.CaseBudget
function drawing.budget(device)
  return BUDGETS[device == "cpu" and "cpu" or "gpu"]
end

---@param problem ropelab.OperatorProblem
---@param share number of the budget
---@return boolean
function drawing.fits(problem, share)
  local budget = drawing.budget(problem.p.device)
  return problem:size() <= share * budget.elements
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

---Makes the fixed cases.
---@class ropelab.CaseMaker
---@field definition ropelab.Definition
---@field device string
---@field made integer
---@field seen table<string, true>
local Maker = {}
Maker.__index = Maker

---@param choices ropelab.Params
---@param all? integer every size; by default, their defaults
---@param own? ropelab.Params but for these, which the case is about
---@param kind? string the kinds take turns by default
---@param may_move? boolean to the nearest sizes that make a problem
---@return ropelab.OperatorCase? # nil if it is no problem, or has moved to where another case is
function Maker:case(choices, all, own, kind, may_move)
  local parameters, kinds = self.definition.parameters, contents.KINDS
  local wanted = tables.merge(parameters.defaults, choices)
  for _, name in ipairs(parameters.sizes) do
    wanted[name] = own and own[name] or all or wanted[name]
  end
  ---@param values ropelab.Params
  ---@return boolean
  local function is_problem(values)
    return Problem.try(self.definition, values, self.device) ~= nil
  end
  local values = is_problem(wanted) and wanted
    or may_move and nearest(parameters, is_problem, wanted, validate.sorted_keys(own or {}))
  if not values then
    return nil
  end
  local key = params.label(values) .. " " .. (kind or "")
  if values ~= wanted and self.seen[key] then
    return nil
  end
  -- The turns slip by one each round, so that they keep step with no loop over sizes or choices.
  kind = kind or kinds[(self.made + math.floor(self.made / #kinds)) % #kinds + 1]
  self.seen[key], self.made = true, self.made + 1
  return { params = values, contents = kind, seed = self.made }
end

---A case about some sizes, beside small ones; or beside the least, if that is too large.
---@param choices ropelab.Params
---@param small integer
---@param own ropelab.Params
---@param kind? string
---@return ropelab.OperatorCase?
function Maker:beside(choices, small, own, kind)
  local case = self:case(choices, small, own, kind, true)
  if case and small > 1 and #validate.sorted_keys(own) < #self.definition.parameters.sizes then
    case.instead = function()
      return { self:case(choices, 1, own, kind, true) }
    end
  end
  return case
end

---Every size ragged and past a tile, which gives a corner tile; or each pair, if that is too large.
---@param choices ropelab.Params
---@param tile integer
---@return ropelab.OperatorCase?
function Maker:corner(choices, tile)
  local sizes, ragged = self.definition.parameters.sizes, {}
  for i, name in ipairs(sizes) do
    ragged[name] = tile + 2 * i + 1 -- unequal, so that one cannot be taken for another
  end
  local case = self:case(choices, nil, ragged, "ordinary", true)
  if case and #sizes > 2 then
    case.instead = function()
      local cases = {}
      for i, a in ipairs(sizes) do
        for _, b in ipairs { unpack(sizes, i + 1) } do
          local pair = { [a] = ragged[a], [b] = ragged[b] }
          cases[#cases + 1] = self:beside(choices, 2, pair, "ordinary")
        end
      end
      return cases
    end
  end
  return case
end

---@param definition ropelab.Definition
---@param device string
---@return ropelab.OperatorCase[] # with those that are too large, so that they can be counted
function drawing.fixed(definition, device)
  local parameters, kinds, cases = definition.parameters, contents.KINDS, {}
  local chosen = combinations(parameters)
  local maker =
    setmetatable({ definition = definition, device = device, made = 0, seen = {} }, Maker)

  for _, size in ipairs(#parameters.sizes > 0 and USUAL or { 1 }) do
    for _, kind in ipairs(kinds) do
      for _, choices in ipairs(chosen) do
        cases[#cases + 1] = maker:case(choices, size, nil, kind)
      end
    end
  end
  for turn, edge in ipairs(EDGES) do
    for _, name in ipairs(parameters.sizes) do
      for i, choices in ipairs(chosen) do
        -- Beside small sizes, and beside whole tiles, since many kernels take no others.
        local own = { [name] = edge }
        cases[#cases + 1] = maker:beside(choices, SMALL[(turn + i) % #SMALL + 1], own)
        if (turn + i) % #chosen == 0 then
          cases[#cases + 1] = maker:case(choices, TILES[turn % #TILES + 1], own)
        end
      end
    end
  end
  for _, tile in ipairs(#parameters.sizes > 1 and CORNERS or {}) do
    for _, choices in ipairs(chosen) do
      cases[#cases + 1] = maker:corner(choices, tile)
    end
  end
  -- The sizes that the user has in mind: each alone, then each left out, then all together.
  for _, choices in ipairs(chosen) do
    for _, name in ipairs(parameters.sizes) do
      for _, kind in ipairs(kinds) do
        cases[#cases + 1] = maker:beside(choices, 3, { [name] = parameters.defaults[name] }, kind)
      end
      cases[#cases + 1] = maker:case(choices, nil, { [name] = 3 })
    end
    cases[#cases + 1] = maker:case(choices, nil, nil, "ordinary")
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
    local problem = Problem.try(definition, values, device)
    if problem and drawing.fits(problem, share) then
      local kinds = {}
      for _, slot in ipairs(problem.slots) do
        kinds[slot.name] = slot.is_input and random.pick(contents.KINDS) or nil
      end
      local one_kind = random.maybe(0.5, contents.KINDS)
      return { params = values, contents = one_kind or kinds, seed = seed }
    end
  end
end

return drawing
