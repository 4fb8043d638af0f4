#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

namespace sv::tools {

// The descriptors of a tree of processes that only the tree or the device can make ready.
class InnerDescriptors {
 public:
  InnerDescriptors(std::span<const pid_t> tree, std::string fabric_folder);

  // A read of a socket may have a time-out that we cannot see, unlike a poll of it.
  enum class Use : uint8_t { read, poll };
  bool has(pid_t process, int descriptor, Use use, int depth = 0);

 private:
  bool has_all_watched_by(pid_t process, int epoll, int depth);
  bool has_peer_of(pid_t process, const std::string& socket, Use use);

  std::string fabric_folder_;
  std::set<std::string> outer_;                // what the tree may have inherited
  std::multimap<std::string, pid_t> holders_;  // by the target of a link in /proc
  std::optional<std::map<std::string, std::string>> socket_peers_;
};

}  // namespace sv::tools
