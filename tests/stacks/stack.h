// Runs stock programs, and asks the device how much went through it.
#pragma once

#include <cstdint>
#include <string>

#include "support/process.h"

namespace sv::test {

struct Job {
  std::string server;  // shell commands, in which {port} is a free port; the server may be empty
  std::string client;
  Words options;  // of `shadowverbs run`
  Words environment;
  // In a network namespace of its own, which has kNamespaceAddress on a veth pair. Where none can
  // be made, the test program says so and exits with status 77.
  bool isolated = false;
  Words true_findings;  // ids; docs/stacks.md has the evidence for each
};

inline constexpr const char* kNamespaceAddress = "198.51.100.1";
inline constexpr int kTimedOut = 124;

struct Outcome : Result {
  // As it stood in sysfs when the client ended. Throws if it was not read.
  uint64_t counter(const std::string& name) const;
  uint64_t bytes_received() const { return 4 * counter("port_rcv_data"); }
};

// These two exit with status 77, as for an isolated job, if the test cannot run here.
Words in_namespace(const Words& command);
void require_program(const std::string& program);

Outcome run_job(const Job& job);

// The job must pass, with at least this much payload received by the device. It then runs again
// under --check, which must find nothing but its true_findings.
Outcome check_job(const Job& job, uint64_t least_bytes);

}  // namespace sv::test
