# shellcheck shell=bash
# Sanitized builds, for ./dev. Stock programs cannot load a sanitized provider, so these run the
# suites that bring their own.

# sanitize [KIND [CTEST ARGUMENT...]]
sanitize() {
  local kind=${1:-} flags suites=(shadow conformance stress) suite status=0
  shift || true
  case $kind in
    "")
      sanitize address
      sanitize thread
      return
      ;;
    address)
      flags="-fsanitize=address,undefined -fno-sanitize-recover=all"
      suites+=(trace transport network cm explore)
      ;;
    thread) flags="-fsanitize=thread" ;;
    *)
      echo "dev: '$kind' is neither 'address' nor 'thread'" >&2
      return 2
      ;;
  esac
  # Instrumented code draws false warnings from GCC; the plain build is the one held to -Werror.
  configure "build-$kind" -DSHADOWVERBS_BUILD_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize \
    -DSHADOWVERBS_WERROR=OFF \
    "-DCMAKE_CXX_FLAGS=$flags -O1 -g1" "-DCMAKE_C_FLAGS=$flags -O1 -g1"
  export LSAN_OPTIONS="suppressions=$PWD/tests/leaks.supp:print_suppressions=0"
  suites=("${suites[@]/#/tests/}")
  build "build-$kind" shadowverbs "${suites[@]/%//all}"
  for suite in "${suites[@]}"; do
    run_tests "build-$kind/$suite" -LE slow "$@" || status=1
  done
  return "$status"
}
