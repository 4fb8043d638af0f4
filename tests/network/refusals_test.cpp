#include "inside.h"

namespace sv::test {
namespace {

using namespace fixture;

CASE_INSIDE("only the QP that a type 2 window is bound to can invalidate it", {},
            {"is bound to another QP"}) {
  const Pair pair;
  const Endpoint& own = pair.local;
  const Qp other(own.device, own.send_cq.get(), own.recv_cq.get());
  other.connect(other.number());
  const Buffer region(own.device.pd(), 4096, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  const auto window = fixture::own(ibv_alloc_mw(own.device.pd(), IBV_MW_TYPE_2));
  const uint32_t key = ibv_inc_rkey(window->rkey);
  own.qp.post(
      Wr::bind(1, window.get(), key, {region.mr.get(), region.address(), 64, kRemoteAccess}));
  REQUIRE(own.send_cq.take(1) == ok(1));
  other.post(Wr::local_invalidate(2, key));
  CHECK(own.send_cq.take(1) == failed(2, IBV_WC_MW_BIND_ERR));
  own.qp.post(Wr::local_invalidate(3, key));
  CHECK(own.send_cq.take(1) == ok(3));
}

CASE_INSIDE("mlx5 accepts one-sided work on a UD QP, and fails it", {"--profile", "mlx5"}) {
  for (const auto opcode : {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    const Pair pair({.qp = {.type = IBV_QPT_UD}});
    pair.local.qp.post(Wr(1, opcode, pair.local.buffer.sge(0, 8), pair.remote.buffer.remote()));
    CHECK(pair.local.send_cq.take(1) == failed(1, IBV_WC_LOC_QP_OP_ERR));
    CHECK(pair.memory_as_expected());
  }
}

CASE_INSIDE("mlx5 fails only the receive of a SEND_WITH_INV with a bad key",
            {"--profile", "mlx5"}) {
  const Pair pair;
  pair.remote.receive_slots(1);
  pair.local.qp.post(pair.send(1).with_invalidate(0xbad00));
  CHECK(pair.local.send_cq.take(1) == ok(1));
  CHECK(pair.remote.recv_cq.take(1) == failed(1, IBV_WC_MW_BIND_ERR));
}

}  // namespace
}  // namespace sv::test
