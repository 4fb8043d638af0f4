// A process is killed, or stopped, at each moment of a verb. Random signals would take thousands of
// runs to hit a window of a few instructions.
#include <doctest/doctest.h>

#include <array>
#include <map>
#include <span>

#include "require.h"
#include "skip.h"
#include "steps/sender.h"
#include "steps/stepper.h"
#include "steps/target.h"

namespace sv::stress {
namespace {

using namespace fixture;

// Up to 64 bytes are scattered to the CQE, and up to 256 wait beside it; more are copied.
constexpr std::array kShapes{
    Shape{"a short RC SEND", IBV_QPT_RC, false, IBV_WR_SEND, 16},
    Shape{"a short RC SEND to an SRQ", IBV_QPT_RC, true, IBV_WR_SEND, 16},
    Shape{"a middling RC SEND", IBV_QPT_RC, false, IBV_WR_SEND, 200},
    Shape{"a long RC SEND to an SRQ", IBV_QPT_RC, true, IBV_WR_SEND, 300},
    Shape{"an RC SEND that does not fit", IBV_QPT_RC, true, IBV_WR_SEND, 301},
    Shape{"a SEND_WITH_INV", IBV_QPT_RC, false, IBV_WR_SEND_WITH_INV, 16},
    Shape{"a WRITE with immediate", IBV_QPT_RC, false, IBV_WR_RDMA_WRITE_WITH_IMM, 300},
    Shape{"a WRITE", IBV_QPT_RC, false, IBV_WR_RDMA_WRITE, 300},
    Shape{"a READ", IBV_QPT_RC, false, IBV_WR_RDMA_READ, 300},
    Shape{"a fetch-and-add", IBV_QPT_RC, false, IBV_WR_ATOMIC_FETCH_AND_ADD, 8},
    Shape{"a UC SEND to an SRQ", IBV_QPT_UC, true, IBV_WR_SEND, 300},
    Shape{"a short datagram", IBV_QPT_UD, false, IBV_WR_SEND, 16},
    Shape{"a long datagram", IBV_QPT_UD, false, IBV_WR_SEND, 300},
    Shape{"a short datagram to an SRQ", IBV_QPT_UD, true, IBV_WR_SEND, 16},
    Shape{"an XRC SEND", IBV_QPT_XRC_SEND, true, IBV_WR_SEND, 300},
};

// What the target's program does.
struct Deed {
  const char* name;
  void (Target::*action)();
  bool ends_the_qp;
};

constexpr std::array kDeeds{
    Deed{"polls", &Target::look, false},
    Deed{"goes round its CQ", &Target::go_round_cq, false},
    Deed{"resizes its queues", &Target::resize, false},
    Deed{"fails its QP", &Target::fail, true},
    Deed{"starts afresh", &Target::start_afresh, true},
};

void check_status(const Shape& shape, ibv_wc_status status, bool may_be_unanswered) {
  const ibv_wc_status usual = shape.is_refused() ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS;
  require(status == usual || (may_be_unanswered && status == IBV_WC_RETRY_EXC_ERR),
          "the sender got: ", ibv_wc_status_str(status));
}

// A sender in a process of its own, whose post lies between the marks.
class MarkedSender {
 public:
  explicit MarkedSender(const Shape& shape)
      : process([&](const Line& line) {
          Sender sender(shape);
          line.tell(sender.number());
          sender.connect(line.hear<Address>());
          run_marked(line, [&] { sender.post(); });
          line.tell(sender.status());
          return true;
        }),
        number(process.line().hear<uint32_t>()) {}

  Stepper aim_at(Target& target) {
    process.line().tell(target.address());
    const Stepper stepper(process);
    target.prepare();
    return stepper;
  }

  ibv_wc_status finish() {
    process.resume();
    const auto status = process.line().hear<ibv_wc_status>();
    require(process.succeeds(), "the sender failed");
    return status;
  }

