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
-- `only` picks one block, by its number.
function manual.script(page, language, only)
  local blocks = manual.blocks(page, language)
  blocks = only and { blocks[only] } or blocks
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

-- The lines of a page that lie outside its fenced blocks.
local function prose(page)
  local lines, fenced = {}, false
  for line in io.lines(ROOT .. "/" .. page) do
    if line:find "^%s*```" then
      fenced = not fenced
    elseif not fenced then
      lines[#lines + 1] = line
    end
  end
  return lines
end

-- Gives { path, anchor } for each relative link, with the path from the project's root.
function manual.links(page)
  local links, text = {}, table.concat(prose(page), "\n"):gsub("`[^`\n]*`", "")
  for target in text:gmatch "%]%(([^)]*)%)" do
    if not target:find "^%a+:" then
      local file, anchor = target:match "^([^#]*)#?(.*)$"
      local path, steps = file == "" and page or (page:match "^.*/" or "") .. file, 1
      while steps > 0 do
        path, steps = path:gsub("[^/.]+/%.%./", "", 1)
      end
      links[#links + 1] = { path = path, anchor = anchor ~= "" and anchor or nil }
    end
  end
  return links
end

-- Whether a link's file exists, and has the heading that GitHub would give its anchor.
function manual.resolves(link)
  local exists = lfs.attributes(ROOT .. "/" .. link.path) ~= nil
  if not (exists and link.anchor) then
    return exists
  end
  for _, line in ipairs(prose(link.path)) do
    local heading = line:match "^#+ (.*)"
    if heading and heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-") == link.anchor then
      return true
    end
  end
  return false
end

return manual
