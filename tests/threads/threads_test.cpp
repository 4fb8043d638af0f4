// What the program's own threads and children may do around the device, which runs among them.
#include <doctest/doctest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "fixture/pair.h"
#include "fixture/peer_process.h"

namespace sv::fixture {
namespace {

bool first_thread_has_ended() {
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  return line.find(") Z ") != std::string::npos;
}

TEST_CASE("a process whose first thread has ended can still be written to") {
  const Bytes payload = noise(1000);
  PeerProcess peer([&](const Line& line) {
    std::thread([line, payload] {
      Endpoint self;
      self.qp.connect(line.hear<uint32_t>());
      while (!first_thread_has_ended()) std::this_thread::yield();
      line.tell(self.qp.number());
      line.tell(self.buffer.remote());
      line.await();
      _exit(self.buffer.bytes(0, payload.size()) == payload ? 0 : 1);
    }).detach();
    // As pthread_exit would, but without unwinding the test's own frames.
    return syscall(SYS_exit, 0) == 0;
  });
  Endpoint self;
  self.buffer.store(0, payload);
  peer.line().tell(self.qp.number());
  self.qp.connect(peer.line().hear<uint32_t>());
  self.qp.post(Wr::write(1, self.buffer.sge(0, payload.size()), peer.line().hear<Remote>()));
  CHECK(self.send_cq.take(1) == ok(1));
  peer.line().signal();
  CHECK(peer.succeeds());
}

TEST_CASE("a child gets the events of what it makes on its parent's context") {
  const Device device;
  PeerProcess child([&](const Line&) {
    const Cq cq(device);
    const Qp qp(device, cq.get(), cq.get());
    qp.connect(qp.number());
    return qp.modify({.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                     IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY) == 0 &&
           device.raises(IBV_EVENT_SQ_DRAINED, qp.get());
  });
  CHECK(child.succeeds());
  CHECK(device.raises_nothing());
}

TEST_CASE("a completion is never hidden from a poll by another thread's work on its CQ") {
  const Pair p;
  std::atomic<bool> is_over = false;
  std::thread other([&] {
    while (!is_over) Qp(p.remote.device, p.remote.recv_cq.get(), p.remote.recv_cq.get()).destroy();
  });
  int hidden = 0;
  for (int round = 0; round < 20000; ++round) {
    p.remote.receive_slots(1);
    p.local.qp.post(p.send(1));
    p.local.send_cq.success();
    ibv_wc completion{};
    while (ibv_poll_cq(p.remote.recv_cq.get(), 1, &completion) == 0) ++hidden;
  }
  is_over = true;
  other.join();
  CHECK(hidden == 0);
}

}  // namespace
}  // namespace sv::fixture
