-- The suite's sizes, strides and positions under one plan, for code that has its plan built in.
local attempt = require "ropelab.base.attempt"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local literal = require "ropelab.operator.literal"
local merge = require("ropelab.base.tables").merge
local plan = require "ropelab.ops.rope.plan"

-- Some cases have many tokens of very few channels, and would grow without need.
local CPU_ELEMENTS, GPU_ELEMENTS = 2 ^ 21, 2 ^ 26

---@param suite ropelab.Suite
---@param rope ropelab.Rope
---@return ropelab.Suite
local function one_plan(suite, rope)
  if plan.tables(rope) then
    errors.raise("%s: rope must compute its angles, since tables fit only some cases", suite.where)
  end
  local options = plan.state(suite.where, rope).options
  local wanted = host.digest(options)

  ---@param case ropelab.RopeCase
  ---@param device string
  ---@return ropelab.RopeCase?
  local function refit(case, device)
    local elements = case.batch * case.seq * (case.heads[1] + (case.heads[2] or 0)) * rope.head_dim
    local fits = (case.plan.layout == "thd") == (rope.layout == "thd")
      and elements <= (device == "cpu" and CPU_ELEMENTS or GPU_ELEMENTS)
    return fits and merge(case, { plan = literal.copy(options) }) or nil
  end

  return merge(suite, {
    fixed = function(device, impl)
      local kept, seen = {}, {}
      for _, original in ipairs(suite.fixed(device, impl)) do
        local case = refit(original, device)
        if case and not seen[host.digest(case)] then
          kept[#kept + 1], seen[host.digest(case)] = case, true
        end
      end
      return kept
    end,
    draw = function(seed, device, impl)
      return refit(assert(suite.draw(seed, device, impl)), device)
    end,
    stage = function(case, subject, is_own)
      if host.digest(case.plan) ~= wanted then -- so shrinking keeps to the plan too
        errors.raise "its plan is not the one given as rope"
      elseif not is_own then
        return suite.stage(case, subject, false)
      end
      -- A case's positions may be for another number of axes.
      local is_valid, scene = attempt(suite.stage, case, subject, false)
      return is_valid and scene or nil
    end,
  })
end

return one_plan
