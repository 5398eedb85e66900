local file = require "ropelab.results.file"
local support = require "support"

-- Written by release 0.1.0. Later releases must read it as it is.
local SAMPLE = support.read(support.tests .. "/results/version_1.jsonl")

local function read(text)
  return support.with_folder({ ["r.jsonl"] = text }, function(folder)
    return file.read(folder .. "/r.jsonl")
  end)
end

local function count_rows(sweeps)
  local count = 0
  for _, sweep in ipairs(sweeps) do
    count = count + #sweep.rows
  end
  return count
end

describe("a results file", function()
  it("of version 1 is read", function()
    local contents = read(SAMPLE)
    assert.same(
      { 1, "cpu", "1/2" },
      { contents.header.version, contents.header.device, contents.header.shard }
    )
    local first, second = unpack(contents.sweeps)
    assert.same(
      { "rope", "fused", { "dtype" } },
      { first.name, first.baseline, first.outline.axes }
    )
    assert.same({ 3, 4 }, { #first.points, #first.rows })
    assert.same({ dtype = "f32", heads = 1, seq = 32 }, first.rows[4].params)
    assert.same({ axis = "seq", points = first.points }, first.outline.sections[1])
    assert.same({ "fused", "ok" }, { first.rows[4].impl, first.rows[4].status })
    assert.is_nil(first.rows[1].outline or first.rows[1].point)
    assert.same(
      { "broken", "error", "no luck" },
      { second.name, second.rows[1].status, second.rows[1].reason }
    )
  end)

  it("is written back without loss", function()
    local contents = read(SAMPLE)
    contents.sweeps[1].rows[1].median_us, contents.sweeps[1].rows[1].extra = 0.1 + 0.2, 'a\n"b'
    assert.same(contents, read(file.whole(contents.header, contents.sweeps)))
  end)

  it("keeps only whole points, wherever it is cut", function()
    local rows_by_lines = { [0] = 0, 0, 0, 2, 2, 4, 5 }
    for length = 0, #SAMPLE do
      local text, rows = SAMPLE:sub(1, length), 0
      for _, points in pairs(file.scan(text, "r").finished) do
        for _, finished in pairs(points) do
          rows = rows + #finished
        end
      end
      assert.equal(rows_by_lines[support.count(text, "\n")], rows)
    end
  end)

  it("may lack its last line break, or have Windows ones", function()
    assert.equal(5, count_rows(read(SAMPLE:sub(1, -2)).sweeps))
    assert.equal(5, count_rows(read((SAMPLE:gsub("\n", "\r\n"))).sweeps))
  end)

  for message, text in pairs {
    ["holds no results"] = "",
    ["is not a results file"] = "a,b\n1,2\n",
    ["has version 2"] = SAMPLE:gsub('"version":1', '"version":2'),
    ["r.jsonl:2: invalid JSON"] = SAMPLE:gsub('"impl":', '"impl"', 1),
    ["r.jsonl:2: status must be"] = SAMPLE:gsub('"ok"', '"fine"', 1),
    ["r.jsonl:2: median_us must be a number"] = SAMPLE:gsub('"median_us"', '"other"', 1),
    ["r.jsonl:2: median_us must be a finite"] = SAMPLE:gsub('(median_us":)[%d.]+', "%1NaN", 1),
    ["r.jsonl:2: the outline"] = SAMPLE:gsub('"outline"', '"other"', 1),
    ["r.jsonl:4: params are not those"] = SAMPLE:gsub('"point":3', '"point":2', 1),
    ["r.jsonl:7: a second header"] = SAMPLE .. SAMPLE,
    ["is in the file twice"] = SAMPLE .. SAMPLE:match "[^\n]*\n$",
  } do
    it("is refused with: " .. message, function()
      local ok, problem = pcall(read, text)
      assert.is_false(ok)
      assert.matches(message, problem, 1, true)
    end)
  end
end)
