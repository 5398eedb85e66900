-- Finds a sweep among those of the resumed file and of the processes before a restart, so that it
-- takes its own rows and no other's.
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local journal = require "ropelab.sweep.journal"
local json = require "ropelab.base.json"
local out = require "ropelab.results.out"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"

local ledger = {}

---@class ropelab.SweepRecord
---@field number integer names it in the file and the journal
---@field name string
---@field baseline? string
---@field outline ropelab.Outline
---@field points ropelab.Params[] in the order that numbers them
---@field identity? ropelab.Identity absent in a file that does not store it

---@type table<integer, ropelab.SweepRecord>?, table<string, ropelab.SweepRecord>
local by_number, by_place = nil, {}

---@type table<string, ropelab.SweepRecord[]> those that only their closures can tell apart
local twins = {}

---@type table<ropelab.SweepRecord, string>, table<integer, true>
local contents, claimed = {}, {}

---@type table<string, "sure"|"unsure"> how twins have been matched so far
local matched = {}

local begun, lowest_free = 0, 1

---@param sweep { name: string, points: ropelab.Params[] }
---@return string # equal for the same name and points, in any order
local function content_of(sweep)
  return host.digest(sweep.points, true) .. sweep.name
end

---@param identity ropelab.Identity
---@return string
local function place_of(identity)
  return (identity.turn or "") .. ":" .. identity.nth
end

---@param content string
---@param identity? ropelab.Identity
---@return string
local function twin_key(content, identity)
  return (identity and identity.site .. (identity.turn or "") or "") .. ":" .. content
end

---@return table<integer, ropelab.SweepRecord>
local function read_records()
  local records = {}
  for _, source in ipairs { out.found.sweeps, journal.past.sweeps } do
    for number, record in pairs(source) do
      records[number] = record
    end
  end
  for _, record in pairs(records) do
    contents[record] = content_of(record)
    local key = twin_key(contents[record], record.identity)
    twins[key] = twins[key] or {}
    table.insert(twins[key], record)
    if record.identity then
      by_place[place_of(record.identity)] = record
    end
  end
  return records
end

---@param record ropelab.SweepRecord the one that stood where this sweep does
---@param sweep ropelab.Schedule
local function refuse_other(record, sweep)
  if out.found.sweeps[record.number] then
    local template = '--resume: sweep %d, "%s", has another name or other points in %s; '
      .. "give the same --set and arguments as before"
    status.stop(status.USAGE, template, record.number, sweep.name, settings.out)
  end
  local template = 'sweep: "%s" is not the sweep that ran here before the restart; '
    .. "a script must make the same sweeps, with the same points, every time"
  errors.raise(template, sweep.name)
end

---@param sweep ropelab.Schedule
---@param identity ropelab.Identity
local function report_doubt(sweep, identity)
  local problem = ('the sweeps named "%s" cannot be told apart'):format(sweep.name)
  if identity.unordered then
    local template = "%s, and pairs gives them in another order each time, so their earlier rows "
      .. "cannot be used; give each a name of its own, and start again"
    status.stop(status.FAILED, template, problem)
  end
  local was_muted = host.mute(false)
  errors.warn("%s but by their order; if that varies, give each a name of its own", problem)
  host.mute(was_muted)
end

---Without stored identities there is only the running order, or else a name and points held alone.
---The order also serves where a loop runs over other values than before, but the case is the same.
---@param sweep ropelab.Schedule
---@param content string
---@param identity ropelab.Identity
---@return ropelab.SweepRecord?
local function find_unidentified(sweep, content, identity)
  local record = assert(by_number)[begun]
  if identity.unordered then
    local alike = twins[twin_key(content)] or {}
    if alike[2] or alike[1] and claimed[alike[1].number] then
      report_doubt(sweep, identity)
    end
    return alike[1]
  end
  local stored = record and record.identity
  local is_alike = not stored
    or contents[record] == content
      and not stored.unordered
      and stored.site == identity.site
      and stored.closure == identity.closure
  return record and is_alike and not claimed[record.number] and record or nil
end

---@param sweep ropelab.Schedule
---@param content string
---@param identity ropelab.Identity
---@return ropelab.SweepRecord?
local function find(sweep, content, identity)
  local key, placed = twin_key(content, identity), by_place[place_of(identity)]
  local alike, found = twins[key] or {}, placed and not claimed[placed.number] and placed or nil
  local is_sure = found
    and contents[found] == content
    and found.identity.closure == identity.closure
  for _, record in ipairs(is_sure and {} or alike) do
    local is_due = placed or record.identity.nth < identity.nth -- a shard has gaps
    if is_due and not claimed[record.number] and record.identity.closure == identity.closure then
      found, is_sure = record, true
      break
    end
  end
  local is_unsure = found and contents[found] == content and not is_sure
  local is_twin = matched[key] or alike[2]
  if matched[key] == "unsure" or is_twin and (is_unsure or found and identity.unordered) then
    local is_told_apart = is_sure and matched[key] ~= "unsure"
    for _, record in ipairs(alike) do
      is_told_apart = is_told_apart
        and (record == found or record.identity.closure ~= identity.closure)
    end
    if not is_told_apart then
      report_doubt(sweep, identity)
    end
  end
  matched[key] = is_unsure and not is_twin and "unsure" or "sure"
  return found or find_unidentified(sweep, content, identity)
end

---@param record ropelab.SweepRecord
---@param points ropelab.Params[] the same as its own
---@return integer[]? # each one's number in the record; nil if they stand in its order
local function renumber(record, points)
  if host.digest(points) == host.digest(record.points) then
    return nil
  end
  local by_digest, numbers = {}, {}
  for number, point in ipairs(record.points) do
    by_digest[host.digest(point)] = number
  end
  for i, point in ipairs(points) do
    numbers[i] = by_digest[host.digest(point)]
  end
  return numbers
end

---Gives a sweep its record: the earlier one, or else a new one.
---@param sweep ropelab.Schedule
---@param identity ropelab.Identity
---@return ropelab.SweepRecord
---@return integer[]? numbers of its points, where the record has them in another order
function ledger.claim(sweep, identity)
  by_number, begun = by_number or read_records(), begun + 1
  local content = content_of(sweep)
  local record, numbers = find(sweep, content, identity), nil
  if not record then
    while by_number[lowest_free] or claimed[lowest_free] do
      lowest_free = lowest_free + 1
    end
    record = {
      number = lowest_free,
      name = sweep.name,
      baseline = sweep.baseline,
      outline = sweep.outline,
      points = sweep.points,
      identity = identity,
    }
  elseif contents[record] == content then
    numbers = renumber(record, sweep.points)
  -- A file may spell a stray byte out without saying so.
  elseif json.encode { record.name, record.points } ~= json.encode { sweep.name, sweep.points } then
    refuse_other(record, sweep)
  end
  claimed[record.number] = true
  return record, numbers
end

---Warns of the resumed file's sweeps that the script, now at its end, has not made.
function ledger.report_unclaimed()
  for number, record in pairs(by_number and out.found.sweeps or {}) do
    if not claimed[number] then
      local template = '--resume: sweep %d of %s, "%s", is none of this run\'s; its rows stay there'
      errors.warn(template, number, settings.out, record.name)
    end
  end
end

return ledger
