#!/usr/bin/env bash
# fuzz.sh trace|walk|cm|wire [LIBFUZZER FLAG...]: builds one fuzzer with Clang and runs it for ten minutes.
# Its corpus, and any input that fails, stay in build-fuzz/.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
source tools/dev/build.sh

name=${1:-}
seeds=()
program=build-fuzz/tests/${name}_fuzzer
case $name in
  trace) seeds=(traces) ;;
  walk | wire) ;;
  cm) program=build-fuzz/tests/cm/fuzz/cm_fuzzer ;;
  *)
    echo "usage: tests/fuzz/fuzz.sh trace|walk|cm|wire [LIBFUZZER FLAG...]" >&2
    exit 2
    ;;
esac
shift

configure build-fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
  -DSHADOWVERBS_BUILD_TESTS=ON -DSHADOWVERBS_FUZZ=ON \
  "-DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
build build-fuzz "${name}_fuzzer"
mkdir -p "build-fuzz/corpus/$name"
exec "$program" -max_total_time=600 -max_len=4096 -timeout=20 -artifact_prefix=build-fuzz/ "$@" \
  "build-fuzz/corpus/$name" "${seeds[@]}"
