#!/usr/bin/env bash
# The steps of action.yml.
set -euo pipefail
prefix=$RUNNER_TEMP/shadowverbs

if [[ $1 == install ]]; then
  if [[ ! -x $prefix/bin/shadowverbs ]]; then
    "$GITHUB_ACTION_PATH/dev" build
    cmake --install "$GITHUB_ACTION_PATH/build" --prefix "$prefix" >/dev/null
  fi
  echo "$prefix/bin" >>"$GITHUB_PATH"
  echo "CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}" >>"$GITHUB_ENV"
  echo "prefix=$prefix" >>"$GITHUB_OUTPUT"
  exit
fi

flags=()
[[ -z $INPUT_TRACE ]] || flags+=(--trace "$INPUT_TRACE")
[[ -z $INPUT_PROFILE ]] || flags+=(--profile "$INPUT_PROFILE")
case $INPUT_CHECK in
  true) flags+=(--check) ;;
  false) ;;
  *)
    echo "shadowverbs: the input 'check' is '$INPUT_CHECK', not 'true' or 'false'" >&2
    exit 125
    ;;
esac
exec "$prefix/bin/shadowverbs" run "${flags[@]}" -- bash -eo pipefail -c "$INPUT_RUN"
