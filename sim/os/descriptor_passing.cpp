#include "sim/os/descriptor_passing.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <array>
#include <cstring>

#include "sim/os/text.h"

namespace sv::sim::os {
namespace {

constexpr int kHighNumber = 512;

Descriptor datagram_socket() {
  return Descriptor(call(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

long use_address(long bind_or_connect, const Descriptor& socket, const sockaddr_un& address) {
  return call(bind_or_connect, socket.get(), &address, sizeof address);
}

sockaddr_un address_of(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// Sockets have no calls that end in "at". Without /proc, as after chroot, a child that the program
// can neither see nor wait for enters the folder and makes the call.
long use_name(long bind_or_connect, const Descriptor& socket, const Descriptor& folder,
              const std::string& name) {
  const std::string through_proc = concat("/proc/thread-self/fd/", folder.get());
  if (call(SYS_faccessat, AT_FDCWD, through_proc.c_str(), F_OK) == 0) {
    return use_address(bind_or_connect, socket, address_of(through_proc + "/" + name));
  }
  const sockaddr_un address = address_of(name);
  const SignalsBlocked blocked;
  const long child = call(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) {
    const long entered = call(SYS_fchdir, folder.get());
    call(SYS_exit_group, -(entered != 0 ? entered : use_address(bind_or_connect, socket, address)));
  }
  int status = 0;
  if (child > 0) call(SYS_wait4, child, &status, __WCLONE, nullptr);
  return child < 0 ? child : -WEXITSTATUS(status);
}

struct Message {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

Descriptor listen_for_descriptor(const Descriptor& folder, const std::string& name) {
  Descriptor socket = datagram_socket();
  call(SYS_unlinkat, folder.get(), name.c_str(), 0);
  const long result = use_name(SYS_bind, socket, folder, name);
  call(SYS_fchmodat, folder.get(), name.c_str(), 0666);  // the sender may be another user by now
  return result == 0 ? move_out_of_the_way(std::move(socket)) : Descriptor(result);
}

Descriptor receive_descriptor(int socket, std::chrono::nanoseconds wait) {
  pollfd readable{.fd = socket, .events = POLLIN};
  timespec timeout{.tv_sec = 0, .tv_nsec = wait.count()};
  call(SYS_ppoll, &readable, 1, &timeout, nullptr, 0);
  Message message;
  if (call(SYS_recvmsg, socket, &message.header, MSG_CMSG_CLOEXEC) <= 0) return {};
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return {};
  int passed = -1;
  std::memcpy(&passed, CMSG_DATA(rights), sizeof passed);
  return Descriptor(passed);
}

void send_descriptor(const Descriptor& folder, const std::string& name, const Descriptor& passed) {
  const Descriptor socket = datagram_socket();
  use_name(SYS_connect, socket, folder, name);
  Message message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = passed.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  call(SYS_sendmsg, socket.get(), &message.header, MSG_NOSIGNAL);
}

Descriptor move_out_of_the_way(Descriptor descriptor) {
  Descriptor moved(call(SYS_fcntl, descriptor.get(), F_DUPFD_CLOEXEC, kHighNumber));
  return moved ? std::move(moved) : std::move(descriptor);
}

}  // namespace sv::sim::os
