-- The environment that results were measured in.
local create = require "ropelab.tensor.create"
local device = require "ropelab.base.device"
local file = require "ropelab.results.file"
local gpu_state = require "ropelab.timing.gpu_state"
local host = require "ropelab.host"
local native = require "ropelab.base.native"
local settings = require "ropelab.base.settings"
local tables = require "ropelab.base.tables"

---@param device_id? integer default: the default device
---@return ropelab.Header
local function describe(device_id)
  local id, shard = device_id or device.id(), settings.shard
  local header = tables.merge(settings.origin, {
    format = file.FORMAT,
    version = file.VERSION,
    device = device.name(id),
    device_name = device.describe(device.name(id)).name,
    ropelab = host.version,
    luajit = jit.version,
    seed = create.FIRST_AUTOMATIC_SEED,
    shard = shard and ("%d/%d"):format(shard.index, shard.count),
    date = os.date "!%Y-%m-%dT%H:%M:%SZ",
  })
  if id ~= native.C.RL_CPU then
    local version = device.cuda().runtime_version
    header.cuda = ("%d.%d"):format(math.floor(version / 1000), math.floor(version % 1000 / 10))
    header.driver = (gpu_state.read(id) or {}).driver
  end
  return header
end

return describe
