# A user's project. It takes shadowverbs from GIT_URL if that is set, and finds it otherwise.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(shadowverbs GIT_REPOSITORY "${GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(shadowverbs)
else()
  find_package(shadowverbs 0.1 REQUIRED)
endif()

enable_testing()
add_executable(allocate allocate.c)
target_link_libraries(allocate PRIVATE ibverbs shadowverbs::control)

shadowverbs_add_test(NAME plain COMMAND allocate succeeds CHECK)
shadowverbs_add_test(NAME own_trace COMMAND allocate fails TRACE no-domain.json)
shadowverbs_add_test(NAME rule_never_fires COMMAND true TRACE no-domain.json)
set_tests_properties(rule_never_fires PROPERTIES PASS_REGULAR_EXPRESSION "never fired")

shadowverbs_add_test(NAME words_stay_words COMMAND printf "<%s>\\n" "c;d"
                     SERVER printf "<%s>\\n" "it's $HOME;" OPTIONS --wait-for nothing)
set_tests_properties(words_stay_words PROPERTIES PASS_REGULAR_EXPRESSION "<it's [$]HOME.>"
                                                 FAIL_REGULAR_EXPRESSION "<c>")

# They run at once, on the same port of the connection manager.
foreach(seed RANGE 1 4)
  shadowverbs_add_test(NAME rping_${seed} SERVER rping -s -a 127.0.0.1 -C 3
                       COMMAND rping -c -a 127.0.0.1 -C 3 -V
                       TRACE slow-network SEED ${seed} PROFILE roce TIMEOUT 100)
  shadowverbs_add_test(NAME pingpong_${seed} SERVER ibv_rc_pingpong -n 9 -p {port}
                       COMMAND ibv_rc_pingpong -n 9 -p {port} localhost SCHEDULE lazy)
endforeach()
