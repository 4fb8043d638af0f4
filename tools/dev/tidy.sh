#!/usr/bin/env bash
# tidy.sh FILE: runs clang-tidy on it, unless the same text has passed before.
set -euo pipefail
file=$1
passes=${XDG_CACHE_HOME:-$HOME/.cache}/shadowverbs/tidy
# From release 22 it passes over system headers, which makes it four times as fast.
tidy=$(command -v clang-tidy-22 || echo clang-tidy)

# The project's headers that it includes. System headers are not searched, which makes this quick.
own_headers() {
  local folders
  mapfile -t folders < <(grep "\"command\".*/$file\"" build-lint/compile_commands.json |
    grep -o -- ' -I[^ ]*' | cut -c2-)
  c++ -x c++ -std=c++20 -MM -MG -nostdinc "${folders[@]}" "$file" 2>/dev/null |
    tr ' ' '\n' | while read -r header; do
    if [[ -f $header ]]; then echo "$header"; fi
  done || true
}

mapfile -t inputs < <(own_headers)
key=$({ "$tidy" --version | grep -i version; cat .clang-tidy "$file" "${inputs[@]}"; } | sha256sum)
pass=$passes/${key%% *}
[[ -e $pass ]] && exit 0

# The compilers' own warnings are the build's business.
if ! output=$("$tidy" --quiet -p build-lint --extra-arg=-w "$file" 2>&1); then
  echo "$output" | grep -v ' warnings\? generated'
  exit 1
fi
mkdir -p "$passes"
touch "$pass"
