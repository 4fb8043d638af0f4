// Regions beyond the plain kind: other addresses, re-registration, null, on demand, on the device.
#include <sys/mman.h>

#include <cstring>

#include "conformance.h"
#include "fixture/threads.h"

namespace sv::conformance {
namespace {

Outcomes run(const Pair& p, const Wr& wr) {
  p.local.qp.post(wr);
  return p.local.send_cq.take(1);
}

// The region behind `mr` must answer to `base` and on, for both its keys, and end at both ends.
void check_addressing(Pair& p, Buffer& region, uint64_t base) {
  const uint32_t rkey = region.mr->rkey;
  const auto size = static_cast<uint32_t>(region.size());
  CHECK(run(p, Wr::write(1, p.local.buffer.sge(0, 100), {base + size - 100, rkey})) == ok(1));
  region.expect(size - 100, p.local.buffer.bytes(0, 100));
  p.remote.qp.receive(2, ibv_sge{base, kMessageBytes, region.mr->lkey});
  CHECK(run(p, p.send(2)) == ok(2));
  CHECK(p.remote.recv_cq.take(1) == ok(2));
  region.expect(0, message_bytes(p.local.buffer, 2));
  p.remote.qp.post(
      Wr::write(3, ibv_sge{base + 7, 300, region.mr->lkey}, p.local.buffer.remote(4000)));
  CHECK(p.remote.send_cq.take(1) == ok(3));
  p.local.buffer.expect(4000, region.bytes(7, 300));

  for (const uint64_t address : {base - 1, base + 1, region.address()}) {
    CHECK(run(p, Wr::write(4, p.local.buffer.sge(0, size), {address, rkey})) ==
          failed(4, IBV_WC_REM_ACCESS_ERR));
    REQUIRE(p.remote.qp.reaches(IBV_QPS_ERR));
    p.reconnect();
  }
  CHECK(region.as_expected());
  CHECK(p.memory_as_expected());
}

TEST_CASE_FIXTURE(Pair, "a region with an iova answers to that address and not to its own") {
  Buffer region(remote.device.pd(), 1000);
  // Adapters need the iova and the address to agree in their offset within a page.
  const uint64_t iova = 0xabcd00000000 + region.address() % 65536;
  region.mr = own(ibv_reg_mr_iova(remote.device.pd(), region.data(), 1000, iova, kAllAccess));
  check_addressing(*this, region, iova);
}

TEST_CASE_FIXTURE(Pair, "a zero-based region answers to offsets") {
  Buffer region(remote.device.pd(), 1000, kAllAccess | IBV_ACCESS_ZERO_BASED);
  check_addressing(*this, region, 0);
}

struct Reregistered : Pair {
  int change(int flags, ibv_pd* pd, Buffer* memory, int access) const {
    return ibv_rereg_mr(region.mr.get(), flags, pd, memory != nullptr ? memory->data() : nullptr,
                        memory != nullptr ? memory->size() : 0, access);
  }
  bool supported() const {
    return change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, kAllAccess) == 0 ||
           errno != EOPNOTSUPP;
  }
  Outcomes write_to(uint64_t address, uint32_t length = 64) const {
    const Outcomes outcomes =
        run(*this, Wr::write(1, local.buffer.sge(0, length), {address, region.mr->rkey}));
    if (outcomes != ok(1) && remote.qp.reaches(IBV_QPS_ERR)) reconnect();
    return outcomes;
  }

  Handle<ibv_pd> other_pd = remote.device.new_pd();
  Buffer region{remote.device.pd(), 64};
};

TEST_CASE_FIXTURE(Reregistered, "re-registration takes rights away and gives them back") {
  NEEDS(supported(), "ibv_rereg_mr");
  REQUIRE(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, IBV_ACCESS_LOCAL_WRITE) == 0);
  CHECK(write_to(region.address()) == failed(1, IBV_WC_REM_ACCESS_ERR));
  CHECK(region.as_expected());
  REQUIRE(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, kAllAccess) == 0);
  CHECK(write_to(region.address()) == ok(1));
  region.expect(0, local.buffer.bytes(0, 64));
  CHECK(region.as_expected());
  CHECK(change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, IBV_ACCESS_REMOTE_WRITE) != 0);
}

