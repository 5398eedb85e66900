local devices = require "support.devices"
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"
local support = require "support"
local validate = require "ropelab.base.validate"

local ROUNDS = support.setting("ROPELAB_EXPLAIN_ROUNDS", 1, 1)
local SEQ, HEADS, DIM = 24, 3, 32

local function pick(list)
  return list[math.random(#list)]
end

local function ladder(pair)
  return 100 ^ (-2 * (pair - 1) / DIM)
end

local function matrix(frequency_of)
  local rows = { {}, {} }
  for pair = 1, DIM / 2 do
    rows[1][pair], rows[2][pair] = frequency_of(1, pair), frequency_of(2, pair)
  end
  return rows
end

for device, title in devices.each "rope:explain on any plan" do
  local function random(shape, low, high, dtype)
    local options = { low = low, high = high, dtype = dtype, seed = math.random(2 ^ 30) }
    return rl.rand(shape, merge(options, { device = device }))
  end

  local function coordinates(axes)
    return { positions = random({ axes, 2, SEQ }, 0, 40):to { dtype = "i64" } }
  end

  local function tables()
    return rl.rope({ head_dim = DIM }):tables(99, { device = device })
  end

  -- Each gives options of a plan, and of a call.
  local SCENES = {
    matrix_of_sections = function()
      local rows = matrix(function(axis, pair)
        return pair % 2 == axis % 2 and ladder(pair) or 0
      end)
      return { inv_freq = rows }, coordinates(2)
    end,
    mixed_matrix = function()
      return { inv_freq = random({ 2, DIM / 2 }, -1, 1, "f64") }, { grid = { shape = { 4, 6 } } }
    end,
    matrix_for_each_head = function()
      return { inv_freq = random({ 2, HEADS, DIM / 2 }, -1, 1, "f64") }, coordinates(2)
    end,
    grid_with_prefix = function()
      local grid = { shape = { 4, 5 }, prefix = 2, start = { -1.5, 1 }, step = { 0.5, 1.25 } }
      return { sections = { 8, 8 }, section_freqs = "restart", base = 100 }, { grid = grid }
    end,
    four_sections = function()
      local plan =
        { sections = { 4, 4, 4, 4 }, section_freqs = "restart", pairing = "section_half" }
      return plan, { positions = random({ 4, 2, SEQ }, -9, 9) }
    end,
    empty_section = function()
      return { sections = { 0, 8, 8 }, base = 100 }, coordinates(3)
    end,
    sections_of_tables = function()
      local cos, sin = tables()
      return { cos = cos, sin = sin, sections = { 4, 6, 6 } }, coordinates(3)
    end,
    xpos = function()
      return { xpos = { scale_base = pick { 64, 512 }, center = 12 } }, { offset = 3 }
    end,
    tables = function()
      local cos, sin = tables()
      return { cos = cos, sin = sin }, { offset = 5 }
    end,
    tables_for_each_token = function()
      local angles = random({ 2, SEQ, DIM / 2 }, -3, 3)
      return { cos = angles:cos(), sin = angles:sin() }, {}
    end,
    table_of_angles = function()
      local angles = random({ 99, 1, DIM / 2 }, -3, 3):expand { 99, 2, DIM / 2 }
      return { freqs = angles:reshape { 99, DIM } }, {}
    end,
    inner_slice = function()
      return { rotary_dim = 16, rotary_offset = 8, angles = "f32" }, { offset = { 7, 90000 } }
    end,
    dynamic = function()
      local scaling = { type = "dynamic", factor = 2, max_position_embeddings = 16 }
      return { scaling = scaling, seq_len = pick { 8, 64 } }, { cp = { 2, 1 } }
    end,
    fractions = function()
      return {}, { positions = random({ 2, SEQ }, -50, 50) }
    end,
  }

  local function with_axes(call, read)
    local count = call.grid and #call.grid.shape or call.positions.shape[1]
    local order = {}
    for axis = 1, count do
      order[axis] = read(axis, count)
    end
    if call.grid then
      local grid = merge(call.grid, { axes = order })
      for _, key in ipairs(grid.start and { "start", "step" } or {}) do
        grid[key] = { call.grid[key][order[1]], call.grid[key][order[2]] }
      end
      return { grid = grid }
    end
    local index = rl.tensor(order, { dtype = "i64", device = device }) - 1
    return { positions = call.positions:index_select(1, index) }
  end

  -- By the cause that names it, each gives a wrong output, or nothing where it does not apply.
  local FAULTS = {
    correct = function(rope, x, call)
      return rope:forward(x, call)
    end,
    direction = function(rope, x, call)
      return rope:backward(x, call)
    end,
    pairing = function(rope, x, call)
      return rope:with({ pairing = "interleaved" }):forward(x, call)
    end,
    amplitude = function(rope, x, call)
      return rope:with({ amplitude = 1.25 }):forward(x, call)
    end,
    base = function(rope, x, call)
      return rope.base and rope:with({ base = 2000 }):forward(x, call)
    end,
    twice = function(rope, x, call)
      return rope:forward(rope:forward(x, call), call)
    end,
    sections = function(rope, x, call)
      local is_swap = math.random() < 0.5
      local wrong = rope.axes > 1
        and with_axes(call, function(axis, count)
          return is_swap and axis % count + 1 or count
        end)
      return wrong and rope:forward(x, wrong)
    end,
    unwritten = function(rope, x, call)
      local y = rope:forward(x, call)
      y:narrow(2, SEQ - 5, 3):fill(pick { 0, 0 / 0 })
      return y
    end,
    unknown = function(rope, x, call)
      return rope:forward(x, call) + random(x.shape, -1, 1, x.dtype)
    end,
  }

  describe(title, function()
    local causes = validate.sorted_keys(FAULTS)
    for number, name in ipairs(validate.sorted_keys(SCENES)) do
      it("names faults with " .. name:gsub("_", " "), function()
        for round = 1, 3 * ROUNDS do
          math.randomseed(100 * round + number)
          local plan, call = SCENES[name]()
          local rope = rl.rope(merge(plan, { head_dim = DIM }))
          local cause = rope.axes > 1 and round == 1 and "sections"
            or causes[(round + 3 * number) % #causes + 1]
          local x = random({ 2, SEQ, HEADS, DIM }, -2, 2, pick { "f32", "f16", "bf16" })
          local y = FAULTS[cause](rope, x, call)
          if y then
            local found = rope:explain(x, y, call)
            assert.same({ cause }, found.causes, ("round %d\n%s\n%s"):format(round, rope, found))
          end
        end
      end)
    end

    for _, key in ipairs { "prefix", "step", "axes" } do
      it(("names a grid's %s as ignored"):format(key), function()
        for round = 1, 3 * ROUNDS do
          math.randomseed(round)
          local rope = rl.rope { head_dim = DIM, sections = { 8, 8 }, section_freqs = "restart" }
          local grid = {
            shape = { math.random(2, 4), 5 },
            prefix = math.random(4),
            axes = { 2, 1 },
            start = { 1, -2 },
            step = { pick { 0.5, 2 }, 1.25 },
          }
          local without = merge(grid)
          without[key] = nil
          local x = random({ 2, SEQ, HEADS, DIM }, -2, 2, pick { "f32", "f16", "bf16" })
          local found = rope:explain(x, rope:forward(x, { grid = without }), { grid = grid })
          assert.same({ "positions" }, found.causes, tostring(found))
          assert.matches("ignored the grid's " .. key, found.finding)
        end
      end)
    end

    for mistake, finding in pairs { sizes = "took the grid's sizes", walk = "walked the grid" } do
      it(("names a grid's %s in another order, and the grid that fits"):format(mistake), function()
        for round = 1, 6 * ROUNDS do
          math.randomseed(round)
          local shape = { unpack(pick { { 4, 5 }, { 7, 3 }, { 2, 3, 4 }, { 4, 2, 3 } }) }
          local sections = #shape == 2 and { 8, 8 } or { 4, 6, 6 }
          local rope = rl.rope { head_dim = DIM, sections = sections, section_freqs = "restart" }
          local grid = { shape = shape, prefix = math.random(0, #shape == 2 and 3 or 0) }
          local used = merge(grid, { shape = { unpack(shape) } })
          local a = math.random(#shape - 1)
          local b = math.random(a + 1, #shape)
          used.shape[a], used.shape[b] = shape[b], shape[a]
          if mistake == "walk" then
            used.axes = { unpack({ 1, 2, 3 }, 1, #shape) }
            used.axes[a], used.axes[b] = b, a
          end
          local x = random({ 2, SEQ, HEADS, DIM }, -2, 2, pick { "f32", "f16", "bf16" })
          local found = rope:explain(x, rope:forward(x, { grid = used }), { grid = grid })
          assert.same({ "positions" }, found.causes, tostring(found))
          assert.matches(finding, found.finding)
          setfenv(assert(loadstring(found.code)), { grid = grid })()
          assert.same(used, grid)
        end
      end)
    end
  end)
end
