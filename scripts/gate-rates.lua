-- How often `ropelab compare` fails, on runs drawn from a pool of results files. Give the files in
-- the order in which they were made: a plain run, a slowed one, a plain one, and so on in threes.
local changes = require "ropelab.report.changes"
local file = require "ropelab.results.file"
local repeats = require "ropelab.report.repeats"

local DRAWS, THRESHOLD, NEARBY = 2000, 0.05, 9

local pool = {}
for i, path in ipairs(arg) do
  pool[i] = file.read(path)
end
assert(#pool >= NEARBY, "give at least " .. NEARBY .. " results files")

---@param span integer
---@return ropelab.ResultsFile[] plain the runs among so many consecutive ones, shuffled
---@return ropelab.ResultsFile[] slowed
local function draw(span)
  local plain, slowed, first = {}, {}, math.random(#pool - span + 1)
  for i = first, first + span - 1 do
    local runs = i % 3 == 2 and slowed or plain
    table.insert(runs, math.random(#runs + 1), pool[i])
  end
  return plain, slowed
end

---@param old ropelab.ResultsFile[]
---@param new ropelab.ResultsFile[]
---@return integer # 1 or 0
local function fails(old, new)
  local found = changes.between(repeats.fold(old, false), repeats.fold(new, true), THRESHOLD)
  return math.min(1, #found.slower + #found.broken)
end

math.randomseed(1)
for _, trial in ipairs { { 1, NEARBY }, { 3, NEARBY }, { 3, #pool } } do
  local runs, span, identical, twice = trial[1], trial[2], 0, 0
  for _ = 1, DRAWS do
    local plain, slowed = draw(span)
    local old = { unpack(plain, 1, runs) }
    identical = identical + fails(old, { unpack(plain, runs + 1, 2 * runs) })
    twice = twice + fails(old, { unpack(slowed, 1, runs) })
  end
  local template = "%d a side from %d consecutive runs: of %d, identical fails %d, slowed fails %d"
  print(template:format(runs, span, DRAWS, identical, twice))
end
