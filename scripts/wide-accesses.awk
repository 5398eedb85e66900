# Reads PTX, and fails unless the copy kernel, and each fused kernel with vectors of 8 or 16 bytes,
# moves its data in whole vectors.
#
# Tables of angles are read with wide loads too, so counting those would prove nothing. A load is of
# the data when at most one multiplication leads from it to a store. An angle passes through two:
# by the amplitude, and by the data.

# Sets what this kernel must do: `vectors` accesses each way of `vector_bytes`, and none narrower
# than `least_bytes`. It leaves `vectors` 0 for a kernel that is not a fast path.
function read_duties(name,    arguments, element_bytes, heads) {
  vectors = 0
  if (name ~ /copy_kernelI5uint4/) {
    vectors = 1
    vector_bytes = least_bytes = 16
  } else if (match(name, /(fused|direct)_kernelI(f|6__half|13__nv_bfloat16)Li[0-9]+ELi[0-9]+/)) {
    split(substr(name, RSTART, RLENGTH), arguments, "Li")
    element_bytes = arguments[1] ~ /If$/ ? 4 : 2
    heads = arguments[3] + 0
    vector_bytes = least_bytes = element_bytes * arguments[2]
    # Where heads and channels are swapped in memory, a vector is one channel of four heads.
    if (name ~ /fused_kernel/ && heads == 4)
      least_bytes = element_bytes * heads
    if (vector_bytes >= 8) {
      vectors = 2 * heads
      fused++
    }
  }
}

function bytes_of(instruction,    bytes) {
  match(instruction, /[0-9]+$/)
  bytes = substr(instruction, RSTART) / 8
  return match(instruction, /\.v[248]\./) ? bytes * substr(instruction, RSTART + 2, 1) : bytes
}

# Sets `operands` to the line's operands, less any address, and returns their number. The first
# `results` of them are written, unless the line is a store.
function read_operands(    text, unused) {
  text = $0
  sub(/^[ \t]*[^ \t]+[ \t]*/, "", text)
  results = match(text, /^\{[^}]*\}/) ? split(substr(text, 1, RLENGTH), unused, ",") : 1
  sub(/\[.*\]/, "", text)
  gsub(/[{},;]/, " ", text)
  return split(text, operands, " ")
}

function follow(register, products,    origins, count) {
  if (products > 1 || (register, products) in seen)
    return
  seen[register, products] = 1
  for (count = split(loaded_at[register], origins, " "); count > 0; count--)
    data_loads[origins[count]] = 1
  for (count = split(made_from[register], origins, " "); count > 0; count--)
    follow(origins[count], products)
  for (count = split(factors[register], origins, " "); count > 0; count--)
    follow(origins[count], products + 1)
}

function judge_accesses(lines, kind,    line, whole, narrow) {
  for (line in lines) {
    whole += bytes_at[line] == vector_bytes
    narrow += bytes_at[line] < least_bytes
  }
  if (whole < vectors || narrow) {
    printf "%s lost its wide accesses: %d %s of %d bytes, where %d are due, and %d narrower\n", \
      kernel, whole, kind, vector_bytes, vectors, narrow
    failed = 1
  }
}

/\.entry / {
  kernel = $NF
  sub(/\(.*/, "", kernel)
  read_duties(kernel)
  split("", seen); split("", stored); split("", made_from); split("", factors)
  split("", loaded_at); split("", data_loads); split("", data_stores)
}
!vectors { next }
/^}/ {
  for (register in stored)
    follow(register, 0)
  judge_accesses(data_loads, "loads")
  judge_accesses(data_stores, "stores")
  vectors = 0
}
{ sub(/^[ \t]*(\{[ \t]*(\.reg[^;]*;)?|@!?%p[0-9]+)/, "") }
$1 !~ /^[a-z]+[0-9]?\./ || $1 ~ /^(setp|bra|call)|\.(param|const|local|pred)/ { next }
{ count = read_operands() }
# A kernel's only other stores are its reports of bad data, which are 64-bit integers.
$1 ~ /^st\./ {
  if ($1 ~ /^st\.[a-z]+\.[bsu]64$/)
    next
  bytes_at[NR] = bytes_of($1)
  data_stores[NR] = 1
  for (i = 1; i <= count; i++)
    stored[operands[i]] = 1
  next
}
$1 ~ /^ld\./ {
  bytes_at[NR] = bytes_of($1)
  for (i = 1; i <= results; i++)
    loaded_at[operands[i]] = loaded_at[operands[i]] " " NR
  next
}
{
  for (i = 1; i <= results; i++)
    for (j = results + 1; j <= count; j++)
      if ($1 ~ /^(mul|fma)\./ && j <= 3)
        factors[operands[i]] = factors[operands[i]] " " operands[j]
      else
        made_from[operands[i]] = made_from[operands[i]] " " operands[j]
}
END {
  print fused + 0 " fused kernels checked for wide accesses"
  exit failed || !fused
}
