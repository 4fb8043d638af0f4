#!/usr/bin/env bash
# actionlint reads an action only as a workflow uses it, so this makes such a workflow.
set -euo pipefail
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
mkdir -p "$project/.git" "$project/.github/workflows" "$project/shadowverbs"
cp action.yml "$project/shadowverbs/"
cat >"$project/.github/workflows/use.yml" <<'END'
on: push
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - id: shadowverbs
        uses: ./shadowverbs
        with:
          trace: faults.json
          profile: roce
          run: ctest
      - run: echo "$PREFIX"
        env:
          PREFIX: ${{ steps.shadowverbs.outputs.prefix }}
END
cd "$project"
actionlint
