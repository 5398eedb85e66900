-- The attention prologue, as a built-in operator.
local apply = require "ropelab.ops.prologue.apply"

-- Each of these adds its methods to the class of prologues.
require "ropelab.ops.prologue.check"
require "ropelab.ops.prologue.conform"

---@class ropelab
local api = {
  prologue = require("ropelab.ops.prologue.plan").new,
  prologue_from_config = require("ropelab.ops.prologue.model").prologue_from_config,
  prologue_case = require "ropelab.ops.prologue.case",
}

---@type ropelab.Builtin
return {
  title = "prologue",
  api = api,
  impls = function()
    return apply.registry:names()
  end,
  commands = {},
  assertions = {},
  benchmark = require "ropelab.ops.prologue.benchmark",
}
