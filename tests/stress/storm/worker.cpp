#include "worker.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "fixture/threads.h"
#include "require.h"
#include "round.h"

namespace sv::stress {
namespace {

using namespace fixture;

constexpr int kCqEntries = 512;
constexpr uint32_t kSharedReceives = 24;
constexpr uint8_t kRetired = 0xde;

// One thread: a CQ and an SRQ that outlive its peers, and a round on each of its links.
class Node {
 public:
  Node(Board& board, const Device& device, uint32_t index)
      : board_(board),
        device_(device),
        dice_(index),
        cq_(device, kCqEntries),
        receives_(device.pd(), kSharedReceives, [this](uint32_t slot, const Sges& into) {
          receive(srq_.get(), Tag{slot, true, 0}.id(), into);
        }) {
    ibv_srq_init_attr request{.attr = {.max_wr = kSharedReceives, .max_sge = 2}};
    srq_ = own(ibv_create_srq(device.pd(), &request));
    receives_.post_all();
    for (uint32_t link = 0; link < board.links.size(); ++link) {
      for (uint32_t side = 0; side < 2; ++side) {
        if (node_at(link, side) == index) seats_.push_back({link, side});
      }
    }
  }

  void run() {
    while (!board_.ending ||
           std::ranges::any_of(seats_, [](const Seat& seat) { return seat.round != nullptr; })) {
      if (!poll_until_empty()) nap();
      for (Seat& seat : seats_) seat.round ? advance(seat) : begin(seat);
      if (dice_.one_in(50)) churn();
      take_async_event();
    }
    use_up_shared_receives();
  }

 private:
  struct Seat {
    uint32_t link;
    uint32_t side;
    Bytes retired;  // the last round's area, which nothing may touch any more
    std::unique_ptr<Round> round;
  };

  template <class Action>
  static void in_round(const Round& round, Action action) try {
    action();
  } catch (const std::exception& error) {
    throw std::runtime_error(round.describe() + ": " + error.what());
  }

  void begin(Seat& seat) {
    Link& link = board_.links[seat.link];
    const uint32_t number = link.round;
    if (board_.ending) return;
    if (link.sides[seat.side].offered != number) {
      const Home home{device_, cq_.get(), srq_.get()};
      seat.round = std::make_unique<Round>(board_, home, seat.link, seat.side, number, ++owners_);
      return;
    }
    // Our predecessor died in this round. A peer that is alive is to find that out by itself.
    const Link::Side& peer = link.sides[1 - seat.side];
    if (peer.life != board_.processes[process_at(seat.link, 1 - seat.side)].life)
      link.leave(number);
  }

  void advance(Seat& seat) {
    bool goes_on = true;
    in_round(*seat.round, [&] {
      goes_on = seat.round->step();
      if (goes_on) return;
      require(seat.retired == Bytes(seat.retired.size(), kRetired), "a write outlived its region");
      seat.retired = seat.round->close();
      std::ranges::fill(seat.retired, kRetired);
    });
    if (!goes_on) seat.round.reset();
  }

  bool poll_until_empty() {
    std::array<ibv_wc, 8> batch{};
    for (bool found = false;; found = true) {
      const int budget = 1 + static_cast<int>(dice_.below(batch.size()));
      const int count = ibv_poll_cq(cq_.get(), budget, batch.data());
      require(count >= 0 && count <= budget, "ibv_poll_cq gave ", count);
      if (count == 0) return found;
      board_.completions += count;
      for (const ibv_wc& wc : std::span(batch).first(count)) {
        const auto seat = std::ranges::find_if(
            seats_, [&](const Seat& each) { return each.round && each.round->owns(wc); });
        require(seat != seats_.end(), "a completion outlived its QP");
        in_round(*seat->round, [&] { seat->round->complete(wc, receives_); });
      }
    }
  }

  // The board wakes nobody, so this is short.
  void nap() {
    cq_.arm();
    if (poll_until_empty() || !readable(cq_.channel()->fd, 1)) return;
    require(cq_.fires(), "an event names another CQ");
    poll_until_empty();
  }

  void churn() {
    must(ibv_resize_cq(cq_.get(), kCqEntries + static_cast<int>(dice_.below(4096))),
         "ibv_resize_cq");
    ibv_srq_attr queue{.max_wr = kSharedReceives + dice_.below(200), .srq_limit = dice_.below(20)};
    must(ibv_modify_srq(srq_.get(), &queue, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), "ibv_modify_srq");

    const Handle<ibv_pd> pd = device_.new_pd();
    const Buffer buffer(pd.get(), 64);
    must(ibv_rereg_mr(buffer.mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, 0),
         "ibv_rereg_mr");
    ibv_alloc_dm_attr size{.length = 64};
    const Handle<ibv_dm> memory = own(ibv_alloc_dm(device_.context(), &size));
    const Cq cq(device_);
    const Qp qp(device_, cq.get(), cq.get(), {.type = IBV_QPT_UD, .pd = pd.get()});
    // A process that is stopped in the middle of an attach makes all other attaches wait, and fail.
    if (board_.has_stops) return;
    const ibv_gid group{.raw = {0xff, 0x0e, static_cast<uint8_t>(dice_.below(4))}};
    must(ibv_attach_mcast(qp.get(), &group, 0xc001), "ibv_attach_mcast");
    must(ibv_detach_mcast(qp.get(), &group, 0xc001), "ibv_detach_mcast");
  }

  void take_async_event() const {
    ibv_async_event event{};
    if (ibv_get_async_event(device_.context(), &event) != 0) return;
    ibv_ack_async_event(&event);
    const ibv_event_type type = event.event_type;
    require(type == IBV_EVENT_QP_ACCESS_ERR || type == IBV_EVENT_QP_LAST_WQE_REACHED ||
                type == IBV_EVENT_SRQ_LIMIT_REACHED || type == IBV_EVENT_COMM_EST,
            "an event came: ", ibv_event_type_str(type));
  }

  // No sender, however it died, may have taken one with it.
  void use_up_shared_receives() {
    const Qp qp(device_, cq_.get(), cq_.get(), {.send_wr = kSharedReceives, .srq = srq_.get()});
    qp.connect(qp.number(), {.timeout = 12, .retry = 7});
    for (uint32_t id = 0; id < kSharedReceives; ++id) qp.post(Wr::send(id, {}).unsignaled());
    await("the last shared receives", [&] {
      ibv_wc wc{};
      if (ibv_poll_cq(cq_.get(), 1, &wc) != 1) return false;
      require(wc.status == IBV_WC_SUCCESS, "the SRQ lacks ", receives_.outstanding(), " receives");
      receives_.take(Tag::of(wc).index);
      return receives_.outstanding() == 0;
    });
  }

  Board& board_;
  const Device& device_;
  Dice dice_;
  Cq cq_;
  Receives receives_;
  Handle<ibv_srq> srq_;
  std::vector<Seat> seats_;
  uint32_t owners_ = 0;
};

}  // namespace

void work_through_storm(Board& board, uint32_t process) {
  const Device device;
  fcntl(device.context()->async_fd, F_SETFL, O_NONBLOCK);
  in_parallel(kThreads, [&](int thread) {
    try {
      Node(board, device, process + thread * kProcesses).run();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "process %u, thread %d: %s\n", process, thread, error.what());
      _exit(1);
    }
  });
}

}  // namespace sv::stress
