// Memory windows of both types: binding, reach, and every way of invalidating.
#include "conformance.h"
#include "fixture/threads.h"

namespace sv::conformance {
namespace {

constexpr ibv_mw_type kWindowTypes[] = {IBV_MW_TYPE_1, IBV_MW_TYPE_2};
constexpr size_t kStart = 128;
constexpr uint32_t kSpan = 2048;
constexpr unsigned kBindable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

bool has_windows() {
  const Device device;
  return device.has(IBV_DEVICE_MEM_WINDOW) &&
         (device.has(IBV_DEVICE_MEM_WINDOW_TYPE_2A) || device.has(IBV_DEVICE_MEM_WINDOW_TYPE_2B));
}

// The remote side owns a window, and a region that has no remote rights of its own.
struct Window : Pair {
  explicit Window(ibv_mw_type type, unsigned region_access = kBindable)
      : region(remote.device.pd(), 4096, region_access),
        window(own(ibv_alloc_mw(remote.device.pd(), type))),
        rkey(window->rkey) {}

  ibv_mw_bind_info range(unsigned access = kRemoteAccess) const {
    return {region.mr.get(), region.address(kStart), kSpan, access};
  }

  int post_bind(const ibv_mw_bind_info& info) {
    if (window->type == IBV_MW_TYPE_2) {
      rkey = ibv_inc_rkey(rkey);
      const int error = remote.qp.try_post(Wr::bind(1, window.get(), rkey, info));
      if (error == 0) window->rkey = rkey;  // for type 2, keeping this field true is up to us
      return error;
    }
    ibv_mw_bind request{.wr_id = 1, .send_flags = IBV_SEND_SIGNALED, .bind_info = info};
    const int error = ibv_bind_mw(remote.qp.get(), window.get(), &request);
    rkey = window->rkey;
    return error;
  }

  void bind(const ibv_mw_bind_info& info) {
    REQUIRE(post_bind(info) == 0);
    CHECK(remote.send_cq.success().opcode == IBV_WC_BIND_MW);
  }

  // A device may find the fault at the post, or when it comes to the WR.
  bool bind_fails(const ibv_mw_bind_info& info) {
    if (post_bind(info) != 0) return true;
    return remote.send_cq.take(1) == failed(1, IBV_WC_MW_BIND_ERR) &&
           remote.qp.reaches(IBV_QPS_ERR);
  }

  Remote through(ptrdiff_t offset = 0) const { return {region.address(kStart + offset), rkey}; }

  Outcomes run(const Wr& wr) const {
    local.qp.post(wr);
    return local.send_cq.take(1);
  }

  void check_writable(Remote target) {
    CHECK(run(Wr::write(1, local.buffer.sge(0, kSpan), target)) == ok(1));
    region.expect(kStart, local.buffer.bytes(0, kSpan));
    CHECK(region.as_expected());
    region.store(kStart, noise(kSpan));
  }

  void check_closed(Remote target) const {
    CHECK(run(Wr::write(1, local.buffer.sge(0, kSpan), target)) ==
          failed(1, IBV_WC_REM_ACCESS_ERR));
    CHECK(region.as_expected());
  }

