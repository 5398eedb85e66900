-- RoPE, as a built-in operator.
local impls = require "ropelab.ops.rope.impls"

-- Each of these adds its methods to the class of plans.
require "ropelab.ops.rope.apply"
require "ropelab.ops.rope.explain"
require "ropelab.ops.rope.reference"
require "ropelab.ops.rope.tabulate"

---@class ropelab
local api = {
  rope = require("ropelab.ops.rope.plan").new,
  rope_from_config = require("ropelab.ops.rope.model").rope_from_config,
  rope_impls = impls.names,
  register_rope = impls.register,
  conform = require("ropelab.ops.rope.conform").run,
  rope_case = require "ropelab.ops.rope.sweep.case",
}

---@type ropelab.Builtin
return {
  title = "RoPE",
  api = api,
  impls = impls.names,
  commands = { (require "ropelab.ops.rope.explain.command") },
  assertions = { rope_matches = require "ropelab.ops.rope.assertion" },
  benchmark = {
    groups = require "ropelab.ops.rope.benchmark.groups",
    model = require("ropelab.ops.rope.benchmark.model").model,
  },
}
