local inspect = require "ropelab.kernel.inspect"
local ptx = require "ropelab.kernel.ptx"

local TEXT = [[
.extern .func absent(.param .b32 a);
.func (.param .b32 result) put(.param .b64 to) { st.v2.f32 [%rd1], {%f1, %f2}; ret; }
.entry other() { st.global.v4.f32 [%rd1], {%f1, %f2, %f3, %f4}; }
.visible .entry k(.param .u64 x) .maxntid 64, 1, 1
{
  .reg .pred %p<2>; // ld.global.v8.f32;
  .loc 1 2 3
$L__BB0_1:
  @!%p1 ld.global.L1::no_allocate.u16 %rs1, [%rd1];
  { .reg .b16 low; /* st.global.b128; */ mov.b32 {low, _}, %r1; }
  ld.shared.v4.f32 {%f1, %f2, %f3, %f4}, [%r2];
  cp.async.ca.shared.global [%r2], [%rd1], 8;
  call.uni (result), put, (to);
}
]]

describe("the PTX reader", function()
  it("finds each instruction behind comments, directives, labels and predicates", function()
    local found = {}
    for i, each in ipairs(ptx.instructions(ptx.bodies(TEXT).k)) do
      found[i] = each.operation .. " " .. each.modifiers
    end
    assert.same({
      "ld .global.L1::no_allocate.u16",
      "mov .b32",
      "ld .shared.v4.f32",
      "cp .async.ca.shared.global",
      "call .uni",
    }, found)
  end)

  it("gives the global accesses and the spills of a kernel and of what it calls", function()
    local line = "Function properties for %s\n 0 bytes stack frame, %d bytes spill stores, "
      .. "0 bytes spill loads\n"
    local log = line:format("k", 4) .. line:format("put", 8) .. line:format("other", 16)
    assert.same({
      load_bits = 64,
      store_bits = 64,
      loads = { [16] = 1, [64] = 1 },
      stores = { [64] = 1 },
      spill_bytes = 12,
    }, inspect.code { ptx = TEXT, symbol = "k", log = log })
  end)
end)