  PeerProcess process;
  const uint32_t number;
};

// A target in a process of its own, whose deed lies between the marks.
PeerProcess fork_target(const Shape& shape, uint32_t sender, void (Target::*deed)()) {
  return PeerProcess([&](const Line& line) {
    Target target(shape, sender);
    line.tell(target.address());
    target.prepare();
    run_marked(line, [&] { (target.*deed)(); });
    if (line.hear<ibv_wc_status>() == IBV_WC_SUCCESS) target.expect_message();
    target.audit();
    return true;
  });
}

std::vector<Moment> moments_of_post(const Shape& shape, bool wants_all = is_soak()) {
  // Stepping is slow, and every sender is a fork of this process.
  static std::map<std::pair<const Shape*, bool>, std::vector<Moment>> known;
  std::vector<Moment>& moments = known[{&shape, wants_all}];
  if (!moments.empty()) return moments;
  MarkedSender sender(shape);
  Target target(shape, sender.number);
  return moments = sender.aim_at(target).find_moments(wants_all);
}

// Reports the first moment at which `trial` throws.
template <class Trial>
void sweep(const Shape& shape, const std::string& what, std::span<const Moment> moments,
           Trial trial) {
  CHECK(moments.size() > 4);
  for (const Moment& moment : moments) {
    try {
      trial(moment);
    } catch (const std::exception& error) {
      FAIL_CHECK(std::string(shape.name), " whose target ", what, ", at step ", moment.step, ": ",
                 std::string(error.what()));
      return;
    }
  }
}

TEST_SUITE_BEGIN("steps");

TEST_CASE("a sender that is killed takes no receive and no event with it") {
  SKIP_UNLESS(Stepper::is_possible(), "x86-64 and ptrace");
  for (const Shape& shape : kShapes) {
    // What it has only read dies with it, so the moments between its writes are all alike.
    const std::vector<Moment> moments = moments_of_post(shape, false);
    for (const Deed& deed : kDeeds) {
      sweep(shape, deed.name, moments, [&](const Moment& moment) {
        MarkedSender sender(shape);
        Target target(shape, sender.number);
        sender.aim_at(target).kill_at(moment);
        (target.*deed.action)();
        target.audit();
      });
    }
  }
}

TEST_CASE("a sender that is stopped delivers its message once, or is unanswered") {
  SKIP_UNLESS(Stepper::is_possible(), "x86-64 and ptrace");
  for (const Shape& shape : kShapes) {
    const std::vector<Moment> moments = moments_of_post(shape);
    for (const Deed& deed : kDeeds) {
      sweep(shape, deed.name, moments, [&](const Moment& moment) {
        MarkedSender sender(shape);
        Target target(shape, sender.number);
        sender.aim_at(target).stop_at(moment);
        (target.*deed.action)();
        const ibv_wc_status status = sender.finish();
        check_status(shape, status, deed.ends_the_qp);
        if (status == IBV_WC_SUCCESS && !deed.ends_the_qp) target.expect_message();
        target.audit();
      });
    }
  }
}

TEST_CASE("a sender whose target dies leaves the next process alone") {
  SKIP_UNLESS(Stepper::is_possible(), "x86-64 and ptrace");
  for (const Shape& shape : kShapes) {
    sweep(shape, "dies", moments_of_post(shape), [&](const Moment& moment) {
      MarkedSender sender(shape);
      PeerProcess target = fork_target(shape, sender.number, &Target::look);
      sender.process.line().tell(target.line().hear<Address>());
      Stepper(sender.process).stop_at(moment);
      target.kill();
      Target next(shape, sender.number);
      check_status(shape, sender.finish(), true);
      next.audit();
      require(!next.has_message(), "the next process got the message");
    });
  }
}

TEST_CASE("a target that is stopped in a resize still receives") {
  SKIP_UNLESS(Stepper::is_possible(), "x86-64 and ptrace");
  for (const Shape& shape : kShapes) {
    if (!shape.takes_receive()) continue;
    const auto meet = [&](const auto& go_on) {
      Sender sender(shape);
      PeerProcess target = fork_target(shape, sender.number(), &Target::resize);
      sender.connect(target.line().hear<Address>());
      go_on(sender, target);
    };
    std::vector<Moment> moments;
    meet([&](Sender& /*sender*/, PeerProcess& target) {
      moments = Stepper(target).find_moments(is_soak());
    });
    sweep(shape, "is resizing", moments, [&](const Moment& moment) {
      meet([&](Sender& sender, PeerProcess& target) {
        Stepper(target).stop_at(moment);
        sender.post();
        const ibv_wc_status status = sender.status();
        check_status(shape, status, false);
        target.line().tell(status);
        target.resume();
        require(target.succeeds(), "the target failed");
      });
    });
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::stress
