-- Fills the kernel cache from several processes at once.
local cache = require "ropelab.kernel.cache"
local compile = require "ropelab.kernel.compile"
local errors = require "ropelab.base.errors"
local finally = require "ropelab.base.finally"
local host = require "ropelab.host"
local isolation = require "ropelab.sweep.isolation"
local link = require "ropelab.kernel.link"
local messages = require "ropelab.kernel.messages"
local record = require "ropelab.base.record"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local tools = require "ropelab.kernel.tools"

-- The first word of such a process's command line. The second is the descriptor of its job.
local compilers = { FLAG = "--compile-for-tuner" }

local POLL_S = 0.005

---@param job any
local function build(job)
  if job.libraries then
    link.library(job)
    return
  end
  local warnings = messages.warnings(compile.source(job).log)
  if warnings ~= "" then
    errors.warn("%s: %s", job.where, warnings)
  end
end

---The whole life of one such process. It keeps quiet about errors, which the trial will meet again.
---@param descriptor string
---@return integer # the exit status
function compilers.serve(descriptor)
  tools.warns = false
  local ok = pcall(function()
    local text = host.log_read(tonumber(descriptor) --[[@as integer]])
    build(record.decode(assert(text), compilers.FLAG))
  end)
  return ok and status.OK or status.FAILED
end

---@param job ropelab.CompileJob
---@return integer id
local function start(job)
  local descriptor = assert(host.log_open())
  return finally(function()
    assert(host.log_append(descriptor, record.encode(job)))
    return host.spawn({ compilers.FLAG, tostring(descriptor) }, host.executable, descriptor)
  end, function()
    host.log_close(descriptor)
  end)
end

---Compiles them all at once, and waits, so that no timing shares the machine with a compiler.
---@param misses ropelab.Miss[]
---@return boolean # false if the cache did not keep what was compiled
function compilers.run(misses)
  local running, is_kept = {}, true
  local deadline = host.seconds() + (settings.timeout_s or math.huge)
  finally(function()
    for _, miss in ipairs(misses) do
      running[start(miss.job)] = miss
    end
    while next(running) and host.seconds() < deadline do
      isolation.rewind()
      host.sleep(POLL_S)
      for id, miss in pairs(running) do
        local ending = host.reap(id)
        running[id] = not ending and miss or nil
        is_kept = is_kept and (ending ~= status.OK or cache.get(miss.key) ~= nil)
      end
    end
  end, function()
    for id in pairs(running) do
      host.signal(id, "kill")
      while not host.reap(id) do
        host.sleep(POLL_S)
      end
    end
  end)
  return is_kept
end

return compilers
