// A server and a client, as two runs on one shared fabric.
#pragma once

#include <cstdint>

#include "support/process.h"

namespace sv::test {

// A TCP port that nothing uses, and that no other running test has been given.
uint16_t free_port();
bool is_listening(uint16_t port);

std::string unique_fabric_name();

struct Pair {
  Words server;
  Words client;
  uint16_t port = 0;  // the client starts once this TCP port listens; 0: at once
  Words options;      // of `shadowverbs run`, given to both
  Launch launch{.unprivileged = true};
  bool stop_server = false;  // when the client ends, without waiting for it to end by itself
};

struct PairResult {
  Result server;
  Result client;
};
std::ostream& operator<<(std::ostream& stream, const PairResult& result);

// A server whose client has failed gets five more seconds.
PairResult run_pair(const Pair& pair);

}  // namespace sv::test
