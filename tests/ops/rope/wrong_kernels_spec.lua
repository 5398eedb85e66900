local devices = require "support.devices"
local set_default = require("ropelab.base.device").set_default
local rl = require "ropelab"
local settings = require "ropelab.base.settings"
local wrong = require "support.wrong_kernels"

local SEQ = 21

for device, title in devices.each "a wrong kernel" do
  describe(title, function()
    local rope, default_device = rl.rope { head_dim = 16 }, nil

    before_each(function()
      default_device = rl.default_device()
      set_default(device)
    end)

    after_each(function()
      set_default(default_device)
      settings.failed = false
    end)

    local function right(x, y)
      wrong.rotate(rope, x, y)
    end

    -- The tensors of a sweep's point, with the right answer left in the output.
    local function new_job(kernel)
      local point = { batch = 2, seq = SEQ, heads = 2, head_dim = 16, past = wrong.OFFSET }
      point.dtype = kernel.dtype
      local job = rl.rope_case { impls = { "fused" } }(point)
      for i, tensor in ipairs(job.args) do
        job.args[i] = tensor:narrow(2, 1, kernel.tokens or SEQ)
      end
      assert.matches(device, job.args[1].device)
      job.args[1]:copy(job.args[1] * (kernel.scale or 1))
      right(unpack(job.args))
      return job
    end

    for _, kernel in ipairs(wrong.kernels) do
      it("gets no time from a sweep: " .. kernel.name, function()
        local function case()
          local job = new_job(kernel)
          local check = job.check
          job.impls = { { "wrong", kernel.make(rope) }, { "right", right } }
          job.skip, job.check =
            nil, function(before, after)
              return check(before, after, "fused")
            end
          return job
        end
        local row, control = unpack(rl.sweep({ case = case, mode = "wall", budget_us = 200 }).rows)
        assert.equal("wrong", row.status, row.reason)
        assert.is_nil(row.median_us or row.gbps or row.copy_ratio or row.ratio)
        assert.matches(kernel.says or "elements are outside", row.reason)
        assert.not_matches("\n", row.reason)
        if kernel.cause then
          assert.equal(kernel.cause, row.cause)
        end
        assert.equal(kernel.tokens == 0, row.cause == nil)
        assert.equal(kernel.tokens == 0 and "wrong" or "ok", control.status, control.reason)
      end)

      it("fails the assertion: " .. kernel.name, function()
        local x, y = unpack(new_job(kernel).args)
        local options = { offset = wrong.OFFSET, out = y }
        assert.error_matches(function()
          assert.rope_matches(rope, x, kernel.make(rope), options)
        end, "expected a match.*" .. (kernel.says or kernel.cause or "elements"))
        if kernel.tokens ~= 0 then
          assert.rope_matches(rope, x, right, options)
        end
      end)
    end
  end)
end
