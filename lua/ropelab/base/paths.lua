-- Where the executable and its files are. The build tree and an installed folder both have
-- share/ropelab and lib/ropelab; an installed executable is one level down, in bin.
local host = require "ropelab.host"

local folder = host.executable:match "^(.*)/" or "."
local prefix = host.real_path(folder .. "/share/ropelab") and folder or folder .. "/.."

---@param path string relative to the prefix
---@return string
local function locate(path)
  return host.real_path(prefix .. "/" .. path) or prefix .. "/" .. path
end

local paths = {
  executable = host.executable,
  scripts = locate "share/ropelab/scripts",
  tests = locate "share/ropelab/tests",
  c_tests = locate "lib/ropelab/tests",
  lua_modules = locate "share/ropelab/lua",
  c_modules = locate "lib/ropelab",
}

---Lets `require` find modules in a folder, ahead of the rest of the path.
---@param first string
function paths.search_first(first)
  package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(first, first, package.path)
end

return paths
