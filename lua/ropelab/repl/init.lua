-- The read-eval-print loop.
local builtins = require "ropelab.repl.builtins"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local input = require "ropelab.repl.input"
local native = require "ropelab.base.native"
local scope = require "ropelab.repl.scope"
local show = require "ropelab.repl.show"
local traceback = require "ropelab.base.traceback"

local repl = {}

local CHUNK_NAME = "=repl"

local FAULT_ADVICE = [[
A kernel faulted, and CUDA cannot recover within a process: GPU tensors are lost,
and every further GPU call will fail. CPU values are intact, and rl.save can keep
them. Type restart() for a new process with the same history.]]

---@param problem? string a syntax error
---@return boolean # whether more lines could mend it
local function is_unfinished(problem)
  return problem ~= nil and problem:find "'<eof>'$" ~= nil
end

---Compiles an entry as an expression if it is one, else as statements.
---@param text string
---@return function? chunk
---@return string? problem
local function compile(text)
  local expression, expression_problem = loadstring("return " .. text, CHUNK_NAME)
  if expression then
    -- A returned call is a tail call, whose errors would lose the user's line.
    local wrapped = "return (function(...) return ... end)(" .. text .. "\n)"
    return scope.load_entry(loadstring(wrapped) and wrapped or "return " .. text, CHUNK_NAME)
  end
  local statements, problem = loadstring(text, CHUNK_NAME)
  if statements then
    return scope.load_entry(text, CHUNK_NAME)
  elseif is_unfinished(expression_problem) and not is_unfinished(problem) then
    return nil, expression_problem
  end
  return nil, problem
end

---Reads lines until they compile or cannot. Gives nothing at the end of input.
---@param source ropelab.EntrySource
---@return function? chunk
---@return string? problem
local function read_entry(source)
  local text, chunk, problem
  while true do
    local line = source.read(text)
    if line then
      text = text and text .. "\n" .. line or line
      chunk, problem = compile(text)
    end
    if not (line and is_unfinished(problem)) then
      if text and text:find "%S" then
        source.remember(text) -- even one that is dropped, so that it can be mended
      end
      if line ~= false then
        return chunk, problem
      end
      text, problem = nil, nil
    end
  end
end

local last_value

---Makes a value `_`, unless the user has a global of that name.
---@param value any
local function keep_last(value)
  local held = rawget(_G, "_")
  local is_ours = rawequal(held, last_value) or type(held) == "number" and held ~= held
  if type(value) ~= "nil" and (is_ours or type(held) == "nil") then
    scope.forget "_" -- as in `local _, problem = pcall(f)`, which would hide it for good
    last_value = value
    rawset(_G, "_", value)
  end
end

---@param ... any
local function print_values(...)
  keep_last((...))
  local texts = {}
  for index = 1, select("#", ...) do
    texts[index] = show((select(index, ...)))
  end
  if #texts > 0 then
    print(table.concat(texts, "\t"))
  end
end

---@return boolean
local function is_on_terminal()
  return host.is_terminal(0) and host.is_terminal(1)
end

---From now until the next prompt, Ctrl-C at a terminal raises an error instead of exiting.
function repl.catch_interrupts()
  if is_on_terminal() then
    host.on_interrupt(function()
      error("interrupted", 0)
    end)
  end
end

function repl.ignore_interrupts()
  if is_on_terminal() then
    host.on_interrupt(function() end)
  end
end

---@param ok boolean
---@param ... any
---@return boolean, any ...
local function settle(ok, ...)
  repl.ignore_interrupts()
  if not ok then
    return false, traceback.message_of(...) -- for an error that the handler never saw
  end
  return ok, ...
end

---Does what `pcall` does, and lets Ctrl-C stop the call.
---@param body function
---@param ... any
---@return boolean, any ...
local function attempt(body, ...)
  return settle(xpcall(function(...)
    repl.catch_interrupts()
    return body(...)
  end, traceback.describe, ...))
end

---@param ok boolean
---@param ... any the entry's values, or its error
---@return boolean ok
---@return any problem
local function present(ok, ...)
  if not ok then
    return false, ...
  end
  return attempt(print_values, ...)
end

---@param problem any
local function complain(problem)
  io.stdout:flush()
  errors.tell("%s", tostring(problem))
end

local fault_explained = false

---Waits for the GPU, so that an error in a kernel shows at the entry that launched it.
local function check_gpu()
  if not native.faulted then
    local ok, problem = attempt(device.sync)
    if not ok then
      complain(problem)
    end
  end
  if native.faulted and not fault_explained then
    fault_explained = true
    complain(FAULT_ADVICE)
  end
end

---@param restart_args string[] the command line for `restart`
---@return integer? # the status given to `exit`
function repl.run(restart_args)
  repl.ignore_interrupts()
  ---@type ropelab.ReplState
  local state = { restart_args = restart_args }
  rawset(_G, "rl", rawget(_G, "rl") or require "ropelab")
  builtins.install(state)
  if is_on_terminal() then
    print(("ropelab %s. The library is `rl`; help() explains, Ctrl-D leaves."):format(host.version))
  end
  local source = is_on_terminal() and input.from_terminal() or input.from_stream()
  while true do
    check_gpu()
    local chunk, problem = read_entry(source)
    local ok = false
    if chunk then
      jit.off(chunk, true) -- a compiled loop would not notice Ctrl-C
      ok, problem = present(attempt(chunk))
    end
    if state.leaving or not (chunk or problem) then
      return state.status
    elseif not ok then
      complain(problem)
    end
  end
end

return repl
