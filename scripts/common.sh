# shellcheck shell=bash
# Shared by the scripts beside it. They report on standard error, leaving standard output to results.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build_dir=${ROPELAB_BUILD_DIR:-$root/build}
# shellcheck disable=SC2034 # for the scripts that source this
tools=$(realpath -m "${ROPELAB_TOOLS:-$root/.tools}")
cmake_options=() # a script may add to these before it builds

say() {
  echo "ropelab: $*" >&2
}

die() {
  say "$@"
  exit 1
}

# shellcheck source=scripts/unpack.sh
source "$root/scripts/unpack.sh"
use_unpacked_packages

# Prints those of the named Debian packages that are not installed.
missing_packages() {
  local package
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      echo "$package"
  done
}

can_install() {
  ((EUID == 0)) || sudo -n true 2>/dev/null
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  command -v dpkg-query >/dev/null || return 0 # elsewhere, CMake names what it cannot find
  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0

  local install=(apt-get install -y --no-install-recommends "${missing[@]}")
  if ((EUID != 0)); then
    can_install || die "some packages are missing. Install them, then try again:
  sudo apt-get update && sudo ${install[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq >&2 </dev/null || say "apt-get update failed; trying anyway"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive "${install[@]}" -qq >/dev/null </dev/null ||
    die "could not install ${missing[*]}"
}

# Prints the oldest glibc that runs all the programs and libraries in a folder.
needed_glibc() {
  { find "$1" -type f \( -perm -u+x -o -name '*.so*' \) -exec objdump -p {} + 2>/dev/null || true; } |
    sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1
}

# Configures every time, so that a CUDA Toolkit that came or went is noticed.
configure() {
  local log options=(-S "$root" -B "$build_dir" "${cmake_options[@]}")
  [[ -f $build_dir/CMakeCache.txt ]] || options+=(-G Ninja)
  [[ -z ${ROPELAB_CUDA:-} ]] || options+=("-DROPELAB_CUDA=$ROPELAB_CUDA")
  if ! log=$(ROPELAB_TOOLS=$tools cmake "${options[@]}"); then
    echo "$log"
    die "CMake could not configure $build_dir"
  fi
  [[ -x $build_dir/ropelab ]] || sed -n 's/^-- \(ropelab: \)/\1/p' <<<"$log"
}

# Sets up, then builds the named targets, or all. Silent when there is nothing to do.
build() {
  ROPELAB_CUDA=${ROPELAB_CUDA:-} "$root/scripts/setup"
  use_unpacked_packages
  mkdir -p "$build_dir"
  (
    flock 9 || true # jobs started together take turns, where the file system has locks
    configure
    cmake --build "$build_dir" ${1:+--target} "$@" |
      sed -u '/Re-checking globbed directories/d; /no work to do/d'
  ) 9>"$build_dir/.lock" >&2 </dev/null
}
