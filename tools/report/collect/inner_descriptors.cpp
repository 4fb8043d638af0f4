#include "tools/report/collect/inner_descriptors.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::tools {
namespace {

namespace fs = std::filesystem;
using sim::concat;

std::vector<std::string> targets_of(pid_t process) {
  std::vector<std::string> targets;
  std::error_code failure;
  fs::directory_iterator next(concat("/proc/", process, "/fd"), failure);
  for (; next != fs::directory_iterator(); next.increment(failure)) {
    targets.push_back(fs::read_symlink(next->path(), failure));
  }
  return targets;
}

// Of connected Unix sockets. /proc does not have them; see sock_diag(7).
std::map<std::string, std::string> socket_peers() {
  const sim::os::Descriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
            {.sdiag_family = AF_UNIX, .udiag_states = ~0U, .udiag_show = UDIAG_SHOW_PEER}};
  struct Reply {
    nlmsghdr header;
    unix_diag_msg socket;
    rtattr attribute;
    uint32_t peer;
  };
  std::map<std::string, std::string> peers;
  if (send(kernel.get(), &request, sizeof request, 0) < 0) return peers;
  std::vector<Reply> buffer(1024);
  for (ssize_t size = 0;
       (size = recv(kernel.get(), buffer.data(), buffer.size() * sizeof(Reply), 0)) > 0;) {
    for (nlmsghdr* header = &buffer[0].header; NLMSG_OK(header, size);
         header = NLMSG_NEXT(header, size)) {
      if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY) return peers;
      const auto& reply = *reinterpret_cast<const Reply*>(header);
      if (header->nlmsg_len < sizeof reply || reply.attribute.rta_type != UNIX_DIAG_PEER) continue;
      peers[concat("socket:[", reply.socket.udiag_ino, "]")] = concat("socket:[", reply.peer, "]");
    }
  }
  return peers;
}

}  // namespace

InnerDescriptors::InnerDescriptors(std::span<const pid_t> tree, std::string fabric_folder)
    : fabric_folder_(std::move(fabric_folder)) {
  for (const std::string& target : targets_of(getpid())) outer_.insert(target);
  for (const pid_t process : tree) {
    for (const std::string& target : targets_of(process)) holders_.emplace(target, process);
  }
}

bool InnerDescriptors::has(pid_t process, int descriptor, Use use, int depth) {
  std::error_code failure;
  const std::string target =
      fs::read_symlink(concat("/proc/", process, "/fd/", descriptor), failure);
  if (target == "anon_inode:[eventfd]" || target == "anon_inode:[signalfd]") return true;
  if (target == "anon_inode:[eventpoll]") return has_all_watched_by(process, descriptor, depth);
  if (target == "anon_inode:[timerfd]") {
    const auto info = sim::os::read_file(concat("/proc/", process, "/fdinfo/", descriptor));
    return info && info->find("it_value: (0, 0)") != std::string::npos;
  }
  if (outer_.contains(target)) return false;
  if (target.starts_with("socket:")) return has_peer_of(process, target, use);
  return target.starts_with("pipe:") || target.starts_with(fabric_folder_ + "/");
}

bool InnerDescriptors::has_all_watched_by(pid_t process, int epoll, int depth) {
  constexpr int kDeepest = 5;  // the kernel allows no more
  std::ifstream info(concat("/proc/", process, "/fdinfo/", epoll));
  if (!info || depth > kDeepest) return false;
  int descriptor = 0;
  for (std::string word; info >> word;) {
    if (word == "tfd:" && !(info >> descriptor && has(process, descriptor, Use::poll, depth + 1))) {
      return false;
    }
  }
  return true;
}

// An event channel of the connection manager is a pair of sockets in one process.
bool InnerDescriptors::has_peer_of(pid_t process, const std::string& socket, Use use) {
  if (!socket_peers_) socket_peers_ = socket_peers();
  const auto [first, last] = holders_.equal_range((*socket_peers_)[socket]);
  return std::any_of(first, last, [&](const auto& holder) {
    return !holder.first.empty() && (use == Use::poll || holder.second == process);
  });
}

}  // namespace sv::tools
