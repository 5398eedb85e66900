-- ropelab's public Lua API. What is not reachable from here is private.
local create = require "ropelab.tensor.create"
local device = require "ropelab.base.device"
local elementwise = require "ropelab.tensor.elementwise"
local ffi = require "ffi"
local files = require "ropelab.files"
local native = require "ropelab.base.native"
local sweep = require "ropelab.sweep"
local timing = require "ropelab.timing"

---@class ropelab
local rl = {
  version = ffi.string(native.C.rl_version()),
  ---Whether the script is running again after a crash, GPU fault or time-out in a sweep.
  restarted = require("ropelab.base.settings").restarted,

  default_device = device.default,
  devices = device.all,
  sync = device.sync,
  stream = device.stream,
  memory_in_use = require("ropelab.base.memory").in_use,

  is_tensor = require("ropelab.tensor").is_tensor,
  tensor = create.tensor,
  empty = create.empty,
  zeros = create.zeros,
  full = create.full,
  rand = create.rand,
  randn = create.randn,
  randint = create.randint,
  arange = create.arange,
  cat = require("ropelab.tensor.gather").cat,
  maximum = elementwise.maximum,
  minimum = elementwise.minimum,
  where = elementwise.where,
  compare = require "ropelab.check.compare",
  may_round = require("ropelab.check.bound").may_round,
  load = files.load,
  save = files.save,

  operator = require("ropelab.operator").new,
  kernel = require("ropelab.kernel").new,
  library = require("ropelab.kernel.library").new,
  tensor_map = require("ropelab.kernel.tensor_map").new,
  python = require("ropelab.python").import,

  bench = timing.bench,
  race = timing.race,
  spin = timing.spin,
  clock_us = timing.clock_us,

  sweep = sweep.run,
  points = sweep.points,
  tune = require "ropelab.tune",
  load_results = require "ropelab.tune.load_results",
}

for _, builtin in ipairs(require "ropelab.ops") do
  for name, value in pairs(builtin.api) do
    rl[name] = value
  end
end

return rl
