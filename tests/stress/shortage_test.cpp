// Running out of descriptors or of shared memory is an error that a program can recover from.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <deque>
#include <system_error>

#include "fixture/pair.h"
#include "fixture/peer_process.h"
#include "memory.h"
#include "require.h"

namespace sv::stress {
namespace {

using namespace fixture;

// Opens the device, makes objects small and large, and uses them. Gives the errno that stopped it.
int try_everything(ibv_device* device) try {
  const Handle<ibv_context> context = own(ibv_open_device(device));
  Pair pair({.qp = {.send_wr = 256, .recv_wr = 2048}, .cq_entries = 1024});
  ibv_srq_init_attr request{.attr = {.max_wr = 512, .max_sge = 2}};
  const Handle<ibv_srq> srq = own(ibv_create_srq(pair.local.device.pd(), &request));
  must(ibv_resize_cq(pair.remote.recv_cq.get(), 2048), "ibv_resize_cq");
  pair.remote.recv_cq.arm();
  pair.remote.receive_slots(0, 2048);
  for (uint64_t id = 0; id < 2048; ++id) {
    pair.local.qp.post(pair.send(id));
    pair.local.send_cq.success();
  }
  require(pair.remote.recv_cq.fires(), "an event was lost");
  require(pair.remote.recv_cq.take(2048) == ok(0, 2048), "a message was lost");
  return 0;
} catch (const std::system_error& error) {
  // libibverbs gives EINVAL for a GID whose file it cannot open.
  return std::string_view(error.what()).starts_with("ibv_query_gid_ex") ? EMFILE
                                                                        : error.code().value();
} catch (const std::runtime_error& error) {
  // libibverbs leaves out of its list a device whose files it cannot open.
  if (std::string_view(error.what()) != "there is no RDMA device") throw;
  return EMFILE;
}

// Gives a new process `step` more of something each time, until that is enough. The shortage must
// show as `error` until then, and `relieve` must let the same process succeed.
template <class Limit, class Relieve>
void starve(int error, uint32_t step, Limit limit, Relieve relieve) {
  for (uint32_t spare = 0;; spare += step) {
    CAPTURE(spare);
    PeerProcess process([&](const Line& line) {
      const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(
          ibv_get_device_list(nullptr), ibv_free_device_list);
      limit(spare);
      line.tell(try_everything(*devices));
      relieve();
      return try_everything(*devices) == 0;
    });
    const int outcome = process.line().hear<int>();
    REQUIRE(process.succeeds());
    REQUIRE((spare != 0 || outcome != 0));
    if (outcome == 0) return;
    REQUIRE(outcome == error);
  }
}

TEST_CASE("running out of descriptors is EMFILE" * doctest::test_suite("shortage")) {
  std::vector<int> hoard;
  const auto limit = [&](uint32_t spare) {
    const rlimit few{256, 256};
    setrlimit(RLIMIT_NOFILE, &few);
    for (int copy = 0; (copy = dup(STDIN_FILENO)) >= 0;) hoard.push_back(copy);
    for (; spare > 0; --spare, hoard.pop_back()) close(hoard.back());
  };
  starve(EMFILE, 1, limit, [&] {
    for (const int copy : hoard) close(copy);
  });
}

// Run by fabric_test, on a small file system of its own.
TEST_CASE("running out of shared memory is ENOMEM" * doctest::skip()) {
  const std::string ballast = fabric_file() + "-ballast";
  const auto limit = [&](uint32_t spare) {
    struct statvfs room {};
    require(statvfs(fabric_file().c_str(), &room) == 0 && room.f_blocks * room.f_frsize <= 64 << 20,
            "the file system is not the test's own");
    const int file = creat(ballast.c_str(), 0600);
    must(posix_fallocate(file, 0, static_cast<off_t>(room.f_bavail * room.f_frsize - spare)),
         "posix_fallocate");
    close(file);
  };
  starve(ENOMEM, amount(28 << 10, 4 << 10), limit, [&] { unlink(ballast.c_str()); });
}

}  // namespace
}  // namespace sv::stress
