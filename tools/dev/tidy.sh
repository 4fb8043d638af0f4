#!/usr/bin/env bash
# tidy.sh FILE: runs clang-tidy on it, unless the same text has passed before.
set -euo pipefail
file=$1
passes=${XDG_CACHE_HOME:-$HOME/.cache}/shadowverbs/tidy

# The project's headers that it includes. System headers are not searched, which makes this quick.
own_headers() {
  local layers=(build/layers/*)
  c++ -x c++ -std=c++20 -MM -MG -nostdinc "${layers[@]/#/-I}" -Itests "$file" 2>/dev/null |
    tr ' ' '\n' | while read -r header; do
    if [[ -f $header ]]; then echo "$header"; fi
  done || true
}

mapfile -t inputs < <(own_headers)
key=$({ clang-tidy --version | grep -i version; cat .clang-tidy "$file" "${inputs[@]}"; } | sha256sum)
pass=$passes/${key%% *}
[[ -e $pass ]] && exit 0

if ! output=$(clang-tidy --quiet -p build --extra-arg=-Wno-unknown-warning-option "$file" 2>&1); then
  echo "$output" | grep -v ' warnings\? generated'
  exit 1
fi
mkdir -p "$passes"
touch "$pass"