TEST_CASE_FIXTURE(Reregistered, "re-registration moves a region to another PD") {
  NEEDS(supported(), "ibv_rereg_mr");
  REQUIRE(change(IBV_REREG_MR_CHANGE_PD, other_pd.get(), nullptr, 0) == 0);
  CHECK(write_to(region.address()) == failed(1, IBV_WC_REM_ACCESS_ERR));
  CHECK(region.as_expected());
  REQUIRE(ibv_dealloc_pd(other_pd.get()) == EBUSY);
  REQUIRE(change(IBV_REREG_MR_CHANGE_PD, remote.device.pd(), nullptr, 0) == 0);
  CHECK(ibv_dealloc_pd(other_pd.release()) == 0);
  CHECK(write_to(region.address()) == ok(1));
}

TEST_CASE_FIXTURE(Reregistered, "re-registration moves a region to other memory") {
  NEEDS(supported(), "ibv_rereg_mr");
  Buffer moved(remote.device.pd(), 500);
  REQUIRE(change(IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, &moved, 0) == 0);
  for (const uint64_t address : {region.address(), moved.address(-1), moved.address(1)}) {
    CHECK(write_to(address, 500) == failed(1, IBV_WC_REM_ACCESS_ERR));
  }
  CHECK(write_to(moved.address(), 500) == ok(1));
  moved.expect(0, local.buffer.bytes(0, 500));
  CHECK(moved.as_expected());
  CHECK(region.as_expected());
}

TEST_CASE_FIXTURE(Pair, "a null region reads as zeros, discards writes and has no rkey") {
  const Handle<ibv_mr> null(ibv_alloc_null_mr(local.device.pd()));
  NEEDS(null, "null regions");
  const auto nothing = [&](uint32_t length) { return ibv_sge{0, length, null->lkey}; };
  for (const uint32_t length : {8U, 3000U}) {
    const Sges padded{nothing(length), local.buffer.sge(0, 8)};
    CHECK(run(*this, Wr::write(1, padded, remote.buffer.remote())) == ok(1));
    remote.buffer.expect(0, Bytes(length, 0));
    remote.buffer.expect(length, local.buffer.bytes(0, 8));

    CHECK(run(*this, Wr::read(2, padded, remote.buffer.remote(4000))) == ok(2));
    local.buffer.expect(0, remote.buffer.bytes(4000 + length, 8));
    local.qp.receive(3, {nothing(length), local.buffer.sge(100, 8)});
    remote.qp.post(Wr::send(3, remote.buffer.sge(5000, length + 8)));
    CHECK(local.recv_cq.success().byte_len == length + 8);
    CHECK(remote.send_cq.take(1) == ok(3));
    local.buffer.expect(100, remote.buffer.bytes(5000 + length, 8));
    CHECK(memory_as_expected());
  }
  remote.qp.post(Wr::read(4, remote.buffer.sge(0, 8), {0, null->lkey}));
  CHECK(remote.send_cq.take(1) == failed(4, IBV_WC_REM_ACCESS_ERR));
}

TEST_CASE_FIXTURE(Pair, "a null region serves only its own PD") {
  const Handle<ibv_pd> other_pd = local.device.new_pd();
  const Handle<ibv_mr> null(ibv_alloc_null_mr(other_pd.get()));
  NEEDS(null, "null regions");
  CHECK(run(*this, Wr::write(1, ibv_sge{0, 8, null->lkey}, remote.buffer.remote())) ==
        failed(1, IBV_WC_LOC_PROT_ERR));
}

// Address space on the remote side, inaccessible until `map` is called.
struct OnDemand : Pair {
  static constexpr size_t kBytes = 1 << 16;
  static constexpr unsigned kAccess = kAllAccess | IBV_ACCESS_ON_DEMAND;

  OnDemand() = default;
  OnDemand(const OnDemand&) = delete;
  ~OnDemand() { munmap(memory, kBytes); }

  bool supports(uint64_t capability) const {
    return (remote.device.extended().odp_caps.general_caps & capability) != 0;
  }
  void map(int protection = PROT_READ | PROT_WRITE) const {
    REQUIRE(mmap(memory, kBytes, protection, kPrivate | MAP_FIXED, -1, 0) == memory);
  }
  uint64_t address() const { return reinterpret_cast<uintptr_t>(memory); }
  Outcomes write_to(const ibv_mr* mr, ptrdiff_t offset = 0) const {
    return run(*this, Wr::write(1, local.buffer.sge(0, 64), {address() + offset, mr->rkey}));
  }
  bool was_written() const { return Bytes(memory, memory + 64) == local.buffer.bytes(0, 64); }

  static constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;
  uint8_t* memory = static_cast<uint8_t*>(mmap(nullptr, kBytes, PROT_NONE, kPrivate, -1, 0));
};

