local devices = require "support.devices"
local has_warning = require "timing.has_warning"
local rl = require "ropelab"
local settings = require "ropelab.base.settings"

for device, title in devices.each "a sweep" do
  describe(title, function()
    after_each(function()
      settings.failed = false
    end)

    local function work(x, y)
      rl.spin(3000, { device = device })
      y:copy(x)
    end

    local function row_of(run, check, role)
      local function case()
        local args =
          { rl.randn({ 64 }, { device = device }), rl.zeros({ 64 }, { device = device }) }
        return {
          args = args,
          [role or "outputs"] = { 2 },
          impls = { mine = run },
          check = check or function(before, after)
            return rl.compare(after[2], before[1], { atol = 0 })
          end,
        }
      end
      return rl.sweep({ case = case, mode = "wall", budget_us = 20000 }).rows[1]
    end

    it("times an implementation that always works", function()
      local row = row_of(work)
      assert.same({ "ok", false }, { row.status, has_warning(row, "vacuous") }, row.reason)
    end)

    it("does not take a delay of every second call for rest", function()
      for parity = 0, 1 do
        local checks, calls = 0, 0
        local row = row_of(function(x, y)
          -- Only checks poison the output. A slow fourth starts the search for skipped work.
          local is_poisoned = y:get(1) ~= y:get(1)
          checks, calls = checks + (is_poisoned and 1 or 0), calls + (checks >= 4 and 1 or 0)
          local is_delayed = checks == 4 and calls == 0 or calls > 0 and calls % 2 == parity
          rl.spin(is_delayed and 3000 or 0, { device = device })
          y:copy(x)
        end)
        assert.equal("ok", row.status, row.reason)
      end
    end)

    for _, role in ipairs { "outputs", "inouts" } do
      it("rejects one that rests when its " .. role .. " hold the answer, or mostly", function()
        for _, period in ipairs { math.huge, 15 } do
          local calls = 0
          local row = row_of(function(x, y)
            calls = calls + 1
            return (y:get(1) ~= x:get(1) or calls % period == 0) and work(x, y)
          end, nil, role)
          assert.same({ "wrong", "skipped_work" }, { row.status, row.cause, row.median_us })
          assert.matches("skips work when the output holds the answer", row.reason)
        end
      end)
    end

    it("rejects one that works only at first in each output, and then once in fifteen", function()
      local calls = setmetatable({}, { __mode = "k" })
      local row = row_of(function(x, y)
        calls[y] = (calls[y] or 0) + 1
        return (calls[y] <= 2 or calls[y] % 15 == 0) and work(x, y)
      end)
      assert.same({ "wrong", "skipped_work" }, { row.status, row.cause })
      assert.matches("unwritten on some calls", row.reason)
    end)

    it("warns where the check could not have failed", function()
      local row = row_of(work, function()
        return { ok = true, vacuous = true }
      end)
      assert.same({ "ok", true }, { row.status, has_warning(row, "vacuous") })
    end)
  end)
end
