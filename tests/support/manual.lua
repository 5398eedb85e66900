-- The README and the pages of docs/, as lists of their fenced blocks.
local lfs = require "lfs"
local support = require "support"

local ROOT = support.tests .. "/.."

local manual = {}

function manual.pages()
  local pages = { "README.md" }
  for _, group in ipairs { "docs/getting-started/", "docs/guides/", "docs/reference/" } do
    for name in lfs.dir(ROOT .. "/" .. group) do
      pages[#pages + 1] = name:match "%.md$" and group .. name
    end
  end
  table.sort(pages)
  return pages
end

-- Gives { code, line } for each block of a language, which is "" for a bare fence.
function manual.blocks(page, language)
  local blocks, open, number = {}, nil, 0
  for line in io.lines(ROOT .. "/" .. page) do
    number = number + 1
    local fence = line:match "^%s*```%s*(%w*)"
    if fence and open then
      blocks[#blocks + 1] = open.language == language and open or nil
      open = nil
    elseif fence then
      open = { language = fence, line = number + 1, code = "" }
    elseif open then
      open.code = open.code .. line .. "\n"
    end
  end
  assert(not open, page .. " has a block that is never closed")
  return blocks
end

-- Joins a page's blocks of one language. Each keeps its line, so an error points into the page.
-- A Lua block that requires ropelab stands alone, so it cannot see the locals before it.
function manual.script(page, language)
  local blocks = manual.blocks(page, language)
  assert(#blocks > 0, ("%s has no %s block"):format(page, language))
  local is_lua = language == "lua"
  local script = is_lua and "do" or ""
  for _, block in ipairs(blocks) do
    local _, written = script:gsub("\n", "")
    local scope = is_lua and block.code:find 'require "ropelab"' and " end do" or ""
    script = script .. scope .. ("\n"):rep(block.line - 1 - written) .. block.code
  end
  return is_lua and script .. "end\n" or script
end

return manual
