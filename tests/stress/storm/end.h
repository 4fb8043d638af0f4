// The verbs objects of one side of a round, and the WRs that its plan comes to.
#pragma once

#include <bit>
#include <optional>

#include "board.h"
#include "plan.h"
#include "receives.h"

namespace sv::stress {

// What the rounds of one thread have in common.
struct Home {
  const fixture::Device& device;
  ibv_cq* cq;
  ibv_srq* srq;
};

// A wr_id says whose it is. Owner 0 is the thread's SRQ.
struct Tag {
  uint32_t index : 31;
  uint32_t is_receive : 1;
  uint32_t owner;

  static Tag of(const ibv_wc& wc) { return std::bit_cast<Tag>(wc.wr_id); }
  uint64_t id() const { return std::bit_cast<uint64_t>(*this); }
};

class End {
 public:
  End(const Home& home, const Plan& plan, uint32_t owner, fixture::Bytes& area);

  Card card() const;
  void connect(const Card& peer);
  // An index past the plan's end gives a WRITE or datagram of no bytes.
  fixture::Wr request(const std::vector<Work>& work, uint32_t index);
  void enter_error();

  const fixture::Qp& qp() const { return *qp_; }
  // Null if it takes the thread's.
  Receives* receives() { return receives_ ? &*receives_ : nullptr; }

 private:
  void make_xrc_target(const Home& home, uint32_t owner);
  fixture::Wr transfer(const Work& work, uint64_t id) const;
  fixture::Wr toggle_window(const Work& work, Tag tag);

  const Plan& plan_;
  const uint32_t owner_;
  Card peer_{};
  fixture::Handle<ibv_mr> area_;
  fixture::Handle<ibv_mr> noise_;
  std::array<fixture::Handle<ibv_mw>, 2> windows_;
  fixture::Handle<ibv_ah> address_;
  std::optional<Receives> receives_;
  fixture::Handle<ibv_xrcd> domain_;
  fixture::Handle<ibv_srq> xrc_srq_;
  std::optional<fixture::Qp> xrc_target_;
  std::optional<fixture::Qp> qp_;
};

}  // namespace sv::stress
