-- Usage: ropelab adapt.lua TREE CHANGES
-- Fits the specs in a release's unpacked tree to the present build, as the file of changes says if
-- it exists, and prints the paths of those to run.
local tree, changes_path = arg[1], arg[2]
local tests = tree .. "/tests/"

---@class release.Omission
---@field [1] string a spec, which is left out whole unless one of the next three is given
---@field example? string the title of one example, which is reported as skipped
---@field line? string drops each line that holds this
---@field text? string drops just this
---@field why string

---@class release.Changes
---@field moved? table<string, string> the present names of private modules that the specs lean on
---@field borrowed? string[] private modules that are taken from the release
---@field left_out? release.Omission[]
---@field studies? table<string, string[]> arguments that shrink the studies that no spec runs

---@type release.Changes
local changes = io.open(changes_path) and dofile(changes_path) or {}

local function read(path)
  local file = assert(io.open(path))
  local text = file:read "*a"
  file:close()
  return text
end

local function literal(text)
  return (text:gsub("%p", "%%%0"))
end

---@return string[] # the paths in a folder of the tree that match, in order
local function find(folder, name)
  local command = ("cd '%s/%s' && find * -name '%s' | LC_ALL=C sort"):format(tree, folder, name)
  local paths = {}
  for path in assert(io.popen(command)):lines() do
    paths[#paths + 1] = path
  end
  assert(#paths > 0, ("the release has no %s in %s"):format(name, folder))
  return paths
end

---@type table<string, string> by path under tests/
local texts = {}
for _, path in ipairs(find("tests", "*.lua")) do
  texts[path] = read(tests .. path)
end

-- Lines keep their numbers, so that a failure can be looked up in the release.
for _, omission in ipairs(changes.left_out or {}) do
  local path = omission[1]
  local text, count = assert(texts[path], "the release has no " .. path), 1
  assert(omission.why, "an omission from " .. path .. " gives no reason")
  if omission.example then
    text, count = text:gsub("%f[%w]it(%(." .. literal(omission.example) .. ".,)", "pending%1")
  elseif omission.line then
    text, count = text:gsub("%f[^\n%z][^\n]*" .. literal(omission.line) .. "[^\n]*", "")
  elseif omission.text then
    text, count = text:gsub(literal(omission.text), "")
  end
  assert(count > 0, ("an omission from %s matches nothing: %s"):format(path, omission.why))
  texts[path] = (omission.example or omission.line or omission.text) and text or nil
end

local moved = changes.moved or {}
for _, module in ipairs(changes.borrowed or {}) do
  moved[module] = "borrowed_" .. module:gsub("%.", "_")
  texts[moved[module] .. ".lua"] = read(("%s/lua/%s.lua"):format(tree, (module:gsub("%.", "/"))))
end

local STUDY = [[
it(%q, function()
  local support = require "support"
  local run = support.ropelab { support.scripts .. %q, %s }
  assert.equal(0, run.status, run.stdout .. run.stderr)
  assert.matches("%%d", run.stdout)
end)
]]

local studies = {}
for _, file in ipairs(find("scripts/sweeps", "*.lua")) do
  local name, has_spec, words = file:gsub("%.lua$", ""), false, {}
  for path, text in pairs(texts) do
    has_spec = has_spec or path:find "_spec%.lua$" and text:find('"' .. name .. '"', 1, true) ~= nil
  end
  local arguments = (changes.studies or {})[name]
  for i, word in ipairs(arguments or {}) do
    words[i] = ("%q"):format(word)
  end
  if arguments or not has_spec then
    local title = "the study " .. name .. " runs"
    studies[#studies + 1] = STUDY:format(title, "/sweeps/" .. file, table.concat(words, ", "))
  end
end
texts["other_studies_spec.lua"] = table.concat(studies)

local specs = {}
for path, text in pairs(texts) do
  local file = assert(io.open(tests .. path, "w"))
  assert(file:write((text:gsub("%f[%w]ropelab%.[%w_.]+%f[\"']", moved))))
  assert(file:close())
  specs[#specs + 1] = path:find "_spec%.lua$" and "tests/" .. path or nil
end
table.sort(specs)
print(table.concat(specs, "\n"))