  Buffer region;
  Handle<ibv_mw> window;
  uint32_t rkey;
};

// Runs `body` with a fresh window of each type.
template <typename Body>
void with_each_type(Body body, unsigned region_access = kBindable) {
  NEEDS(has_windows(), "memory windows");
  for (const ibv_mw_type type : kWindowTypes) {
    CAPTURE(type);
    Window window(type, region_access);
    body(window);
  }
}

TEST_CASE("a window gives rights that its region's own key lacks") {
  with_each_type([](Window& w) {
    w.bind(w.range());
    w.check_writable(w.through());
    CHECK(w.run(Wr::read(2, w.local.buffer.sge(4096, kSpan), w.through())) == ok(2));
    w.local.buffer.expect(4096, w.region.bytes(kStart, kSpan));
    w.region.store_word(kStart, 1);
    CHECK(w.run(Wr::fetch_add(3, w.local.buffer.sge(8000, 8), w.through(), 2)) == ok(3));
    w.local.buffer.expect_word(8000, 1);
    w.region.expect_word(kStart, 3);
    CHECK(w.memory_as_expected());
    w.check_closed(w.region.remote(kStart));
  });
}

TEST_CASE("a window ends at its own first and last byte") {
  for (const int shift : {-1, 1}) {
    with_each_type([&](Window& w) {
      w.bind(w.range());
      w.check_closed(w.through(shift));
    });
  }
}

TEST_CASE("a window has only the rights that it was bound with") {
  with_each_type(
      [](Window& w) {
        w.bind(w.range(IBV_ACCESS_REMOTE_READ));
        w.check_closed(w.through());
      },
      kBindable | kRemoteAccess);
}

TEST_CASE("a window that was never bound, or is deallocated, gives nothing") {
  with_each_type([](Window& w) { w.check_closed(w.through()); });
  with_each_type([](Window& w) {
    w.bind(w.range());
    CHECK(ibv_dealloc_mw(w.window.release()) == 0);
    w.check_closed(w.through());
  });
}

TEST_CASE("a window's key is not an lkey") {
  with_each_type([](Window& w) {
    w.bind(w.range());
    w.remote.qp.post(
        Wr::write(2, ibv_sge{w.through().address, 8, w.rkey}, w.local.buffer.remote()));
    CHECK(w.remote.send_cq.take(1) == failed(2, IBV_WC_LOC_PROT_ERR));
  });
}

TEST_CASE("a region is EBUSY while a window is bound to it") {
  with_each_type([](Window& w) {
    w.bind(w.range());
    REQUIRE(ibv_dereg_mr(w.region.mr.get()) == EBUSY);
    w.check_writable(w.through());
    w.window.reset();
    CHECK(ibv_dereg_mr(w.region.mr.release()) == 0);
  });
}

TEST_CASE("a bind needs MW_BIND, and local write for a window that writes") {
  with_each_type([](Window& w) { CHECK(w.bind_fails(w.range())); }, kAllAccess);
  with_each_type([](Window& w) { CHECK(w.bind_fails(w.range(IBV_ACCESS_REMOTE_WRITE))); },
                 IBV_ACCESS_MW_BIND);
  with_each_type([](Window& w) { w.bind(w.range(IBV_ACCESS_REMOTE_READ)); }, IBV_ACCESS_MW_BIND);
}

TEST_CASE("a bind one byte outside its region fails") {
  for (const int shift : {-1, 1}) {
    with_each_type([&](Window& w) {
      CHECK(w.bind_fails({w.region.mr.get(), w.region.address(shift), 4096, kRemoteAccess}));
    });
  }
}

TEST_CASE("a bind fails unless window, region and QP share a PD") {
  for (const bool window_too : {false, true}) {
    with_each_type([&](Window& w) {
      const Handle<ibv_pd> other_pd = w.remote.device.new_pd();
      const Buffer other(other_pd.get(), 64, kBindable);
      if (window_too) w.window = own(ibv_alloc_mw(other_pd.get(), w.window->type));
      w.rkey = w.window->rkey;
      CHECK(w.bind_fails({other.mr.get(), other.address(), 64, kRemoteAccess}));
      w.window.reset();
    });
  }
}

TEST_CASE("a bind is refused before RTS, and flushed in ERR without taking effect") {
  with_each_type([](Window& w) {
    w.remote.qp.move_to(IBV_QPS_RESET);
    CHECK(w.post_bind(w.range()) != 0);
    w.remote.qp.connect(w.local.qp.number());
    w.remote.qp.move_to(IBV_QPS_ERR);
    REQUIRE(w.post_bind(w.range()) == 0);
    CHECK(w.remote.send_cq.take(1) == flushed(1));
    w.reconnect();
    w.check_closed(w.through());
  });
}

TEST_CASE("type 1: binding again, or with length 0, ends the old key") {
  NEEDS(has_windows(), "memory windows");
  for (const uint64_t length : {kSpan, 0U}) {
    Window w(IBV_MW_TYPE_1);
    w.bind(w.range());
    const Remote old = w.through();
    w.bind({w.region.mr.get(), old.address, length, kRemoteAccess});
    CHECK(w.rkey != old.rkey);
    if (length != 0) w.check_writable(w.through());
    if (length == 0) CHECK(ibv_dereg_mr(w.region.mr.release()) == 0);
    w.check_closed(old);
  }
}

TEST_CASE("type 1 serves every QP of its PD, and type 2 only the QP that bound it") {
  with_each_type([](Window& w) {
    w.bind(w.range());
    const Qp other(w.remote.device, w.remote.send_cq.get(), w.remote.recv_cq.get());
    w.local.qp.move_to(IBV_QPS_RESET);
    connect(w.local.qp, other);
    w.window->type == IBV_MW_TYPE_1 ? w.check_writable(w.through()) : w.check_closed(w.through());
  });
}

TEST_CASE("type 2 can be zero-based, and cannot be bound twice") {
  NEEDS(has_windows(), "memory windows");
  Window w(IBV_MW_TYPE_2);
  w.bind(w.range(kRemoteAccess | IBV_ACCESS_ZERO_BASED));
  w.check_writable({0, w.rkey});
  CHECK(w.bind_fails(w.range()));
}

TEST_CASE("LOCAL_INV ends a type 2 key, and the window can be bound again") {
  NEEDS(has_windows(), "memory windows");
  Window w(IBV_MW_TYPE_2);
  Remote old;
  for (int round = 0; round < 2; ++round) {
    w.bind(w.range());
    w.check_writable(old = w.through());
    w.remote.qp.post(Wr::local_invalidate(2, w.rkey));
    CHECK(w.remote.send_cq.success().opcode == IBV_WC_LOCAL_INV);
  }
  w.check_closed(old);
}

TEST_CASE("SEND_WITH_INV ends a type 2 key, and the receive says which") {
  NEEDS(has_windows(), "memory windows");
  Window w(IBV_MW_TYPE_2);
  w.bind(w.range());
  w.remote.receive_slots(1);
  w.local.qp.post(w.send(1).with_invalidate(w.rkey));
  CHECK(w.local.send_cq.success().opcode == IBV_WC_SEND);
  const ibv_wc wc = w.remote.recv_cq.success();
  CHECK((wc.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM)) == IBV_WC_WITH_INV);
  CHECK(wc.invalidated_rkey == w.rkey);
  w.expect_sent(1);
  CHECK(w.memory_as_expected());
  w.check_closed(w.through());
}

TEST_CASE("the key of a region or of a type 1 window, or a stale one, cannot be invalidated") {
  NEEDS(has_windows(), "memory windows");
  enum Kind { kRegion, kTypeOne, kStale };
  for (const Kind kind : {kRegion, kTypeOne, kStale}) {
    for (const bool locally : {true, false}) {
      INFO("kind ", kind, ", locally ", locally);
      Window w(kind == kStale ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1);
      const uint32_t unbound_key = w.rkey;
      w.bind(w.range());
      const uint32_t key = kind == kRegion  ? w.region.mr->rkey
                           : kind == kStale ? unbound_key
                                            : w.rkey;
      w.remote.receive_slots(1);
      const Endpoint& actor = locally ? w.remote : w.local;
      actor.qp.post(locally ? Wr::local_invalidate(1, key) : w.send(1).with_invalidate(key));
      // A responder may acknowledge a SEND before it looks at the key.
      const ibv_wc_status status = actor.send_cq.collect(1).at(0).status;
      if (locally) CHECK(status != IBV_WC_SUCCESS);
      CHECK(w.remote.recv_cq.collect(1).at(0).status != IBV_WC_SUCCESS);
      w.reconnect();
      if (kind != kStale) w.check_writable(w.through());
    }
  }
}

TEST_CASE("F5: local WRs complete in posting order, behind a stalled SEND and a fenced READ") {
  NEEDS(has_windows(), "memory windows");
  Window w(IBV_MW_TYPE_2);
  w.rkey = ibv_inc_rkey(w.rkey);
  w.remote.qp.post({Wr::send(1, {}), Wr::bind(2, w.window.get(), w.rkey, w.range()),
                    Wr::read(3, w.region.sge(0, 3000), w.local.buffer.remote()),
                    Wr::local_invalidate(4, w.rkey).with_flags(IBV_SEND_FENCE),
                    Wr::write(5, {}, {})});
  CHECK(w.remote.send_cq.stays_empty());
  w.local.receive_slots(1);
  CHECK(w.remote.send_cq.take(5, 2) == ok(1, 5));
  w.region.expect(0, w.local.buffer.bytes(0, 3000));
  w.check_closed(w.through());
}

TEST_CASE("windows exist only in two types, and not on UD") {
  NEEDS(has_windows(), "memory windows");
  const Pair p({.qp = {.type = IBV_QPT_UD}});
  ibv_pd* pd = p.local.device.pd();
  CHECK(refusal(ibv_alloc_mw(pd, static_cast<ibv_mw_type>(3))) == EINVAL);
  const Buffer region(pd, 64, kBindable);
  const auto window = own(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
  const ibv_mw_bind_info range{region.mr.get(), region.address(), 64, kRemoteAccess};
  const Wr bind = Wr::bind(1, window.get(), ibv_inc_rkey(window->rkey), range);
  CHECK(p.local.qp.try_post(p.addressed(bind)) == EINVAL);
}

TEST_CASE("threads bind, use and invalidate windows on one region") {
  NEEDS(has_windows(), "memory windows");
  const Device device;
  Buffer region(device.pd(), 8 * kSlotBytes, kBindable);
  in_parallel(4, [&](int thread) {
    const Cq cq(device);
    const Qp qp(device, cq.get(), cq.get());
    qp.connect(qp.number());
    const auto window = own(ibv_alloc_mw(device.pd(), IBV_MW_TYPE_2));
    const uint64_t address = region.address(thread * kSlotBytes);
    uint32_t rkey = window->rkey;
    for (int round = 0; round < 50; ++round) {
      rkey = ibv_inc_rkey(rkey);
      qp.post(
          {Wr::bind(1, window.get(), rkey, {region.mr.get(), address, kSlotBytes, kRemoteAccess}),
           Wr::write(2, slot(region, 4 + thread), {address, rkey})});
      must(cq.take(2) == ok(1, 2) ? 0 : EIO, "writing through a window");
      window->rkey = rkey;
      qp.post(Wr::local_invalidate(3, rkey));
      cq.success();
    }
  });
  region.expect(0, region.bytes(4 * kSlotBytes, 4 * kSlotBytes));
  CHECK(region.as_expected());
  CHECK(ibv_dereg_mr(region.mr.release()) == 0);
}

}  // namespace
}  // namespace sv::conformance
