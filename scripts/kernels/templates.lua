-- Compiles the example kernels that are templates on their dtype.
local rl = require "ropelab"

local templates = {}

templates.C_TYPES = { f32 = "float", f16 = "half", bf16 = "__nv_bfloat16" }

-- Where the example files are.
templates.folder = debug.getinfo(1, "S").source:match "^@(.*)/" or "."

---Gives a function that compiles a file's kernels, each once for a dtype: conformance prepares
---hundreds of sizes, and `rl.kernel` would read the file and its headers for every one.
---@param file string in this folder
---@param options? table further options of `rl.kernel`
---@return fun(name: string, dtype: string): ropelab.Kernel
function templates.open(file, options)
  local path, kernels = templates.folder .. "/" .. file, {}
  return function(name, dtype)
    local request = { file = path, name = ("%s<%s>"):format(name, templates.C_TYPES[dtype]) }
    for key, value in pairs(options or {}) do
      request[key] = value
    end
    kernels[request.name] = kernels[request.name] or rl.kernel(request)
    return kernels[request.name]
  end
end

---The `supports` of a CUDA kernel that takes any size.
---@param p table
---@return boolean
---@return string
function templates.on_gpu(p)
  return p.device ~= "cpu", "it needs a GPU"
end

return templates
