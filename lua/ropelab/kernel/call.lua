-- Writes a launch's options and arguments into a C call that is made once and used again.
local arguments = require "ropelab.kernel.arguments"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local validate = require "ropelab.base.validate"

local call = {}

local WHERE = "kernel:launch"
local OPTIONS =
  validate.set { "grid", "block", "shared_bytes", "strided", "cluster", "cooperative", "overlap" }
local MAX_INT = 2 ^ 31 - 1
local GRID = { name = "grid", least = 0, most = { MAX_INT, 65535, 65535 } }
local BLOCK = { name = "block", least = 1, most = { 1024, 1024, 64 } }
local MAX_CLUSTER = 16
local CLUSTER = { name = "cluster", least = 1, most = { MAX_CLUSTER, MAX_CLUSTER, MAX_CLUSTER } }
CLUSTER.names = { "cluster[1]", "cluster[2]", "cluster[3]" }
GRID.names = { "grid[1]", "grid[2]", "grid[3]" }
BLOCK.names = { "block[1]", "block[2]", "block[3]" }

---@param sizes any a C array of three
---@param axes table `GRID`, `BLOCK` or `CLUSTER`
---@param value any
local function store_sizes(sizes, axes, value)
  local x, y, z = value, 1, 1
  if type(value) ~= "number" then
    if not validate.is_list(value) or #value < 1 or #value > 3 then
      validate.fail(WHERE, axes.name, "an integer or a list of one to three", value)
    end
    x, y, z = value[1], #value < 2 and 1 or value[2], #value < 3 and 1 or value[3]
  end
  sizes[0] = validate.integer(WHERE, axes.names[1], x, axes.least, axes.most[1])
  sizes[1] = validate.integer(WHERE, axes.names[2], y, axes.least, axes.most[2])
  sizes[2] = validate.integer(WHERE, axes.names[3], z, axes.least, axes.most[3])
end

---@param cluster any a C array of three
---@param grid any likewise
---@param value any
local function store_cluster(cluster, grid, value)
  store_sizes(cluster, CLUSTER, value)
  local blocks = cluster[0] * cluster[1] * cluster[2]
  if blocks > MAX_CLUSTER then
    errors.raise("%s: a cluster has at most %d blocks, got %d", WHERE, MAX_CLUSTER, blocks)
  end
  for i = 0, 2 do
    if grid[i] % cluster[i] ~= 0 then
      local template = "%s: grid[%d], %d, must be a multiple of cluster[%d], %d"
      errors.raise(template, WHERE, i + 1, grid[i], i + 1, cluster[i])
    end
  end
end

---@class ropelab.Call
---@field struct any the rl_kernel_call
---@field options any the rl_launch_options
---@field fill fun(options: any, ...: any) checks a launch, and writes it into the struct

---@param name string the kernel's
---@param parameters ropelab.Parameter[]
---@param gpu? integer
---@return ropelab.Call
function call.new(name, parameters, gpu)
  local bound = arguments.bind(WHERE, name, parameters, { gpu = gpu })
  ---@type any, any
  local struct, extra = bound.struct, ffi.new "rl_launch_options"
  local grid, block, cluster = struct.grid, struct.block, extra.cluster

  ---@param options any
  ---@param ... any
  local function fill(options, ...)
    options = validate.options(WHERE, options, OPTIONS)
    store_sizes(grid, GRID, options.grid)
    store_sizes(block, BLOCK, options.block)
    local shared = options.shared_bytes
    struct.shared_bytes = shared == nil and 0
      or validate.integer(WHERE, "shared_bytes", shared, 0, MAX_INT)
    struct.strided = validate.flag(WHERE, "strided", options.strided)
    if options.cluster == nil then
      cluster[0], cluster[1], cluster[2] = 0, 0, 0
    else
      store_cluster(cluster, grid, options.cluster)
    end
    extra.cooperative = validate.flag(WHERE, "cooperative", options.cooperative)
    extra.overlap = validate.flag(WHERE, "overlap", options.overlap)
    bound.store(...)
  end

  return { struct = struct, options = extra, fill = fill }
end

return call
