-- Random chains of operations, run on f32 or 16-bit tensors, must lie within their own bounds.
local devices = require "support.devices"
local helpers = require "check.bound.helpers"
local rl = require "ropelab"

local KEEP = { keep = true }

-- stylua: ignore
local STEPS = {
  "a + b", "a - b", "a * b", "a / b", "-a", "a + 1 / 3", "0.1 * a", "a ^ 2", "a ^ 3", "a ^ -1",
  "a:abs() ^ 0.3", "(a:abs() + 0.5) ^ b:tanh()", "a:exp()", "a:abs():log()", "a:abs():sqrt()",
  "a:abs():rsqrt()", "a:tanh()", "a:sigmoid()", "a:erf()", "a:sin()", "a:cos()", "a:floor()",
  "(a + 1000) - 1000", "a:clamp(-0.3, 0.7)", "rl.maximum(a, b)", "rl.minimum(a, b)",
  "rl.where(a:lt(b), a, b * 2)", "a:ge(b) * b", "rl.where(a:gt(0), b, -math.huge):exp()",
  "a:to({ dtype = 'bf16' }):to { dtype = a.dtype }",
  "a:to({ dtype = 'i8' }):to { dtype = a.dtype }",
  "a:transpose(1, 2)", "a:matmul(b)", "b - a:max(-1, KEEP):to { dtype = a.dtype }",
  "b * a:sum(1, KEEP):to { dtype = a.dtype }", "b + a:mean(-1, KEEP):to { dtype = a.dtype }",
  "rl.cat({ a, b }, 1):narrow(1, 4, 8)",
  "a:round()", "a:cumsum(1):to { dtype = a.dtype }",
}

-- The chain calls `seen` with each result.
local function draw_chain(seed)
  local draws = rl.randint({ 6, 3 }, 0, 2 ^ 20, { device = "cpu", seed = seed }):totable()
  local lines = { "local rl, KEEP, t, seen = ...", "local v, a, b = { t.x, t.w }" }
  for i, drawn in ipairs(draws) do
    local a, b = i + 1 - drawn[2] % 2, drawn[3] % (i + 1) + 1
    local line = "a, b = v[%d], v[%d]; v[%d] = %s; seen(v[%d])"
    lines[#lines + 1] = line:format(a, b, i + 2, STEPS[drawn[1] % #STEPS + 1], i + 2)
  end
  local text = table.concat(lines, "\n") .. "\nreturn v[#v]"
  return assert(loadstring(text)), text
end

local CONTENTS = { "ordinary", "tiny", "hundreds", "shifted", "outliers" }

for device, title in devices.each "a drawn expression" do
  describe(title, function()
    for dtype, arithmetic in pairs { f32 = "exact", bf16 = "dtype", f16 = "dtype" } do
      it("lies within its bound in " .. dtype, function()
        local cases, judged = tonumber(os.getenv "ROPELAB_CHAINS") or 150, 0
        for seed = 1, cases do
          local chain, text = draw_chain(seed)
          local t = {
            x = helpers.draw({ 8, 8 }, CONTENTS[seed % 5 + 1], dtype, seed, device),
            w = helpers.draw({ 8, 8 }, "ordinary", dtype, seed + 3, device),
          }
          -- The bound does not follow a kernel through an overflow.
          local finite = true
          local got = chain(rl, KEEP, t, function(result)
            finite = finite and result:abs():max() < math.huge
          end)
          if finite then
            local expected = helpers.expect(function(s)
              return chain(rl, KEEP, s, type)
            end, t, { arithmetic = arithmetic, dtype = dtype })
            if expected.want:ne(expected.want):sum() == 0 then
              local verdict = helpers.judge(got, expected)
              assert(verdict.ok, ("seed %d\n%s\n%s"):format(seed, text, tostring(verdict)))
              judged = judged + (verdict.vacuous and 0 or 1)
            end
          end
        end
        assert.is_true(judged > cases / 2, judged)
      end)
    end
  end)
end
