-- The code that a run reads besides its script: kernels, headers and Lua modules. A results file
-- records it, so that `--resume` can tell when it has been edited, and `--watch` waits for that.
local disk = require "ropelab.base.disk"
local host = require "ropelab.host"
local paths = require "ropelab.base.paths"
local settings = require "ropelab.base.settings"

local inputs = {}

---@class ropelab.Input
---@field file? string relative to the script's folder if it lies inside, so that both can move
---@field kernel? string the name of one that was given as a string
---@field hash string

---@class ropelab.Access
---@field path string absolute, with its links
---@field written? boolean by the script; else it was read, or looked for
---@field stamp? string nil if it was absent
---@field changed_at? number on the clock of `host.seconds`

local SUFFIXES = { "cu", "cuh", "c", "cc", "cpp", "h", "hpp", "inc", "inl", "ptx", "cubin", "lua" }

local watching = false
---@type ropelab.Input[], table<string, true>
local fresh, seen = {}, {}

---@type fun(access: ropelab.Access)?
local listener
---@type table<string, string>, table<string, true> the stamps and writes told, by path
local told, written = {}, {}

---Set while a point runs. A string made there is not made again once the point is finished.
inputs.within_point = false

---@param input ropelab.Input
local function note(input)
  local key = host.digest(input)
  if not seen[key] then
    seen[key], fresh[#fresh + 1] = true, input
  end
end

---@return string # the script's folder, or without a script the working one, with its last slash
local function home()
  local script = settings.origin.script and host.real_path(settings.origin.script)
  return script and script:match "^.*/" or (host.real_path "." or "") .. "/"
end

---@param recorded string an input's `file`
---@return string # where it is now
function inputs.locate(recorded)
  return recorded:find "^/" and recorded or home() .. recorded
end

---@param path string
---@return string? # nil if it cannot be read
function inputs.hash_of(path)
  local ok, text = pcall(disk.read, "", path, function(file)
    return file:read("the file", 0, file.size)
  end)
  return ok and host.fingerprint(text) or nil
end

---@param path string
---@return boolean # whether its name is that of source code, or of a template such as k.cu.in
function inputs.is_code(path)
  local name = path:match "[^/]*$" .. "."
  for _, suffix in ipairs(SUFFIXES) do
    if name:find("." .. suffix .. ".", 1, true) then
      return true
    end
  end
  return false
end

---@param path string
---@return string
function inputs.absolute(path)
  return path:find "^/" and path or (host.real_path "." or "") .. "/" .. path
end

---Tells `--watch` of a file that is about to be read, whether or not it is there.
---@param path string
function inputs.sought(path)
  if listener and path:find(paths.lua_modules .. "/", 1, true) ~= 1 then
    local place, stamp, age_s = inputs.absolute(path), host.stamp(path)
    if told[place] ~= (stamp or "") then
      told[place] = stamp or ""
      listener { path = place, stamp = stamp, changed_at = stamp and host.seconds() - age_s }
    end
  end
end

---@param path string
---@param text? string what was read from it
function inputs.file(path, text)
  inputs.sought(path)
  local real = watching and host.real_path(path)
  if not real or real:find(paths.lua_modules .. "/", 1, true) == 1 or real:find "^/dev/" then
    return
  end
  local here = home()
  local hash = text and host.fingerprint(text) or inputs.hash_of(real)
  if hash then
    note { file = real:sub(1, #here) == here and real:sub(#here + 1) or real, hash = hash }
  end
end

---@param name string
---@param text string
function inputs.kernel(name, text)
  if watching and not inputs.within_point then
    note { kernel = name, hash = host.fingerprint(text) }
  end
end

---@param input ropelab.Input
---@return boolean # whether this process has read the same
function inputs.has(input)
  return seen[host.digest(input)] == true
end

---@return ropelab.Input[] # those noted since the last call
function inputs.take()
  local taken = fresh
  fresh = {}
  return taken
end

---@param holder table
---@param name string a function of it whose first argument is a path
---@param before fun(path: string, mode: any)
local function intercept(holder, name, before)
  local original = holder[name]
  holder[name] = function(...)
    local path, mode = ...
    if type(path) == "string" then
      before(path, mode)
    end
    return original(...)
  end
end

---@param path string
---@param mode? any
local function note_opened(path, mode)
  if mode == nil or mode == "r" or mode == "rb" then
    if inputs.is_code(path) then
      inputs.file(path)
    end
  elseif listener and not written[path] then
    written[path] = true
    listener { path = inputs.absolute(path), written = true }
  end
end

---@param name string
local function note_module(name)
  local path, tried = package.searchpath(name, package.path)
  if path then
    inputs.file(path)
  end
  for absent in (tried or ""):gmatch "no file '([^\n]*)'" do
    inputs.sought(absent)
  end
end

---Starts to take notes, also of what `require`, `dofile`, `loadfile` and `io` read. Call it once.
---@param on_access? fun(access: ropelab.Access)
function inputs.watch(on_access)
  watching, listener = true, on_access
  table.insert(package.loaders, 2, note_module)
  for _, name in ipairs { "dofile", "loadfile" } do
    intercept(_G, name, function(path)
      inputs.file(path)
    end)
  end
  intercept(io, "lines", function(path)
    note_opened(path)
  end)
  intercept(io, "open", note_opened)
end

return inputs
