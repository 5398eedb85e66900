# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/common.sh sources this
# Unpacks Debian's and Ubuntu's packages into the tools folder, which needs no root.

# Runs a command while no other job is changing the tools folder, where the file system has locks.
with_tools_lock() {
  mkdir -p "$tools"
  (
    flock 9 || true
    "$@"
  ) 9>"$tools/.lock" >&2 </dev/null
}

# Lets the scripts and their children find what scripts/setup has unpacked for a user without root.
use_unpacked_packages() {
  local prefix=$tools/system
  [[ -f $prefix/packages && :$PATH: != *":$prefix/wrappers:"* ]] || return 0
  PATH=$prefix/wrappers:$PATH:$prefix/usr/bin
  LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$prefix/usr/lib/$(uname -m)-linux-gnu
  export LD_LIBRARY_PATH
}

# Usage: with_apt COMMAND [ARGUMENT...]
# Runs a command in a scratch folder, where `private_apt` has lists of its own, never stale ones.
# It needs the subshell of `with_tools_lock`.
with_apt() {
  apt_folder=$(mktemp -d "$tools/apt.XXXXXX")
  trap 'rm -rf "$apt_folder"' EXIT
  cd "$apt_folder" || exit
  mkdir -p lists/partial
  apt_options=(-qq -o "Dir::State::Lists=$PWD/lists" -o Dir::Cache=/nonexistent
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o "APT::Sandbox::User=$(id -un)")
  update_lists
  "$@"
}

private_apt() {
  apt-get "${apt_options[@]}" "$@"
}

update_lists() {
  private_apt update || say "apt-get update failed; trying anyway"
}

# Points `private_apt` at another release of the distribution, on the same mirror.
switch_release() {
  local mirror
  # shellcheck disable=SC2016 # apt expands this
  mirror=$(private_apt indextargets --format '$(REPO_URI)' "Label: Ubuntu" | sed -n 1p)
  [[ $mirror ]] || die "apt has no source for Ubuntu's own packages"
  echo "deb $mirror $1 main universe" >sources.list
  apt_options+=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-)
  update_lists
}

# Usage: extract FOLDER PACKAGE...
extract() {
  local archive
  private_apt download "${@:2}" || die "could not download ${*:2}"
  mkdir -p "$1/usr/lib"
  ln -sfn usr/lib "$1/lib"
  for archive in ./*.deb; do
    dpkg-deb --fsys-tarfile "$archive" | tar -x --keep-directory-symlink -C "$1"
    rm "$archive"
  done
}

unpack_alone() {
  local package=$1 folder=$2 release=${3:-}
  [[ ! -d $folder ]] || return 0 # another job was first
  [[ -z $release ]] || switch_release "$release"
  # From Debian 13 on, libluajit2 has taken the plain name.
  [[ $(private_apt download --print-uris "$package" 2>/dev/null) ]] ||
    package=${package/libluajit2/libluajit}
  say "unpacking $package${release:+ of Ubuntu $release} into $folder"
  extract files "$package"
  [[ $release != noble || $package != libluajit*-dev ]] ||
    # This archive names two functions of glibc 2.38, which differ only in reading "0b".
    objcopy --redefine-sym __isoc23_strtoul=strtoul --redefine-sym __isoc23_fscanf=__isoc99_fscanf \
      files/usr/lib/*/libluajit-5.1.a
  mkdir -p "$(dirname "$folder")"
  mv -T files "$folder"
}

# Usage: unpack_package PACKAGE FOLDER [UBUNTU_RELEASE]
# Unpacks one package into a folder of its own, and leaves the system's packages alone.
unpack_package() {
  [[ ! -d $2 ]] && command -v apt-get >/dev/null || return 0
  with_tools_lock with_apt unpack_alone "$@"
}

