# shellcheck shell=bash
# Sanitized builds, for ./dev. Stock programs cannot load a sanitized provider, so these run the
# suites that bring their own.

sanitize() {
  local kinds=("$@") kind flags suites
  ((${#kinds[@]})) || kinds=(address thread)
  for kind in "${kinds[@]}"; do
    case $kind in
      address)
        flags="-fsanitize=address,undefined -fno-sanitize-recover=all"
        suites=(conformance stress)
        ;;
      thread)
        flags="-fsanitize=thread"
        suites=(conformance stress)
        ;;
      *)
        echo "dev: '$kind' is neither 'address' nor 'thread'" >&2
        return 2
        ;;
    esac
    configure "build-$kind" -DSHADOWVERBS_BUILD_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize \
      "-DCMAKE_CXX_FLAGS=$flags -O1 -g1" "-DCMAKE_C_FLAGS=$flags -O1 -g1"
    for suite in "${suites[@]}"; do
      build "build-$kind" "tests/$suite/all"
      run_tests "build-$kind/tests/$suite" -LE slow
    done
  done
}
