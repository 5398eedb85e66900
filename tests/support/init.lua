-- Helpers for specs: `require "support"` works in any spec that `ropelab test` runs.
local ffi = require "ffi"
local lfs = require "lfs"
local paths = require "ropelab.base.paths"

local support = { binary = paths.executable, scripts = paths.scripts, tests = paths.tests }

-- The folder that ropelab is installed or built in.
support.prefix = support.binary:gsub("/ropelab$", ""):gsub("/bin$", "")

local TIME_LIMIT_S = 300

-- Starts the shell line of a child. compute-sanitizer attends to the specs' own process alone, yet
-- a child's first NVTX range would load its library too.
support.LEAVE_SANITIZER = "unset NVTX_INJECTION64_PATH NV_SANITIZER_INJECTION_PORT_BASE; "

-- With a driver that is too old, every child would warn of it among the messages that specs read.
local function hide_unusable_gpus()
  local cuda = require("ropelab.base.device").cuda()
  return cuda.gpus == 0 and cuda.driver_version > 0 and "export CUDA_VISIBLE_DEVICES=; " or ""
end

ffi.cdef "void __asan_init(void);"

-- Whether this build runs under AddressSanitizer.
support.sanitized = pcall(function()
  return ffi.C.__asan_init
end)

function support.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

-- An integer of at least `least` from the environment.
function support.setting(name, default, least)
  local text = os.getenv(name) or tostring(default)
  local value = tonumber(text:match "^%d+$")
  local problem = ("%s must be an integer from %d, got %s"):format(name, least, text)
  assert(value and value >= least, problem)
  return value
end

function support.count(text, pattern)
  return select(2, text:gsub(pattern, ""))
end

function support.read(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read "*a"
  file:close()
  return text
end

function support.write(path, text)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text))
  assert(file:close())
  return path
end

-- Calls `body` with the path of a new folder that holds `files` (name = text), then removes it.
function support.with_folder(files, body)
  local folder = os.tmpname()
  assert(os.remove(folder))
  assert(lfs.mkdir(folder))
  for name, text in pairs(files) do
    support.write(folder .. "/" .. name, text)
  end
  local ok, result = pcall(body, folder)
  os.execute("rm -rf " .. support.quote(folder))
  if not ok then
    error(result, 0)
  end
  return result
end

-- Runs a program, given as a list of words, and returns { status, stdout, stderr }.
-- Options: `stdin` (text), `env` (name = value, or false to unset) and `cwd`.
function support.execute(words, options)
  options = options or {}
  local command = { "timeout", "--foreground", "-s", "KILL", TIME_LIMIT_S }
  for name, value in pairs(options.env or {}) do
    local setting = value and ("export %s=%s;"):format(name, support.quote(value))
    table.insert(command, 1, setting or ("unset %s;"):format(name))
  end
  for _, word in ipairs(words) do
    command[#command + 1] = support.quote(word)
  end
  return support.with_folder({ stdin = options.stdin or "" }, function(folder)
    local shell = support.LEAVE_SANITIZER
      .. hide_unusable_gpus()
      .. "cd %s && (cd %s && { %s; }) <stdin >stdout 2>stderr; echo $? >status"
    local cwd = support.quote(options.cwd or lfs.currentdir())
    os.execute(shell:format(support.quote(folder), cwd, table.concat(command, " ")))
    return {
      status = tonumber(support.read(folder .. "/status")),
      stdout = support.read(folder .. "/stdout"),
      stderr = support.read(folder .. "/stderr"),
    }
  end)
end

-- Runs the real ropelab with a list of arguments, as `support.execute` does. One more option,
-- `files` (name = text), runs it in a new folder that holds them.
function support.ropelab(args, options)
  options = options or {}
  return support.with_folder(options.files or {}, function(folder)
    local cwd = options.files and folder or options.cwd
    local words = { support.binary, unpack(args) }
    return support.execute(words, { stdin = options.stdin, env = options.env, cwd = cwd })
  end)
end

-- An environment in which the child sees no GPU and needs none, with any further variables.
function support.without_gpu(env)
  local result = { CUDA_VISIBLE_DEVICES = "", ROPELAB_REQUIRE_CUDA = false, ROPELAB_DEVICE = false }
  for name, value in pairs(env or {}) do
    result[name] = value
  end
  return result
end

return support
