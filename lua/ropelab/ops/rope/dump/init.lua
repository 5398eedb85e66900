-- From tensors as a model's code held them to a plan, a call, and X and Y in the plan's layout.
local angles = require "ropelab.ops.rope.dump.angles"
local attempt = require "ropelab.base.attempt"
local call = require "ropelab.ops.rope.call"
local handle = require "ropelab.tensor.handle"
local merge = require("ropelab.base.tables").merge
local reference = require "ropelab.ops.rope.reference"
local shapes = require "ropelab.ops.rope.dump.shapes"
local validate = require "ropelab.base.validate"

local dump = {}

local BY_LENGTH = validate.set { "longrope", "su", "dynamic" }

---@class ropelab.Dump: ropelab.Wanted
---@field x ropelab.Tensor
---@field y ropelab.Tensor
---@field options table of the check
---@field tables table<string, ropelab.Tensor>
---@field rope ropelab.Rope the plan, but for its layout and tables
---@field with fun(changes: table): ropelab.Rope that plan under more options
---@field by_length? boolean a scaling that depends on the length takes it from the positions

---@class ropelab.Settled: ropelab.DumpArrangement
---@field rope ropelab.Rope
---@field options table

---@param where string
---@param given ropelab.Dump
---@param at ropelab.DumpArrangement
---@return ropelab.Settled
local function build(where, given, at)
  local options, placed = merge(given.options), false
  for key in pairs(call.PLACES) do
    placed = placed or options[key] ~= nil
  end
  ---@type table<string, any>
  local changes = angles.fit(given.tables, at, placed, given.rope.rotary_dim)
  changes.layout = at.layout
  local rope = given.with(changes)
  local notes = { unpack(at.notes) }
  if options.positions and changes.cos and #changes.cos.shape > 2 then
    options.positions, notes[#notes + 1] =
      nil, "The tables have a row for each token, so they need no positions."
  elseif shapes.has_seq_first(options.positions, at) then
    notes[#notes + 1] = "The positions are read as [seq, batch]."
  end
  options.positions = shapes.positions(options.positions, rope.axes, at)
  local scaling = given.by_length and rope.scaling or {}
  if BY_LENGTH[scaling.rope_type or scaling.type] and at.x:numel() > 0 then
    changes.seq_len =
      math.max(1, math.floor(reference.positions(where, rope, at.x, options):max()) + 1)
    rope = given.with(changes)
  end
  return merge(at, { rope = rope, options = options, notes = notes })
end

---@param where string
---@param given ropelab.Dump
---@param at ropelab.DumpArrangement
---@return ropelab.Settled|{ mismatches: integer } # those that no rounding explains
local function try(where, given, at)
  local settled = build(where, given, at)
  local loose = merge(settled.options, { arithmetic = "dtype" })
  loose.atol, loose.rtol = nil, nil
  local verdict = reference.judge(where, settled.rope, at.x, at.y, loose)
  return merge(settled, { mismatches = verdict.mismatches })
end

---Chooses among the readings of X and Y. Tensors of one shape get the usual reading, so that a
---kernel with the wrong layout fails; another only if the options do not fit that one, and Y is
---right under it. Tensors of different shapes get the reading that suits Y best.
---@param where string
---@param given ropelab.Dump
---@return ropelab.Settled
function dump.settle(where, given)
  local readings = shapes.arrange(where, given.x, given.y, given)
  if #readings == 1 then
    return build(where, given, readings[1])
  end
  local alike = handle.show_list(given.x.shape) == handle.show_list(given.y.shape)
  local best, refusal
  for i, at in ipairs(readings) do
    local ok, result = attempt(try, where, given, at)
    if not ok and not refusal then
      refusal = result
    elseif ok and (not best or result.mismatches < best.mismatches) then
      best = result
    end
    if best and (best.mismatches == 0 or alike and (i == 1 or given.layout)) then
      if i > 1 and not readings[1].notes[1] then
        table.insert(best.notes, 1, ("X and Y are read as %s."):format(best.layout))
      end
      return best
    end
  end
  if best and not alike then
    return best
  end
  error(refusal .. (best and ("; the shapes would fit layout %s"):format(best.layout) or ""), 0)
end

return dump
