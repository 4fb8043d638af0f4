// Runs shell scripts in clusters, with no privilege.
#pragma once

#include <doctest/doctest.h>

#include "skip.h"
#include "support/files.h"
#include "support/process.h"

namespace sv::test {

inline std::string trace_with(const std::string& members) {
  return R"({"version": 1, )" + members + "}";
}

// The script has `on` and `inject` as commands, and ends at the first that fails.
inline Result in_cluster(Words options, const std::string& script) {
  options.insert(options.end(), {"--timeout", "60"});
  const std::string start = R"sh(PATH=$PATH:/usr/sbin:/sbin
    on() { "$0" on "$@"; }
    inject() { "$0" inject "$@" >/dev/null; }
    )sh";
  return run(on_device({"sh", "-ec", start + script, shadowverbs_path()}, options),
             {.unprivileged = true});
}

inline std::string output_in(const Words& options, const std::string& script) {
  const Result result = in_cluster(options, script);
  INFO(result);
  CHECK(result.status == 0);
  return result.out;
}

// The server is on node1 and the client on node2.
inline Result run_pair(Words options, const std::string& server, const std::string& client) {
  options.insert(options.end(), {"--server", server});
  return in_cluster(options, client);
}

inline bool has_namespaces() {
  static const bool has =
      in_cluster({"--hosts", "1", "--network", "namespaces"}, "true").status == 0;
  return has;
}

// What a machine without namespaces gets, and what this one gets.
inline const Words kNetworks{"loopback", "auto"};

inline constexpr const char* kRpingServer = "rping -s -V -C 200 -p {port}";
inline constexpr const char* kRpingClient = "rping -c -V -C 200 -p {port} -a {server}";

}  // namespace sv::test
