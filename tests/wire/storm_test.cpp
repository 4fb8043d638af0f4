#include "../stress/effort.h"
#include "lan.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("storm");

// Each machine keeps one fabric throughout, so whatever a round leaks or damages stays.
TEST_CASE("data stays right on a lossy wire while neighbours are stopped and killed") {
  const uint64_t rounds = stress::amount(5, 300);
  on_lan(R"sh(RANDOM=$SEED
    rule='{"on": "packet", "do": "drop", "probability": 0.002}'
    for host in 1 2 3; do
      at $host shadowverbs run --wire eth0 --fabric storm --seed $SEED \
        --trace "{\"version\": 1, \"time_scale\": 0.1, \"faults\": [$rule]}" -- \
        sh -c 'touch /dev/shm/up; sleep infinity' &
      until [[ -e /run/shm$host/up ]]; do kill -0 $!; sleep 0.01; done
    done
    on() { at $1 shadowverbs run --timeout 100 --fabric storm "${@:2}"; }
    listen() {
      on 1 --server "$1" -- touch /run/listening &
      until rm /run/listening 2>/dev/null; do kill -0 $!; sleep 0.01; done
    }
    for ((round = 1; round <= ROUNDS; ++round)); do
      checked=() victims=()
      listen "ib_write_bw -R -F -D 60 -p $((20000 + round))" &>/dev/null
      victims+=($!)
      on 2 -- ib_write_bw -R -F -D 60 -p $((20000 + round)) 192.0.2.1 &>/dev/null &
      victims+=($!)
      for host in 2 3; do
        export PROBE_PORT=$((host * 1000 + round))
        listen 'wire_probe data' >/dev/null
        checked+=($!)
        on $host -- wire_probe data 192.0.2.1 >/dev/null &
        checked+=($!)
      done
      for signal in STOP CONT KILL; do
        sleep 0.0$((RANDOM % 10))
        pkill -$signal -n -x ib_write_bw || true
      done
      for job in "${checked[@]}"; do wait $job; done
      while pkill -KILL -x ib_write_bw; do sleep 0.01; done
      wait "${victims[@]}" || true
    done
    echo "$ROUNDS rounds passed")sh",
         {"rounds passed"}, 3,
         {"ROUNDS=" + std::to_string(rounds), "SEED=" + std::to_string(stress::seed())},
         std::chrono::minutes(4 + (rounds / 10)));
}

}  // namespace
}  // namespace sv::test
