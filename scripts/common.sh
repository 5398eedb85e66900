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

# Unpacks a Debian package into a folder, and leaves the system's own packages alone.
unpack_package() {
  local package=$1 folder=$2 scratch
  [[ ! -d $folder ]] && command -v apt-get >/dev/null || return 0
  say "unpacking $package into $folder"
  mkdir -p "$(dirname "$folder")"
  scratch=$(mktemp -d "$folder.XXXXXX")
  (
    cd "$scratch"
    # Lists of its own need no root, and are never stale.
    mkdir -p lists/partial
    apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o Dir::Cache=/nonexistent
      -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update || say "apt-get update failed; trying anyway"
    "${apt[@]}" download "$package" && dpkg-deb -x ./*.deb files
  ) >&2 </dev/null && { mv -T "$scratch/files" "$folder" || true; } # another job may be first
  rm -rf "$scratch"
  [[ -d $folder ]] || die "could not download $package"
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  command -v dpkg-query >/dev/null || return 0 # elsewhere, CMake names what it cannot find
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local install=(apt-get install -y --no-install-recommends "${missing[@]}")
  if ((EUID != 0)); then
    sudo -n true 2>/dev/null || die "some packages are missing. Install them, then try again:
  sudo apt-get update && sudo ${install[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq >&2 </dev/null || say "apt-get update failed; trying anyway"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive "${install[@]}" -qq >/dev/null </dev/null ||
    die "could not install ${missing[*]}"
}

# Configures every time, so that a CUDA Toolkit that came or went is noticed.
configure() {
  local log options=(-S "$root" -B "$build_dir" "${cmake_options[@]}")
  [[ -f $build_dir/CMakeCache.txt ]] || options+=(-G Ninja)
  [[ -z ${ROPELAB_CUDA:-} ]] || options+=("-DROPELAB_CUDA=$ROPELAB_CUDA")
  if ! log=$(cmake "${options[@]}"); then
    echo "$log"
    die "CMake could not configure $build_dir"
  fi
  [[ -x $build_dir/ropelab ]] || sed -n 's/^-- \(ropelab: \)/\1/p' <<<"$log"
}

# Sets up, then builds the named targets, or all. Silent when there is nothing to do.
build() {
  "$root/scripts/setup"
  mkdir -p "$build_dir"
  (
    flock 9 || true # jobs started together take turns, where the file system has locks
    configure
    cmake --build "$build_dir" ${1:+--target} "$@" |
      sed -u '/Re-checking globbed directories/d; /no work to do/d'
  ) 9>"$build_dir/.lock" >&2 </dev/null
}
