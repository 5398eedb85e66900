-- The CUDA Toolkit, and running its programs.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local host = require "ropelab.host"
local native = require "ropelab.base.native"

ffi.cdef 'char *rl_make_temporary_folder(char *template) __asm__("mkdtemp");'

-- The tuner's compiling processes leave the warning about CUDA_HOME to their parent.
local tools = { warns = true }

-- Within a toolkit: NVIDIA's layout, conda's, and that of pip's packages for CUDA 12.
local HEADER_FOLDERS = {
  "include",
  "targets/" .. (jit.arch == "arm64" and "sbsa" or "x86_64") .. "-linux/include",
  "cuda_runtime/include",
}
-- Relative to the headers: those that CUDA 13 moves, and that pip's CUDA 12 has in other packages.
local FURTHER_HEADERS = { "cccl", "../../cuda_cccl/include", "../../cuda_nvcc/include" }

---@class ropelab.Toolkit
---@field folder string its root
---@field include_dirs string[]
---@field identity string differs between any two builds of the compiler
---@field version integer 13000 for 13.0

---@type ropelab.Toolkit?
local found

---@param root string
---@return string[]
local function include_dirs_of(root)
  local folders = {}
  for _, name in ipairs(HEADER_FOLDERS) do
    local headers = root .. "/" .. name
    if not folders[1] and host.real_path(headers .. "/cuda_fp16.h") then
      folders[1] = headers
      for _, further in ipairs(FURTHER_HEADERS) do
        folders[#folders + 1] = host.real_path(headers .. "/" .. further)
      end
    end
  end
  return folders
end

---@param where string
---@return ropelab.Toolkit
function tools.toolkit(where)
  if not found then
    ---@type any
    local info = ffi.new "rl_compiler_info"
    native.check(native.C.rl_compiler_describe(info), where)
    local folder, home = ffi.string(info.toolkit), os.getenv "CUDA_HOME" or ""
    if tools.warns and home ~= "" and host.real_path(home) ~= folder then
      local template = "CUDA_HOME is ignored, because %s lacks NVRTC or the headers of CUDA 12 or "
        .. "later; using %s"
      errors.warn(template, home, folder)
    end
    found = {
      folder = folder,
      include_dirs = include_dirs_of(folder),
      identity = ffi.string(info.identity),
      version = info.version,
    }
  end
  return found
end

---@param where string
---@param name string
---@return string? # the program's path, in the toolkit or else on the PATH
function tools.find(where, name)
  local folders = tools.toolkit(where).folder .. "/bin:" .. (os.getenv "PATH" or "")
  for folder in folders:gmatch "[^:]+" do
    if host.real_path(folder .. "/" .. name) then
      return folder .. "/" .. name
    end
  end
end

---@param where string
---@param name string
---@return string # its path
function tools.require(where, name)
  local path = tools.find(where, name)
  if not path then
    local template = "%s: this needs %s, which is neither in %s/bin nor on the PATH"
    errors.raise(template, where, name, tools.toolkit(where).folder)
  end
  return path --[[@as string]]
end

---@param word string
---@return string
local function quote(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---Runs a program, and waits for it. Its messages are in English, since they are parsed.
---@param ... string[] its path and its arguments, in one list or several
---@return boolean succeeded
---@return string output with its errors
function tools.run(...)
  local words = {}
  for _, list in ipairs { ... } do
    for _, word in ipairs(list) do
      words[#words + 1] = quote(word)
    end
  end
  local command = "LC_ALL=C %s </dev/null 2>&1 && echo + || echo -"
  local pipe = assert(io.popen(command:format(table.concat(words, " "))))
  local output = pipe:read "*a" or ""
  pipe:close()
  return output:sub(-2) == "+\n", output:sub(1, -3)
end

---Calls `body` with a new private folder, and then deletes it.
---@generic T
---@param where string
---@param body fun(folder: string): T
---@return T
function tools.with_folder(where, body)
  local parent = os.getenv "TMPDIR" or ""
  -- nvcc hands paths to a shell, and splits its options at commas.
  parent = parent:find "^/[%w_./+-]*$" and parent or "/tmp"
  local template = parent .. "/ropelab-XXXXXX"
  local buffer = ffi.new("char[?]", #template + 1, template)
  if ffi.C.rl_make_temporary_folder(buffer) == nil then
    errors.raise("%s: cannot make a folder in %s; set TMPDIR to a writable one", where, parent)
  end
  local folder = ffi.string(buffer)
  return finally(function()
    return body(folder)
  end, function()
    tools.run { "/bin/rm", "-rf", folder }
  end)
end

---@param path string
---@param text string
---@return string path
function tools.write(path, text)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text))
  assert(file:close())
  return path
end

return tools
