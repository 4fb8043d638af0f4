# shellcheck shell=bash
# Configuring and building, for ./dev.

jobs=${SHADOWVERBS_JOBS:-$(nproc)}

# configure FOLDER [CMAKE FLAG...]
configure() {
  local folder=$1 flags output
  shift
  read -ra flags <<<"${SHADOWVERBS_CMAKE_FLAGS:-}"
  # A folder that is already configured keeps its generator.
  [[ -f $folder/CMakeCache.txt ]] || flags+=(-G Ninja)
  if ! output=$(cmake -S . -B "$folder" "${flags[@]}" "$@" 2>&1); then
    echo "$output" >&2
    return 1
  fi
}

# build FOLDER [TARGET...]
build() {
  local folder=$1
  shift
  cmake --build "$folder" -j "$jobs" ${1:+--target "$@"}
}
