// Where the stand-ins for the kernel's files are. The preload library includes this too.
#pragma once

#include <sys/sysmacros.h>
#include <sys/types.h>

#include <optional>
#include <string_view>

namespace sv::sim::sysfs {

// /sys/x and /dev/x are served from sys/x and dev/x in the folder that this variable names, or in
// that of a host within it.
inline constexpr const char* kFolderVariable = "SHADOWVERBS_FABRIC_DIR";

// An empty file there, named so, for each program that was started without the preload library.
inline constexpr std::string_view kUnservedPrefix = "unserved-";

inline constexpr std::string_view kNodeFolder = "/dev/infiniband/";
inline constexpr std::string_view kVerbsNodePrefix = "uverbs";
inline constexpr std::string_view kCmNode = "rdma_cm";

// The numbers that Linux gives these nodes.
inline constexpr unsigned kVerbsMajor = 231;
inline constexpr unsigned kFirstVerbsMinor = 192;
inline constexpr unsigned kCmMajor = 10;
inline constexpr unsigned kCmMinor = 121;

// By this, in a device's device/modalias, the provider knows its own.
inline constexpr const char* kModalias = "platform:shadowverbs";

// N of "uverbsN".
constexpr std::optional<unsigned> verbs_node_index(std::string_view name) {
  if (!name.starts_with(kVerbsNodePrefix)) return std::nullopt;
  name.remove_prefix(kVerbsNodePrefix.size());
  if (name.empty() || name.size() > 2) return std::nullopt;
  unsigned index = 0;
  for (const char digit : name) {
    if (digit < '0' || digit > '9') return std::nullopt;
    index = index * 10 + static_cast<unsigned>(digit - '0');
  }
  return index;
}

// 0 if no node has this name.
inline dev_t node_number(std::string_view name) {
  if (name == kCmNode) return makedev(kCmMajor, kCmMinor);
  const std::optional<unsigned> index = verbs_node_index(name);
  return index ? makedev(kVerbsMajor, kFirstVerbsMinor + *index) : 0;
}

}  // namespace sv::sim::sysfs
