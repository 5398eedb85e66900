-- The read-eval-print loop.
local host = require "ropelab.host"
local input = require "ropelab.repl.input"
local show = require "ropelab.repl.show"
local traceback = require "ropelab.cli.traceback"

local repl = {}

local CHUNK_NAME = "=repl"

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
    return loadstring(wrapped, CHUNK_NAME) or expression
  end
  local statements, problem = loadstring(text, CHUNK_NAME)
  if statements then
    return statements
  elseif is_unfinished(expression_problem) and not is_unfinished(problem) then
    return nil, expression_problem
  end
  return nil, problem
end

---Reads lines until they compile or cannot. Gives nothing at the end of input.
---@param read_line ropelab.LineReader
---@return function? chunk
---@return string? problem
local function read_entry(read_line)
  local text, chunk, problem
  repeat
    local line = read_line(text and ">> " or "> ")
    if line == nil then
      return nil, problem
    elseif line then
      text = text and text .. "\n" .. line or line
      chunk, problem = compile(text)
    else
      text, problem = nil, nil
    end
  until chunk or problem and not is_unfinished(problem)
  return chunk, problem
end

---@param ... any
local function print_values(...)
  local texts = {}
  for index = 1, select("#", ...) do
    texts[index] = show((select(index, ...)))
  end
  if #texts > 0 then
    print(table.concat(texts, "\t"))
  end
end

local function raise_interrupted()
  error("interrupted", 0)
end

---@param chunk function
---@param interactive boolean whether Ctrl-C returns to the prompt
---@return string? problem
local function evaluate(chunk, interactive)
  jit.off(chunk, true) -- a compiled loop would not notice Ctrl-C
  local ok, problem = xpcall(function()
    if interactive then
      host.on_interrupt(raise_interrupted)
    end
    print_values(chunk())
  end, traceback.describe)
  if interactive then
    host.on_interrupt(function() end)
  end
  return not ok and tostring(problem) or nil
end

function repl.run()
  _G.rl = require "ropelab"
  local interactive = host.is_terminal(0) and host.is_terminal(1)
  if interactive then
    print(("ropelab %s. The library is `rl`; Ctrl-D leaves."):format(host.version))
  end
  local read_line = interactive and input.from_terminal() or input.from_stream()
  while true do
    local chunk, problem = read_entry(read_line)
    if chunk then
      problem = evaluate(chunk, interactive)
    elseif not problem then
      return
    end
    if problem then
      io.stdout:flush()
      io.stderr:write(problem, "\n")
    end
  end
end

return repl
