-- What to say of a file from torch.save. It is a pickle, which only Python can read.
local pickles = {}

---The first bytes of the format that PyTorch wrote before 1.6. Later files are zip archives.
pickles.OLD_MAGIC = "\128\2\138\10\108\252\156\70\249\32\106\168\80\25"

-- A lone tensor is called x, and those of a list or a tuple 0, 1 and so on.
local CONVERSION = "import sys,torch,safetensors.torch as s; t=torch.load(sys.argv[1],'cpu'); "
  .. "t={'x':t} if torch.is_tensor(t) else t if isinstance(t,dict) else dict(enumerate(t)); "
  .. "s.save_file({str(k):v.detach().contiguous().clone() for k,v in t.items() "
  .. "if torch.is_tensor(v)},sys.argv[2])"

---@param word string
---@return string
local function shell_word(word)
  return word:find "^[%w_./-]+$" and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param path string
---@return string # ends in a command that converts the file
function pickles.advice(path)
  local target = path:gsub("%.%w+$", "") .. ".safetensors"
  local template = 'this is a file of torch.save; convert it with\n  python -c "%s" %s %s'
  return template:format(CONVERSION, shell_word(path), shell_word(target))
end

return pickles
