// Our descriptors behave as the kernel's do, whatever a program does with them.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace sv::test {
namespace {

int open_node() { return open("/dev/infiniband/uverbs0", O_RDWR); }

// The node refuses a command that is too short, and other files take these bytes.
bool is_node(int descriptor) {
  const uint32_t word = 0;
  return write(descriptor, &word, sizeof word) == -1 && errno == EINVAL;
}

struct OpenDevice {
  OpenDevice() { REQUIRE(context != nullptr); }
  OpenDevice(const OpenDevice&) = delete;
  OpenDevice& operator=(const OpenDevice&) = delete;
  ~OpenDevice() {
    ibv_close_device(context);
    ibv_free_device_list(devices);
  }

  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* context = ibv_open_device(devices[0]);
};

TEST_CASE("the node refuses ioctls and the commands that it does not serve") {
  const int node = open_node();
  int available = 0;
  CHECK(ioctl(node, FIONREAD, &available) == -1);
  CHECK(errno == ENOTTY);
  const auto error_of = [&](ib_uverbs_cmd_hdr header) {
    const std::array<ib_uverbs_cmd_hdr, 2> command{header};
    return write(node, command.data(), sizeof command) == -1 ? errno : 0;
  };
  CHECK(error_of({IB_USER_VERBS_CMD_ALLOC_PD, 4, 1}) == EOPNOTSUPP);
  CHECK(error_of({IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, 3, 1}) == EINVAL);
  CHECK(error_of({IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, 4, 0}) == ENOSPC);
  CHECK(error_of({IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, 4, 1}) == EFAULT);
  close(node);
}

TEST_CASE("every kind of duplicate is the node, also after the original is closed") {
  const int node = open_node();
  const std::array copies{dup(node), dup2(node, 200), dup3(node, 201, O_CLOEXEC),
                          fcntl(node, F_DUPFD, 202), fcntl(node, F_DUPFD_CLOEXEC, 203)};
  CHECK(dup2(node, node) == node);
  CHECK(is_node(node));
  close(node);
  for (const int copy : copies) {
    CHECK(is_node(copy));
    close(copy);
  }
}

TEST_CASE("a number that is used again belongs to its new file") {
  const int node = open_node();
  const int other = open("/dev/null", O_WRONLY);
  SUBCASE("close") { close(node); }
  SUBCASE("close_range") { close_range(node, node, 0); }
  SUBCASE("dup2") { dup2(other, node); }
  SUBCASE("a raw system call") { syscall(SYS_close, node); }
  SUBCASE("fclose") { std::fclose(fdopen(node, "r")); }
  syscall(SYS_dup3, other, node, 0);
  CHECK(write(node, "abcd", 4) == 4);
  close(node);
  close(other);
}

TEST_CASE("a channel closed behind our back is not taken for the eventfd that gets its number") {
  const OpenDevice device;
  ibv_comp_channel* const channel = ibv_create_comp_channel(device.context);
  REQUIRE(channel != nullptr);
  const int counter = eventfd(7, EFD_NONBLOCK);
  syscall(SYS_dup3, counter, channel->fd, 0);
  uint64_t value = 0;
  CHECK(read(channel->fd, &value, sizeof value) == sizeof value);
  CHECK(value == 7);
  close(counter);
  CHECK(ibv_destroy_comp_channel(channel) == 0);
}

TEST_CASE("marking a range close-on-exec closes nothing") {
  const int node = open_node();
  close_range(node, node, CLOSE_RANGE_CLOEXEC);
  CHECK(is_node(node));
  close(node);
}

TEST_CASE("what a child closes stays open in its parent") {
  const int node = open_node();
  const int other = open("/dev/null", O_WRONLY);
  const auto close_in_child = [&](pid_t child) {
    if (child != 0) return waitpid(child, nullptr, 0) == child;
    dup2(node, other);
    close(node);
    closefrom(3);
    _exit(0);
  };
  const pid_t forked = fork();
  CHECK(close_in_child(forked));
  const pid_t borrowed = vfork();  // NOLINT(bugprone-unsafe-functions)
  const bool ended = close_in_child(borrowed);
  CHECK(ended);
  CHECK(is_node(node));
  CHECK(!is_node(other));
  close(node);
  close(other);
}

TEST_CASE("a signal handler can use a descriptor while its thread does") {
  static int node;
  static std::atomic<int> right;
  static std::atomic<int> wrong;
  node = open_node();
  std::signal(SIGALRM, [](int) {
    const int saved = errno;
    ++(is_node(node) ? right : wrong);
    errno = saved;
  });
  itimerval timer{{0, 200}, {0, 200}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  while (right + wrong < 200) close(dup(node));
  timer = {};
  setitimer(ITIMER_REAL, &timer, nullptr);
  std::signal(SIGALRM, SIG_IGN);
  CHECK(wrong == 0);
  close(node);
}

TEST_CASE("a thread can be cancelled while it waits for an event") {
  const OpenDevice device;
  ibv_comp_channel* const channel = ibv_create_comp_channel(device.context);
  REQUIRE(channel != nullptr);
  const auto await_completion = +[](void* argument) -> void* {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    ibv_get_cq_event(static_cast<ibv_comp_channel*>(argument), &cq, &context);
    return nullptr;
  };
  const auto await_async = +[](void* argument) -> void* {
    ibv_async_event event{};
    ibv_get_async_event(static_cast<ibv_comp_channel*>(argument)->context, &event);
    return nullptr;
  };
  for (const auto body : {await_completion, await_async}) {
    // Before it starts to wait, and most likely after; either must work.
    for (const useconds_t delay : {0, 20000}) {
      pthread_t thread{};
      REQUIRE(pthread_create(&thread, nullptr, body, channel) == 0);
      usleep(delay);
      pthread_cancel(thread);
      void* result = nullptr;
      pthread_join(thread, &result);
      CHECK(result == PTHREAD_CANCELED);
    }
  }
  CHECK(ibv_destroy_comp_channel(channel) == 0);
}

}  // namespace
}  // namespace sv::test
