#include "sim/os/descriptor_passing.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "sim/os/text.h"

namespace sv::sim::os {
namespace {

constexpr int kHighNumber = 512;

Descriptor datagram_socket() {
  return Descriptor(call(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// Through the folder's descriptor, as its path may be too long for a socket's.
sockaddr_un address_in(const Descriptor& folder, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  concat("/proc/self/fd/", folder.get(), "/", name)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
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

Descriptor listen_for_descriptor(const std::string& folder, const std::string& name) {
  const Descriptor place = open(folder, O_PATH | O_DIRECTORY);
  Descriptor socket = datagram_socket();
  const sockaddr_un address = address_in(place, name);
  call(SYS_unlinkat, place.get(), name.c_str(), 0);
  const long result = call(SYS_bind, socket.get(), &address, sizeof address);
  return result == 0 ? move_out_of_the_way(std::move(socket)) : Descriptor(result);
}

Descriptor receive_descriptor(const Descriptor& socket, std::chrono::nanoseconds wait) {
  pollfd readable{.fd = socket.get(), .events = POLLIN};
  timespec timeout{.tv_sec = 0, .tv_nsec = wait.count()};
  call(SYS_ppoll, &readable, 1, &timeout, nullptr, 0);
  Message message;
  if (call(SYS_recvmsg, socket.get(), &message.header, MSG_CMSG_CLOEXEC) <= 0) return {};
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return {};
  int passed = -1;
  std::memcpy(&passed, CMSG_DATA(rights), sizeof passed);
  return Descriptor(passed);
}

void send_descriptor(const std::string& folder, const std::string& name, const Descriptor& passed) {
  const Descriptor place = open(folder, O_PATH | O_DIRECTORY);
  sockaddr_un address = address_in(place, name);
  Message message;
  message.header.msg_name = &address;
  message.header.msg_namelen = sizeof address;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = passed.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  call(SYS_sendmsg, datagram_socket().get(), &message.header, MSG_NOSIGNAL);
}

Descriptor move_out_of_the_way(Descriptor descriptor) {
  Descriptor moved(call(SYS_fcntl, descriptor.get(), F_DUPFD_CLOEXEC, kHighNumber));
  return moved ? std::move(moved) : std::move(descriptor);
}

}  // namespace sv::sim::os
