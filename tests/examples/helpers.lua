-- Loads the example operators, as they are or with a mistake planted in their CUDA.
local support = require "support"

local FOLDER = support.scripts .. "/kernels"

local examples = { DTYPES = { "f32", "f16", "bf16" } }

-- Calls `body` while `require` looks among the examples, as it does for a script in their folder.
local function among_examples(body)
  local path = package.path
  package.path = FOLDER .. "/?.lua;" .. path
  local ok, result = pcall(body)
  package.path = path
  return assert(ok and result, result)
end

examples.templates = among_examples(function()
  return require "templates"
end)

-- A new copy of a study's operator. Its CUDA comes from `folder`, if that is given.
function examples.load(name, folder)
  return among_examples(function()
    examples.templates.folder = folder or FOLDER
    local operator = assert(loadfile(("%s/%s_study.lua"):format(FOLDER, name)))(name .. "_study")
    examples.templates.folder = FOLDER
    return operator
  end)
end

-- Replaces `old`, which must occur exactly once in the function `name`. So an edit to an example
-- cannot leave a mutant that is the right kernel.
function examples.substitute(source, name, old, new)
  local start = assert(source:find(" " .. name .. "(", 1, true), "no function " .. name)
  local stop = assert(source:find("\n}\n", start, true))
  local first, last = source:find(old, start, true)
  assert(first and last < stop, ("%s does not have %s"):format(name, old))
  assert((source:find(old, last, true) or stop) >= stop, ("%s has %s twice"):format(name, old))
  return source:sub(1, first - 1) .. new .. source:sub(last + 1)
end

-- Calls `body` with a folder that holds an example's CUDA, after `examples.substitute`.
function examples.with_mutant(example, name, old, new, body)
  local file = example .. ".cu"
  return support.with_folder({
    [file] = examples.substitute(support.read(FOLDER .. "/" .. file), name, old, new),
    ["rows.cuh"] = support.read(FOLDER .. "/rows.cuh"),
  }, body)
end

-- Registers an implementation again for one dtype alone, and gives the new name. Conformance stops
-- at its first failure, which would otherwise say nothing of the other dtypes.
function examples.restrict(operator, name, dtype)
  local restricted = name .. " in " .. dtype
  operator:register(restricted, {
    supports = function(p)
      return p.dtype == dtype, "another dtype"
    end,
    run = function(t, p)
      operator:run(name, t, p)
    end,
  })
  return restricted
end

return examples
