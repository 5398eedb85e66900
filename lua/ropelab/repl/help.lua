-- The text of `help`, made from the source's own annotations.
local annotations = require "ropelab.repl.annotations"
local columns = require "ropelab.report.columns"
local errors = require "ropelab.base.errors"
local members = require "ropelab.repl.members"
local rl = require "ropelab"
local text = require "ropelab.report.text"
local validate = require "ropelab.base.validate"

local INDENT, WIDTH, LONGEST_WORD = "  ", 80, 64

local AT_THE_PROMPT = {
  { "help(rl.bench)", "a function, with its options" },
  { "help(x)", "the fields and methods of a tensor, a plan or any other object" },
  { 'help "Timing"', "a type that help has named" },
  { "_", "the last value shown" },
  { "Tab", "completes a name, an option or a path, or lists the choices" },
  { "Ctrl-C", "drops the entry, or stops the running code" },
  { "restart()", "starts a new process, with the same history" },
  { "exit(), Ctrl-D", "leaves" },
}

---@param page string[]
---@param paragraph string
local function add_prose(page, paragraph)
  local lines = {}
  text.wrap(lines, paragraph, WIDTH)
  page[#page + 1] = lines[1] and table.concat(lines, "\n"):gsub("\n +", "\n") or nil
end

---@param page string[]
---@param title string
---@param rows string[][]
local function add_section(page, title, rows)
  page[#page + 1] = rows[1] and title .. "\n" .. columns(rows, INDENT) or nil
end

---@param kind string
---@return string # with aliases spelled out, and no "ropelab."
local function show_type(kind)
  local spelled = kind:gsub("ropelab%.([%w_]+)", function(name)
    return (annotations.types()[name] or {}).alias
  end)
  -- Lines break only at spaces, so a long union needs some.
  return (
    spelled:gsub("ropelab%.", ""):gsub("%S+", function(word)
      return #word > LONGEST_WORD and word:gsub("|", " | ") or word
    end)
  )
end

---@param items ropelab.Annotated[]
---@return string[][]
local function typed_rows(items)
  local rows = {}
  for index, item in ipairs(items) do
    rows[index] =
      { item.name, show_type(item.type) .. (item.text ~= "" and " - " or "") .. item.text }
  end
  return rows
end

---@param subject function
---@param notes ropelab.FunctionNotes
---@return string # its parameters in parentheses, without `self`
local function parameter_list(subject, notes)
  local info, names = debug.getinfo(subject, "u"), {}
  for index, param in ipairs(notes.params) do
    names[index] = param.name
  end
  if not names[1] then
    for index = 1, info.nparams do
      local name = debug.getlocal(subject, index)
      names[#names + 1] = name ~= "self" and name or nil
    end
    -- Where annotations leave `...` out, the function takes it only to refuse it.
    names[#names + 1] = info.isvararg and not notes.returns[1] and "..." or nil
  end
  return "(" .. table.concat(names, ", ") .. ")"
end

---@param subject function
---@param notes ropelab.FunctionNotes
---@return string
local function public_name(subject, notes)
  for name, value in pairs(rl) do
    if value == subject then
      return "rl." .. name
    end
  end
  return notes.name and notes.name:gsub("^%u%w*:", string.lower) or "function"
end

---@param page string[]
---@param subject function
local function describe_function(page, subject)
  local info = debug.getinfo(subject, "S")
  if info.what == "C" then
    return add_prose(page, "A function written in C. For Lua's own, see the Lua 5.1 manual.")
  end
  local notes = annotations.of_function(subject)
  add_prose(page, public_name(subject, notes) .. parameter_list(subject, notes))
  add_prose(page, notes.text)
  if not info.short_src:find "^%[ropelab%]" then
    add_prose(page, ("Defined at %s:%d."):format(info.short_src, info.linedefined))
  end
  add_section(page, "Parameters:", typed_rows(notes.params))
  for _, param in ipairs(notes.params) do
    for class in param.type:gmatch "ropelab%.(%w*Options)" do
      add_section(page, class .. ":", typed_rows(annotations.fields(class)))
    end
  end
  local results = {}
  for index, result in ipairs(notes.returns) do
    results[index] = { show_type(result.type), result.text }
  end
  add_section(page, "Returns:", results)
end

---@param functions table<string, any> other values are left out
---@param prefix string
---@return string[][] # each with the first sentence of its description
local function function_rows(functions, prefix)
  local rows = {}
  for _, name in ipairs(validate.sorted_keys(functions)) do
    if type(functions[name]) == "function" then
      local notes = annotations.of_function(functions[name])
      local label = prefix .. name .. parameter_list(functions[name], notes)
      rows[#rows + 1] = { label, notes.text:match "^(.-%.) [%u`]" or notes.text }
    end
  end
  return rows
end

---@param page string[]
---@param name string
local function describe_type(page, name)
  local notes = annotations.types()[name]
  add_prose(page, notes.alias and name .. " = " .. show_type(notes.alias) or name)
  add_prose(page, notes.text)
  add_section(page, "Fields:", typed_rows(annotations.fields(name)))
end

---@param page string[]
---@param subject any
local function describe_object(page, subject)
  local class, public, others = members.class_of(subject), members.public(subject), {}
  if class then
    describe_type(page, class)
    for _, field in ipairs(annotations.fields(class)) do
      public[field.name:match "[%w_]+"] = nil
    end
  else
    add_prose(page, ("A value of type %s."):format(type(subject)))
  end
  for _, name in ipairs(validate.sorted_keys(public)) do
    local kind = members.class_of(public[name]) or type(public[name])
    others[#others + 1] = kind ~= "function" and { name, kind } or nil
  end
  add_section(page, class and "Other fields:" or "Fields:", others)
  add_section(
    page,
    class and "Methods:" or "Functions:",
    function_rows(public, class and ":" or "")
  )
end

---@param name string of a type, a variable or one of the library's functions
---@return any
local function look_up(name)
  local found = members.resolve(name) or rl[name]
  if not found then
    local last = name:match "[%w_]*$"
    local known = name:find "^%u" and annotations.types() or rl
    errors.raise(
      "help: nothing is named %s; %s",
      validate.show(name),
      validate.suggest(last, known)
    )
  end
  return found
end

---@param ... any the subject; with none, the overview
---@return string
local function help(...)
  local page, subject = {}, ...
  if type(subject) == "string" and annotations.types()[subject] then
    describe_type(page, subject)
    return table.concat(page, "\n\n")
  elseif type(subject) == "string" then
    subject = look_up(subject)
  end
  if select("#", ...) == 0 or rawequal(subject, rl) then
    add_section(page, "The library:", function_rows(rl, "rl."))
    add_section(page, "At the prompt:", AT_THE_PROMPT)
  elseif type(subject) == "nil" then
    errors.raise "help: the argument is nil; check its spelling, or see help()"
  elseif type(subject) == "function" then
    describe_function(page, subject)
  else
    describe_object(page, subject)
  end
  return table.concat(page, "\n\n")
end

return help
