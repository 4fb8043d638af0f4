// Where a host's files are in a fabric's folder. The preload library includes this too.
#pragma once

#include <string_view>

namespace sv::sim {

// The name of the host that a process is on. Where hosts have namespaces, the node name overrules
// it, since launchers pass their own environment on.
inline constexpr const char* kHostVariable = "SHADOWVERBS_HOST";

// A host's folder is the fabric's, then this, then its name. It holds its sys/ and dev/.
inline constexpr std::string_view kHostMark = "/@";
inline constexpr std::string_view kAddressLink = "/address";  // what its name resolves to
inline constexpr std::string_view kNetLink = "/net";          // its network namespace

}  // namespace sv::sim
