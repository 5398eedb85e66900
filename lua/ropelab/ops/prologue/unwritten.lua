-- Outputs that are right but for rows which the kernel skipped.
local elementwise = require "ropelab.tensor.elementwise"
local judge = require "ropelab.ops.prologue.judge"
local merge = require("ropelab.base.tables").merge

local F64 = { dtype = "f64" }

---@param wrong ropelab.Judged
---@param got ropelab.Tensor its output in f64
---@param is_stale ropelab.Tensor for each element
---@param held string
---@return ropelab.PrologueCause? # if every mismatch lies in a row that is all stale
local function in_stale_rows(wrong, got, is_stale, held)
  local skipped = is_stale:min(-1, { keep = true }):gt(0)
  local mended = elementwise.where(skipped, wrong.want, got)
  if not judge.output(merge(wrong, { got = mended:to { dtype = wrong.got.dtype } })).ok then
    return nil
  end
  local template = skipped:min() == 1 and "All of %s holds %s, as if it was never written."
    or "Whole rows of %s hold %s, as if they were never written. Its other rows are right."
  return { cause = "unwritten", finding = template:format(wrong.name, held) }
end

---@param rows ropelab.Rows
---@param wrong ropelab.Judged one of its outputs that failed
---@return ropelab.PrologueCause?
return function(rows, wrong)
  local got, fill = wrong.got:to(F64), assert(judge.output(wrong).worst).got
  if got.shape[#got.shape] < 2 then
    return nil
  elseif fill ~= fill then
    return in_stale_rows(wrong, got, got:ne(got), "NaN")
  end
  -- With no norm, the input is also what a position of 0 gives, and RoPE's search tells them apart.
  local could_be_input = rows.norm and wrong.name == rows.names.out
  return in_stale_rows(wrong, got, got:eq(fill), ("%g"):format(fill))
    or could_be_input and in_stale_rows(wrong, got, got:eq(rows.x:to(F64)), "the input")
    or nil
end
