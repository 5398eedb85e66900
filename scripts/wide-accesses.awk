# Reads PTX, and fails unless the 16-byte fused and copy kernels move their data 128 bits at a time.
#
# Angle tables are read with wide loads too, so counting those would prove nothing. A load is known
# to be of the data when moves alone lead from it to a store, as for channels that do not rotate.

# The vectors that one thread of this kernel must move, or 0 if it is not a 16-byte kernel.
function vectors_of(name,    arguments) {
  if (name ~ /copy_kernelI5uint4/)
    return 1
  if (!match(name, /(fused|direct)_kernelI(fLi4|(6__half|13__nv_bfloat16)Li8)ELi[0-9]+/))
    return 0
  # The four-head kernels, for swapped tensors, have several sets of accesses to choose among.
  if (substr(name, RSTART, RLENGTH) ~ /ELi4$/) {
    unchecked++
    return 0
  }
  fused++
  return 2 * arguments[split(substr(name, RSTART, RLENGTH), arguments, "Li")]
}

function is_wide(instruction) {
  return instruction ~ /\.(v4\.[bfsu]32|v2\.[bfsu]64|b128)$/
}

# Sets `registers` to the line's operands, less any address, and returns their number.
function read_registers(    text) {
  text = $0
  sub(/^[^%[{]*/, "", text)
  sub(/\[.*\]/, "", text)
  gsub(/[{},;]/, " ", text)
  return split(text, registers, " ")
}

function follow(register,    origins, count) {
  if (register in seen)
    return
  seen[register] = 1
  if (register in loaded_at)
    data_loads[loaded_at[register]] = 1
  for (count = split(moved_from[register], origins, " "); count > 0; count--)
    follow(origins[count])
}

function judge(    register, line, loads, narrow) {
  for (register in stored)
    follow(register)
  for (line in data_loads)
    if (line in wide_at) loads++; else narrow++
  # Every channel of a direct kernel rotates, and its other wide loads are its 8-byte frequencies.
  if (kernel ~ /direct_kernel/)
    loads = wide_loads - (kernel ~ /direct_kernelIf/ ? 2 : 4)
  if (loads < vectors || stores < vectors || narrow) {
    printf "%s lost its wide accesses: %d loads and %d stores of 128 bits, where %d of each are " \
      "due, and %d narrower loads\n", kernel, loads, stores, vectors, narrow
    failed = 1
  }
}

/\.entry / {
  kernel = $NF
  sub(/\(.*/, "", kernel)
  vectors = vectors_of(kernel)
  stores = wide_loads = 0
  split("", seen); split("", stored); split("", moved_from)
  split("", loaded_at); split("", wide_at); split("", data_loads)
}
!vectors { next }
{ sub(/^[ \t]*@!?%p[0-9]+/, "") }
$1 ~ /^ld\./ && $1 !~ /param|const/ {
  for (i = read_registers(); i > 0; i--) loaded_at[registers[i]] = NR
  if (is_wide($1)) wide_at[NR] = ++wide_loads
}
$1 ~ /^st\./ && $1 !~ /param|local/ && is_wide($1) {
  stores++
  for (i = read_registers(); i > 0; i--) stored[registers[i]] = 1
}
$1 ~ /^(mov|selp)\./ {
  for (i = read_registers(); i > 1; i--)
    moved_from[registers[1]] = moved_from[registers[1]] " " registers[i]
}
/^}/ { judge(); vectors = 0 }
END {
  print fused + 0 " fused kernels checked for wide accesses" \
    (unchecked ? ", and " unchecked " for swapped heads and channels skipped" : "")
  exit failed || !fused
}