# Points the links that lead out of their package at the unpacked file, or else at the system's.
mend_links() {
  local prefix=$1 link target
  while IFS= read -r -d '' link; do
    target=$(readlink "$link")
    [[ $target == /* ]] || target=$(realpath -ms "$(dirname "${link#"$prefix"}")/$target")
    if [[ -e $prefix$target ]]; then
      ln -sfn "$prefix$target" "$link"
    elif [[ -e $target || -e ${target#/usr} ]]; then
      [[ -e $target ]] || target=${target#/usr}
      ln -sfn "$target" "$link"
    fi
  done < <(find "$prefix" -xtype l -print0)
}

# Makes an unpacked compiler or C library work outside /usr.
relocate_compiler() {
  local prefix=$1 usr=$1/usr triplet name folder program
  triplet=$(uname -m)-linux-gnu
  [[ -e $usr/bin/gcc || -e $usr/bin/g++ || -e $usr/include/stdio.h ]] || return 0
  # libc.so and libm.so are linker scripts, which name archives by their full paths.
  [[ ! -f $usr/lib/$triplet/libc.so ]] || sed -i -E \
    "s#/usr/lib/$triplet/([^ /]+\.a)#\1#g" "$usr/lib/$triplet"/lib[cm].so
  # GCC looks for its parts relative to itself, and only some of them may have been missing.
  for folder in lib libexec; do
    mkdir -p "$usr/$folder"
    cp -rsn "/usr/$folder/gcc" "$usr/$folder" 2>/dev/null || true # fails on skipping a file
  done
  mkdir -p "$prefix/wrappers"
  for name in gcc:cc g++:c++; do
    program=$usr/bin/${name%:*}
    [[ -e $program ]] || cp "/usr/bin/${name%:*}" "$program"
    {
      echo '#!/usr/bin/env bash'
      # shellcheck disable=SC2016 # the wrapper expands these
      printf 'export PATH=$PATH:%q LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}%q\n' \
        "$usr/bin" "$usr/lib/$triplet"
      printf '%q ' exec "$program" "-B$usr/lib/$triplet/" \
        -idirafter "$usr/include/$triplet" -idirafter "$usr/include"
      echo '"$@"'
    } >"$prefix/wrappers/${name%:*}"
    chmod +x "$prefix/wrappers/${name%:*}"
    ln -sf "${name%:*}" "$prefix/wrappers/${name#*:}"
  done
}

# Prints those of the named packages that are neither installed nor unpacked.
absent_packages() {
  missing_packages "$@" | grep -vxFf <(cat "$tools/system/packages" 2>/dev/null) || true
}

unpack_with_dependencies() {
  local prefix=$tools/system plan needed
  plan=$(private_apt install --simulate --no-install-recommends "$@") ||
    die "apt cannot supply $*. On Ubuntu, the universe component must be enabled."
  # An upgrade has its old version in brackets. The system's copy stays in use: two C libraries clash.
  mapfile -t needed < <(sed -n 's/^Inst \([^ ]*\) (.*/\1/p' <<<"$plan")
  mapfile -t needed < <(absent_packages "${needed[@]}")
  ((${#needed[@]} == 0)) || extract "$prefix" "${needed[@]}"
  mend_links "$prefix"
  relocate_compiler "$prefix"
  printf '%s\n' "$@" "${needed[@]}" >>"$prefix/packages" # last, so that an interrupted run is redone
}

unpack_absent() {
  local absent
  mapfile -t absent < <(absent_packages "$@")
  ((${#absent[@]})) || return 0 # another job was first
  [[ $tools =~ ^[[:alnum:]_./+@-]*$ ]] ||
    die "packages cannot work from \"$tools\"; set ROPELAB_TOOLS to a path with no spaces or signs"
  say "without root, so unpacking ${absent[*]} and what they need into $tools/system"
  with_apt unpack_with_dependencies "${absent[@]}"
}

# Installs the missing ones among the named packages, or unpacks them if that is not allowed.
provide_packages() {
  [[ $(absent_packages "$@") ]] || return 0
  if can_install; then
    install_packages "$@"
  else
    with_tools_lock unpack_absent "$@"
    use_unpacked_packages
  fi
}
