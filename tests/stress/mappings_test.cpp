// A region in shared memory, which a sender maps once it has used it enough.
#include <dlfcn.h>
#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "fixture/pair.h"
#include "fixture/peer_process.h"
#include "memory.h"
#include "require.h"
#include "skip.h"

namespace sv::stress {
namespace {

using namespace fixture;

constexpr uint32_t kBytes = 1 << 16;
constexpr int kEnoughToMap = 100;

bool can_map() {
#ifdef __x86_64__
  const auto* size = static_cast<const unsigned*>(dlsym(RTLD_DEFAULT, "__rseq_size"));
  return size != nullptr && *size != 0;
#else
  return false;
#endif
}

enum class Order : uint8_t { write, read, look, end };

struct Outcome {
  ibv_wc_status status;
  bool is_right;
  bool has_mapping;
};

// Writes, or reads and compares, bytes of one value, for as long as it is told to.
bool obey(const Line& line) {
  const Endpoint own({.bytes = kBytes});
  line.tell(own.qp.number());
  own.qp.connect(line.hear<uint32_t>(), kImpatient);
  auto* const bytes = reinterpret_cast<uint8_t*>(own.buffer.whole().addr);
  for (Order order{}; (order = line.hear<Order>()) != Order::end;) {
    const auto remote = line.hear<Remote>();
    const auto value = line.hear<uint8_t>();
    std::fill_n(bytes, kBytes, order == Order::write ? value : ~value);
    Wr wr = (order == Order::write ? Wr::write : Wr::read)(0, own.buffer.whole(), remote);
    ibv_wc wc{};
    for (int round = 0; order != Order::look && round < kEnoughToMap && wc.status == 0; ++round) {
      ibv_send_wr* bad = nullptr;
      must(ibv_post_send(own.qp.get(), wr.get(), &bad), "ibv_post_send");
      await("a completion", [&] { return ibv_poll_cq(own.send_cq.get(), 1, &wc) == 1; });
    }
    std::ostringstream maps;
    maps << std::ifstream("/proc/self/maps").rdbuf();
    line.tell(Outcome{wc.status, std::count(bytes, bytes + kBytes, value) == kBytes,
                      maps.str().find(SharedFile::kName) != std::string::npos});
  }
  return true;
}

struct Link {
  Link() {
    target.qp.connect(sender.line().hear<uint32_t>());
    sender.line().tell(target.qp.number());
  }
  ~Link() { sender.line().tell(Order::end); }

  Outcome order(Order what, Remote remote, uint8_t value) const {
    sender.line().tell(what);
    sender.line().tell(remote);
    sender.line().tell(value);
    return sender.line().hear<Outcome>();
  }
  Handle<ibv_mr> register_place() const {
    return own(ibv_reg_mr(target.device.pd(), place.data(), kBytes, kAllAccess));
  }

  PeerProcess sender{obey};
  Endpoint target;
  Mapping place{kBytes};
};

TEST_SUITE_BEGIN("mappings");

TEST_CASE_FIXTURE(Link, "a sealed memfd is mapped, let go, and not taken for its successor") {
  SKIP_UNLESS(can_map(), "restartable sequences on x86-64");
  for (const uint8_t value : {1, 2, 3}) {
    const SharedFile file(place, F_SEAL_SHRINK);
    auto region = register_place();
    const Remote remote{place.address(), region->rkey};
    CHECK(order(Order::write, remote, value).has_mapping);
    CHECK(std::count(place.data(), place.data() + kBytes, value) == kBytes);
    std::fill_n(place.data(), kBytes, value + 10);
    CHECK(order(Order::read, remote, value + 10).is_right);
  }
  await("the end of the mapping", [&] { return !order(Order::look, {}, 0).has_mapping; });
}

TEST_CASE_FIXTURE(Link, "a file that shrinks fails the WRITE, and does not crash its sender") {
  const SharedFile file(place, 0);
  const auto region = register_place();
  const Remote remote{place.address(), region->rkey};
  CHECK_FALSE(order(Order::write, remote, 1).has_mapping);
  REQUIRE(ftruncate(file.descriptor(), 0) == 0);
  CHECK(order(Order::write, remote, 2).status == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE("a file that could shrink is mapped if the sender asks for that") {
  SKIP_UNLESS(can_map(), "restartable sequences on x86-64");
  setenv("SHADOWVERBS_PEER_MEMORY", "map", 1);
  const Link link;
  unsetenv("SHADOWVERBS_PEER_MEMORY");
  const SharedFile file(link.place, 0);
  const auto region = link.register_place();
  CHECK(link.order(Order::write, {link.place.address(), region->rkey}, 5).has_mapping);
  CHECK(std::count(link.place.data(), link.place.data() + kBytes, 5) == kBytes);
}

TEST_CASE_FIXTURE(Link, "device memory keeps its bytes through a mapping") {
  ibv_alloc_dm_attr size{.length = kBytes};
  const auto memory = own(ibv_alloc_dm(target.device.context(), &size));
  const auto region = own(ibv_reg_dm_mr(target.device.pd(), memory.get(), 0, kBytes,
                                        kAllAccess | IBV_ACCESS_ZERO_BASED));
  for (const uint8_t value : {7, 8}) {
    CHECK(order(Order::write, {0, region->rkey}, value).status == IBV_WC_SUCCESS);
    REQUIRE(ibv_memcpy_from_dm(place.data(), memory.get(), 0, kBytes) == 0);
    CHECK(std::count(place.data(), place.data() + kBytes, value) == kBytes);
  }
}

}  // namespace
}  // namespace sv::stress
