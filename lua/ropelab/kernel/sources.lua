-- A kernel's files: reading them, and finding the headers that they include.
local disk = require "ropelab.base.disk"
local host = require "ropelab.host"
local inputs = require "ropelab.base.inputs"

local sources = {}

---@param where string
---@param path string
---@return string
function sources.read(where, path)
  return disk.read(("%s: %s"):format(where, path), path, function(file)
    return file:read("the file", 0, file.size)
  end)
end

---@param path string
---@return string
function sources.folder_of(path)
  return path:match "^(.*)/" or "."
end

---@param path string
---@return string # from the root; a link keeps its own name, and so its neighbours
function sources.absolute(path)
  return (host.real_path(sources.folder_of(path) .. "/") or "") .. "/" .. path:match "[^/]*$"
end

---@param paths string[]
---@return string # a line for each file, with a hash of what it holds now
function sources.manifest(paths)
  local lines = {}
  for _, path in ipairs(paths) do
    local hash = inputs.hash_of(path) -- nvcc also lists what `#line` names, which may be no file
    lines[#lines + 1] = hash and ("%s %s\n"):format(hash, path)
  end
  return table.concat(lines)
end

---@param manifest string
---@return boolean # whether every file is as it was
function sources.is_current(manifest)
  for hash, path in manifest:gmatch "(%S+) ([^\n]*)\n" do
    if inputs.hash_of(path) ~= hash then
      return false
    end
  end
  return true
end

---Every header of the user's that a source may include, whatever its `#if`s decide.
---@param text string
---@param folder string the source's own
---@param include_dirs string[]
---@return string[] found each header's path, then its text
---@return boolean complete false if a macro names a header, which only the compiler can follow
function sources.headers(text, folder, include_dirs)
  local found, seen, complete = {}, {}, true

  ---@param code string
  ---@param home string
  local function scan(code, home)
    code = code:gsub("\\\r?\n", "")
    for operand in code:gmatch "[#_]%s*include%f[^%w][_a-z]*[ \t(]*([^\n]*)" do
      local name = operand:match '^"(.-)"' or operand:match "^<(.-)>"
      complete = complete and name ~= nil
      for _, place in ipairs(name and { home, unpack(include_dirs) } or {}) do
        local path = name:find "^/" and name or place .. "/" .. name
        local real = host.real_path(path)
        if real and not seen[real] then
          seen[real] = true
          local readable, header = pcall(sources.read, "", path)
          if readable then
            inputs.file(real, header)
            found[#found + 1] = real
            found[#found + 1] = header
            scan(header, sources.folder_of(path))
          end
        end
      end
    end
  end

  scan(text, folder)
  return found, complete
end

return sources