TEST_CASE_FIXTURE(OnDemand, "an on-demand region follows the mapping, whatever it is at the time") {
  NEEDS(supports(IBV_ODP_SUPPORT), "on-demand paging");
  const auto mr = own(ibv_reg_mr(remote.device.pd(), memory, kBytes, kAccess));
  for (int round = 0; round < 2; ++round) {
    map();
    CHECK(write_to(mr.get()) == ok(1));
    CHECK(was_written());
  }
  CHECK(write_to(mr.get(), kBytes - 63) == failed(1, IBV_WC_REM_ACCESS_ERR));
}

TEST_CASE("an on-demand page that cannot be had fails the work, not the process") {
  enum Use { kWrittenTo, kReadFrom, kAddedTo, kSentFrom, kReceivedInto, kReadInto };
  for (const Use use : {kWrittenTo, kReadFrom, kAddedTo, kSentFrom, kReceivedInto, kReadInto}) {
    CAPTURE(use);
    const OnDemand p;
    NEEDS(p.supports(IBV_ODP_SUPPORT), "on-demand paging");
    const auto mr = own(ibv_reg_mr(p.remote.device.pd(), p.memory, p.kBytes, p.kAccess));
    const ibv_sge hole{p.address(), 8, mr->lkey};
    const Remote far_hole{p.address(), mr->rkey};
    const ibv_sge near = p.local.buffer.sge(0, 8);
    if (use == kReceivedInto) {
      p.remote.qp.receive(1, hole);
      p.local.qp.post(Wr::send(1, near));
      CHECK(p.remote.recv_cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
    } else if (use == kSentFrom || use == kReadInto) {
      p.local.receive_slots(1);
      p.remote.qp.post(use == kSentFrom ? Wr::send(1, hole)
                                        : Wr::read(1, hole, p.local.buffer.remote()));
      CHECK(p.remote.send_cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
    } else {
      const Wr wr = use == kAddedTo ? Wr::fetch_add(1, near, far_hole, 1)
                                    : Wr(1, use == kReadFrom ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                                         near, far_hole);
      CHECK(run(p, wr) == failed(1, IBV_WC_REM_ACCESS_ERR));
    }
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE_FIXTURE(OnDemand, "an implicit region covers all the address space, with its rights") {
  NEEDS(supports(IBV_ODP_SUPPORT_IMPLICIT), "implicit on-demand paging");
  const auto all = own(ibv_reg_mr(remote.device.pd(), nullptr, SIZE_MAX, kAccess));
  map();
  CHECK(write_to(all.get()) == ok(1));
  CHECK(was_written());
  const uint64_t on_stack = 0x1122334455667788;
  remote.qp.post(Wr::write(2, ibv_sge{reinterpret_cast<uintptr_t>(&on_stack), 8, all->lkey},
                           local.buffer.remote(800)));
  CHECK(remote.send_cq.take(1) == ok(2));
  CHECK(local.buffer.word(800) == on_stack);

  const auto readable_only = own(ibv_reg_mr(remote.device.pd(), nullptr, SIZE_MAX,
                                            IBV_ACCESS_ON_DEMAND | IBV_ACCESS_REMOTE_READ));
  CHECK(write_to(readable_only.get()) == failed(1, IBV_WC_REM_ACCESS_ERR));
}

TEST_CASE_FIXTURE(OnDemand, "ibv_advise_mr takes ranges of on-demand regions, and nothing else") {
  NEEDS(supports(IBV_ODP_SUPPORT), "on-demand paging");
  ibv_pd* pd = remote.device.pd();
  const auto mr = own(ibv_reg_mr(pd, memory, kBytes, kAccess));
  const auto read_only = own(ibv_reg_mr(pd, memory, kBytes, IBV_ACCESS_ON_DEMAND));
  const auto advise = [](ibv_pd* domain, ibv_sge sge, uint32_t flags = IBV_ADVISE_MR_FLAG_FLUSH) {
    return ibv_advise_mr(domain, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, flags, &sge, 1);
  };
  const ibv_sge whole{address(), kBytes, mr->lkey};
  CHECK(advise(pd, whole) == EFAULT);
  map();
  CHECK(advise(pd, whole) == 0);
  CHECK(advise(pd, whole, 0) == 0);
  CHECK(advise(pd, whole, 1U << 9) == EINVAL);
  CHECK(advise(pd, {address() - 1, kBytes, mr->lkey}) == EFAULT);
  CHECK(advise(pd, {address() + 1, kBytes, mr->lkey}) == EFAULT);
  CHECK(advise(pd, {address(), kBytes, read_only->lkey}) == EPERM);
  CHECK(advise(remote.device.new_pd().get(), whole) == EPERM);
  CHECK(advise(pd, {address(), kBytes, mr->lkey ^ 0x7f000000}) != 0);
  CHECK(advise(pd, remote.buffer.whole()) != 0);
}

ibv_dm* allocate(const Device& device, size_t length) {
  ibv_alloc_dm_attr request{.length = length};
  return ibv_alloc_dm(device.context(), &request);
}

Bytes contents(ibv_dm* memory, size_t length) {
  Bytes bytes(length);
  must(ibv_memcpy_from_dm(bytes.data(), memory, 0, length), "ibv_memcpy_from_dm");
  return bytes;
}

TEST_CASE_FIXTURE(Pair, "device memory is reached by offset, locally and remotely") {
  NEEDS(remote.device.extended().max_dm_size >= 1024, "device memory");
  const auto memory = own(allocate(remote.device, 1024));
  Bytes expected = noise(1024);
  REQUIRE(ibv_memcpy_to_dm(memory.get(), 0, expected.data(), 1024) == 0);
  const auto mr = own(ibv_reg_dm_mr(remote.device.pd(), memory.get(), 256, 512,
                                    kAllAccess | IBV_ACCESS_ZERO_BASED));
  REQUIRE(ibv_free_dm(memory.get()) == EBUSY);

  CHECK(run(*this, Wr::read(1, local.buffer.sge(4000, 512), {0, mr->rkey})) == ok(1));
  local.buffer.expect(4000, Bytes(&expected[256], &expected[768]));
  CHECK(run(*this, Wr::write(2, local.buffer.sge(0, 100), {412, mr->rkey})) == ok(2));
  std::memcpy(&expected[256 + 412], local.buffer.data(), 100);
  remote.qp.receive(3, ibv_sge{0, 16, mr->lkey});
  CHECK(run(*this, Wr::send(3, local.buffer.sge(0, 16))) == ok(3));
  CHECK(remote.recv_cq.take(1) == ok(3));
  std::memcpy(&expected[256], local.buffer.data(), 16);
  remote.qp.post(Wr::write(4, ibv_sge{8, 64, mr->lkey}, local.buffer.remote(6000)));
  CHECK(remote.send_cq.take(1) == ok(4));
  local.buffer.expect(6000, Bytes(&expected[264], &expected[328]));

  CHECK(run(*this, Wr::write(5, local.buffer.sge(0, 100), {413, mr->rkey})) ==
        failed(5, IBV_WC_REM_ACCESS_ERR));
  CHECK(contents(memory.get(), 1024) == expected);
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(Device, "device memory keeps to its bounds and to max_dm_size") {
  const size_t most = extended().max_dm_size;
  NEEDS(most >= 1024, "device memory");
  CHECK(refusal(allocate(*this, most + 1)) != 0);
  CHECK(refusal(allocate(*this, 0)) == EINVAL);
  auto memory = own(allocate(*this, most));
  CHECK(refusal(allocate(*this, 64)) == ENOMEM);
  memory.reset();

  memory = own(allocate(*this, 64));
  uint64_t word = 0;
  for (const uint64_t offset : {uint64_t{60}, uint64_t{0} - 4}) {
    CHECK(ibv_memcpy_to_dm(memory.get(), offset, &word, 8) != 0);
    CHECK(ibv_memcpy_from_dm(&word, memory.get(), offset, 8) != 0);
    CHECK(refusal(ibv_reg_dm_mr(pd(), memory.get(), offset, 8, IBV_ACCESS_ZERO_BASED)) == EINVAL);
  }
  CHECK(refusal(ibv_reg_dm_mr(pd(), memory.get(), 0, 64, IBV_ACCESS_LOCAL_WRITE)) == EINVAL);
}

TEST_CASE_FIXTURE(Device, "threads get separate pieces of device memory") {
  NEEDS(extended().max_dm_size >= 4096, "device memory");
  std::vector<Handle<ibv_dm>> pieces(8);
  std::vector<Bytes> written(pieces.size());
  in_parallel(8, [&](int thread) {
    written[thread] = noise(256);
    for (int round = 0; round < 20; ++round) pieces[thread] = own(allocate(*this, 256));
    must(ibv_memcpy_to_dm(pieces[thread].get(), 0, written[thread].data(), 256), "copying");
  });
  for (size_t i = 0; i < pieces.size(); ++i) CHECK(contents(pieces[i].get(), 256) == written[i]);
}

}  // namespace
}  // namespace sv::conformance
