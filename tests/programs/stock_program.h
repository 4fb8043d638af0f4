// Runs a program of ibverbs-utils or perftest as a server and as its client.
#pragma once

#include <cstdint>
#include <vector>

#include "support/pair.h"

namespace sv::test {

// Both get `command`, a free TCP port, and `options` for `shadowverbs run`.
PairResult run_both_sides(const Words& command, const Words& options = {});

// The message sizes for which perftest printed a row of results.
std::vector<uint64_t> measured_sizes(const Result& result);

// Each asserts that both sides succeed, that shadowverbs has nothing to say, and that the client
// reports the work asked of it.
void check_pingpong(Words command, const Words& options = {});
void check_perftest(const Words& command, const std::vector<uint64_t>& sizes,
                    const Words& options = {});

}  // namespace sv::test
