#include "stack.h"

#include <doctest/doctest.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace sv::test {
namespace {

constexpr int kSkipped = 77;

// The client's own status is kept.
constexpr const char* kShowCounters = R"(
status=$?
for name in counters/port_rcv_data counters/multicast_rcv_packets hw_counters/rx_write_requests \
    hw_counters/rx_read_requests hw_counters/rx_atomic_requests; do
  read -r value < /sys/class/infiniband/shadow0/ports/1/$name
  echo "counter ${name#*/} $value"
done
exit $status)";

Words isolated(const Words& command) {
  const std::string set_up =
      std::string(
          "PATH=$PATH:/usr/sbin:/sbin && ip link set lo up && "
          "ip link add near type veth peer name far && ip link set near addrgenmode none up && "
          "ip link set far addrgenmode none up && ip address add ") +
      kNamespaceAddress + "/24 dev near && exec \"$@\"";
  Words words{"unshare", "--user", "--map-root-user", "--net", "sh", "-c", set_up, "sh"};
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

[[noreturn]] void skip(const std::string& reason) {
  std::printf("SKIPPED: %s\n", reason.c_str());
  std::exit(kSkipped);
}

}  // namespace

Words in_namespace(const Words& command) {
  static const Result trial = run(isolated({"true"}));
  if (trial.status != 0) skip("cannot make a network namespace with a veth pair: " + trial.err);
  return isolated(command);
}

void require_program(const std::string& program) {
  if (!is_installed(program)) skip(program + " is not installed");
}

uint64_t Outcome::counter(const std::string& name) const {
  const std::string label = "counter " + name + " ";
  const size_t at = out.find(label);
  if (at == std::string::npos) throw std::runtime_error("the counter " + name + " was not read");
  return std::stoull(out.substr(at + label.size()));
}

Outcome run_job(const Job& job) {
  Words options = job.options;
  options.insert(options.end(), {"--timeout", "60"});
  if (!job.server.empty()) options.insert(options.end(), {"--server", job.server});
  const Words command = on_device({"sh", "-c", job.client + kShowCounters}, options);
  return {run(job.isolated ? in_namespace(command) : command, {.timeout = std::chrono::seconds(90),
                                                               .environment = job.environment,
                                                               .unprivileged = !job.isolated})};
}

Outcome check_job(const Job& job, uint64_t least_bytes) {
  Job checked = job;
  checked.options.emplace_back("--check");
  for (const std::string& id : job.true_findings) {
    checked.options.insert(checked.options.end(), {"--suppress", id});
  }
  const std::array outcomes{run_job(job), run_job(checked)};
  for (const Outcome& outcome : outcomes) {
    INFO(static_cast<const Result&>(outcome));
    CHECK(outcome.status == 0);
    CHECK(outcome.bytes_received() >= least_bytes);
  }
  return outcomes[0];
}

}  // namespace sv::test
