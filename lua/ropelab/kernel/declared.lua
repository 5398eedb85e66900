-- The kernels that a source's text defines. It serves messages only, so it follows no macro.
local validate = require "ropelab.base.validate"

local declared = {}

local MAX_LISTED = 40

---@param text string
---@return string # without comments and literals
local function bare_code(text)
  local pieces, at = {}, 1
  while true do
    local start = text:find("[/\"']", at)
    if not start then
      return table.concat(pieces) .. text:sub(at)
    end
    local after = text:match("^//[^\n]*()", start)
      or text:match("^/%*.-%*/()", start)
      or text:match('^"[^"\n]*"()', start)
      or text:match("^'\\?.'()", start)
    pieces[#pieces + 1] = after and text:sub(at, start - 1) .. " " or text:sub(at, start)
    at = after or start + 1
  end
end

---@class ropelab.Declared
---@field name string with its namespaces
---@field template? string its parameters, in angle brackets
---@field parameters string what stands between its parentheses

---@param head string all that stands before a body
---@param scope string
---@return ropelab.Declared?
local function kernel_in(head, scope)
  local before, after = head:match "^(.-)__global__(.*)$"
  for name, list in (after or ""):gmatch "([%w_:]+)%s*(%b())" do
    if not name:find "^__.*__$" then -- an attribute, such as __launch_bounds__
      local template = before:match "template%s*(%b<>)"
      template = template and template:gsub("%s+", " ")
      return { name = scope .. name, template = template, parameters = list:sub(2, -2) }
    end
  end
end

---@param texts string[] a source and its headers
---@return ropelab.Declared[]
function declared.kernels(texts)
  local found = {}
  for _, text in ipairs(texts) do
    local scopes = {}
    local code = text:find("__global__", 1, true) and bare_code(text) .. ";" or ""
    for head, mark in code:gmatch "([^;{}]*)([;{}])" do
      if mark == "{" then
        found[#found + 1] = kernel_in(head, table.concat(scopes))
        local namespace = head:match "%f[%w_]namespace%s+([%w_:]+)%s*$"
        scopes[#scopes + 1] = namespace and namespace .. "::" or ""
      elseif mark == "}" then
        table.remove(scopes)
      end
    end
  end
  return found
end

---@param names string[]
---@param wanted string those that hold it, or its last word, come first
---@return string # indented lines
function declared.listing(names, wanted)
  local word = (wanted:match "^[^<(]*":match "[%w_]*$"):lower()
  local near, far = {}, {}
  for _, name in ipairs(validate.sorted_keys(validate.set(names))) do
    table.insert(name:lower():find(word, 1, true) and near or far, name)
  end
  for _, name in ipairs(far) do
    near[#near + 1] = name
  end
  local rest = #near > MAX_LISTED and ("\n  and %d more"):format(#near - MAX_LISTED) or ""
  return "  " .. table.concat(near, "\n  ", 1, math.min(#near, MAX_LISTED)) .. rest
end

---@param wanted string a name that the compiler refused
---@param texts string[]
---@return string
function declared.advice(wanted, texts)
  local kernels, names, counts = declared.kernels(texts), {}, {}
  for i, kernel in ipairs(kernels) do
    names[i] = kernel.name .. (kernel.template or "")
    counts[names[i]] = (counts[names[i]] or 0) + 1
  end
  for i, kernel in ipairs(kernels) do
    if counts[names[i]] > 1 then -- an overload goes by its parameters too
      names[i] = ("%s(%s)"):format(names[i], (kernel.parameters:gsub("%s+", " ")))
    end
  end
  return #names == 0 and "no kernel is defined in its text"
    or "its kernels are:\n" .. declared.listing(names, wanted)
end

return declared
