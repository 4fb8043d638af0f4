// RDMA netlink, which the provider answers: the kernel's would list the machine's real adapters.
#include <linux/netlink.h>
#include <sys/socket.h>

#include <cstdio>
#include <cstring>

#include "provider/preload/interpose.h"
#include "provider/preload/kernel.h"
#include "provider/preload/paths.h"
#include "sim/sysfs/layout.h"

namespace sv::preload {
namespace {

template <class Send>
ssize_t send_bytes(int descriptor, const void* bytes, size_t size, const Send& send) {
  ssize_t result = 0;
  const auto* const hooks = kernel_of(descriptor);
  const bool is_ours = hooks != nullptr && hooks->send(descriptor, bytes, size, &result);
  return is_ours ? as_libc_result(result) : send();
}

// Apart, so that only calls on our descriptors have the buffer on their stack.
template <class Send>
__attribute__((noinline)) ssize_t send_parts(int descriptor, const msghdr& message,
                                             const Send& send) {
  char bytes[4096];
  size_t size = 0;
  for (size_t index = 0; index < message.msg_iovlen; ++index) {
    const iovec& part = message.msg_iov[index];
    const size_t taken = part.iov_len < sizeof bytes - size ? part.iov_len : sizeof bytes - size;
    std::memcpy(bytes + size, part.iov_base, taken);
    size += taken;
  }
  return send_bytes(descriptor, bytes, size, send);
}

}  // namespace

SV_INTERPOSE(int, socket, int family, int type, int protocol) {
  if (family != AF_NETLINK || protocol != NETLINK_RDMA)
    return next_socket()(family, type, protocol);
  if (has_fabric()) {
    const auto* const hooks = load_kernel();
    return as_libc_result(hooks != nullptr ? hooks->open_netlink(type) : -EPROTONOSUPPORT);
  }
  static std::atomic<bool> has_told;
  if (!has_told.exchange(true)) {
    std::fprintf(stderr, "shadowverbs: no device: %s is missing from this process's environment\n",
                 sim::sysfs::kFolderVariable);
  }
  return next_socket()(family, type, protocol);
}

SV_INTERPOSE(ssize_t, send, int descriptor, const void* bytes, size_t size, int flags) {
  return send_bytes(descriptor, bytes, size,
                    [&] { return next_send()(descriptor, bytes, size, flags); });
}

SV_INTERPOSE(ssize_t, sendto, int descriptor, const void* bytes, size_t size, int flags,
             const sockaddr* to, socklen_t length) {
  return send_bytes(descriptor, bytes, size,
                    [&] { return next_sendto()(descriptor, bytes, size, flags, to, length); });
}

SV_INTERPOSE(ssize_t, sendmsg, int descriptor, const msghdr* message, int flags) {
  const auto send = [&] { return next_sendmsg()(descriptor, message, flags); };
  if (kernel_of(descriptor) == nullptr || message == nullptr) return send();
  return send_parts(descriptor, *message, send);
}

}  // namespace sv::preload
