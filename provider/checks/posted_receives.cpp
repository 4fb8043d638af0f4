#include "provider/checks/posted_receives.h"

#include <bit>

#include "provider/checks/finding.h"
#include "sim/log/stack.h"
#include "sim/memory/pinned_pages.h"
#include "sim/os/memcheck.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

using sim::Check;
using sim::concat;
using sim::Hex;

constexpr uint32_t kLooks = 3;
// A program that is winding down refills its queue to a lower level once or twice.
constexpr size_t kFallsOfALeak = 3;

}  // namespace

PostedReceives::PostedReceives(std::shared_ptr<ProcessWatch> watch,
                               const sim::ReceiveQueueContext& queue, const sim::QpContext* qp)
    : QueueWatch(std::move(watch)),
      queue_(queue),
      qp_(qp),
      slot_mask_(std::bit_ceil(queue.capacity) - 1) {}

PostedReceives::~PostedReceives() {
  if (last_post_) note_level();
  if (levels_.size() > kFallsOfALeak) {
    report_at(process_, Check::receives_dwindle, ordinal(), levels_.back().site,
              concat("the receives of ", name(), " fell from ", levels_.front().receives, " to ",
                     levels_.back().receives, " in ", levels_.size() - 1,
                     " steps while it was being refilled, and never came back"));
  }
  reset();
}

std::string PostedReceives::name() const {
  return qp_ != nullptr ? concat("QP ", qp_->ordinal) : "an SRQ";
}

uint32_t PostedReceives::slot_of(uint32_t key) const {
  return qp_ != nullptr ? key & slot_mask_ : hw::slot_of_tag(key);
}

// The device counts a receive as taken before it writes to it.
bool PostedReceives::is_waiting(const Receive& receive) const {
  std::atomic_thread_fence(std::memory_order_acquire);
  return receive.is_posted && static_cast<int32_t>(receive.order - queue_.taken) >= 0;
}

void PostedReceives::attach(const sim::QpContext& qp) {
  const std::lock_guard lock(mutex_);
  takers_.insert(&qp);
}

void PostedReceives::detach(const sim::QpContext& qp) {
  const std::lock_guard lock(mutex_);
  takers_.erase(&qp);
}

void PostedReceives::note_post(const ibv_recv_wr& wr, uint32_t key) {
  const std::lock_guard lock(mutex_);
  const uint32_t slot = slot_of(key);
  if (slot >= receives_.size()) receives_.resize(slot + 1);
  Receive& receive = receives_[slot];
  release(receive);
  receive.is_posted = true;
  receive.order = queue_.posted;
  receive.wr_id = wr.wr_id;
  last_post_ = receive.site = sim::calling_site_and_callers(process_.fabric());
  ++outstanding_;
  take_pieces(receive, wr);
  if (!receive.watch) return;
  watched_.push_back(slot);
  if (!std::exchange(wants_look_, true)) ask_for_look();
}

void PostedReceives::take_pieces(Receive& receive, const ibv_recv_wr& wr) {
  OwnedMemory& owned = watch_->owned();
  for (const ibv_sge& sge : std::span(wr.sg_list, wr.num_sge)) {
    if (sge.length == 0) continue;
    note_use(Held::key(sge.lkey));
    const Buffer buffer(process_, queue_.pd, sge, IBV_ACCESS_LOCAL_WRITE);
    buffer.check_held("a receive", ordinal(), receive.site);
    const bool is_held = buffer && !buffer.is_released();
    receive.pieces.push_back({sge, is_held ? buffer.range() : sim::Range{}});
    if (!is_held) continue;
    if (owned.claim(buffer.range(), true)) {
      if (std::exchange(has_noted_sharing_, true)) continue;
      report_at(process_, Check::buffer_shared, ordinal(), receive.site,
                concat("a receive (wr_id ", Hex{wr.wr_id}, ") has bytes at ", Hex{sge.addr},
                       " that another outstanding WR may write"));
    } else if (takes_writes_ || (qp_ != nullptr && qp_->current_state() == IBV_QPS_ERR)) {
      continue;
    } else if (OwnedMemory::has_sanitizer()) {
      owned.poison(buffer.range());
    } else if (receive.pieces.size() == 1 && buffer.is_pinned() && watch_->can_afford(sge.length) &&
               !sim::os::is_under_valgrind()) {
      if (const auto snapshot = buffer.snapshot())
        receive.watch = std::make_unique<Watch>(Watch{*snapshot, kLooks});
    }
  }
}

bool PostedReceives::look() {
  const std::lock_guard lock(mutex_);
  std::erase_if(watched_, [&](uint32_t slot) {
    Receive& receive = receives_[slot];
    Watch* const watch = receive.watch.get();
    if (watch == nullptr || watch->looks_left == 0 || watch->change || !is_waiting(receive) ||
        (qp_ != nullptr && qp_->current_state() == IBV_QPS_ERR)) {
      return true;
    }
    auto change = Buffer(process_, queue_.pd, receive.pieces[0].sge).change_since(watch->snapshot);
    if (is_waiting(receive)) watch->change = std::move(change);
    return --watch->looks_left == 0;
  });
  return wants_look_ = !watched_.empty();
}

// A change counts only once a message has surely landed on it, and nothing else could have made it.
void PostedReceives::note_completion(const shadow::Completion& completion) {
  const std::lock_guard lock(mutex_);
  if (last_post_) note_level();
  const hw::Cqe* const cqe = completion.cqe;
  const auto is_flushed = [&](const Receive& each) {
    return each.is_posted && each.wr_id == completion.wr_id && !is_waiting(each);
  };
  const size_t slot = qp_ != nullptr ? slot_of(completion.end.value() - 1)
                      : cqe != nullptr
                          ? slot_of(cqe->key)
                          : std::ranges::find_if(receives_, is_flushed) - receives_.begin();
  if (slot >= receives_.size()) return;
  Receive& receive = receives_[slot];
  const auto watch = std::move(receive.watch);
  const sim::Range buffer = watch ? receive.pieces[0].range : sim::Range{};
  const bool is_shared = release(receive);
  if (cqe == nullptr || cqe->failed()) return;
  takes_writes_ = takes_writes_ || cqe->opcode == hw::Opcode::rdma_write_with_imm;
  if (!watch || !watch->change || is_shared || takes_writes_ ||
      watch->change->last >= cqe->length ||
      sim::may_have_written(buffer, &sim::Pin::written_remotely)) {
    return;
  }
  report_at(
      process_, Check::receive_buffer_changed, ordinal(), receive.site,
      concat("the program wrote to the buffer of a receive on ", name(), " (wr_id ",
             Hex{receive.wr_id}, ", at ", Hex{buffer.first},
             ") while it was posted, and a message could have come first: ", watch->change->text));
}

bool PostedReceives::release(Receive& receive) {
  bool is_shared = false;
  for (const Piece& piece : receive.pieces) {
    if (!piece.range.empty()) is_shared = watch_->owned().release(piece.range) || is_shared;
  }
  receive.pieces.clear();
  receive.watch.reset();
  if (std::exchange(receive.is_posted, false)) --outstanding_;
  return is_shared;
}

void PostedReceives::note_level() {
  while (!levels_.empty() && levels_.back().receives <= outstanding_) levels_.pop_back();
  levels_.push_back({outstanding_, std::exchange(last_post_, {})});
}

void PostedReceives::note_purge(uint32_t key) {
  const std::lock_guard lock(mutex_);
  if (slot_of(key) < receives_.size()) release(receives_[slot_of(key)]);
}

void PostedReceives::note_error() {
  const std::lock_guard lock(mutex_);
  for (const Receive& receive : receives_) {
    for (const Piece& piece : receive.pieces) watch_->owned().lift_poison(piece.range);
  }
}

void PostedReceives::reset() {
  const std::lock_guard lock(mutex_);
  for (Receive& receive : receives_) release(receive);
  levels_.clear();
  last_post_ = {};
}

void PostedReceives::check_not_using(const Departure& departure) {
  const std::lock_guard lock(mutex_);
  const auto user = std::ranges::find_if(receives_, [&](const Receive& receive) {
    return std::ranges::any_of(
               receive.pieces,
               [&](const Piece& piece) { return Held::key(piece.sge.lkey) == departure.thing; }) &&
           is_waiting(receive);
  });
  if (user == receives_.end()) return;
  // In ERR the device touches no more memory.
  const auto taker = std::ranges::find_if(takers_, &sim::QpContext::can_receive);
  if (taker != takers_.end())
    return departure.report(process_, (*taker)->ordinal,
                            concat("a receive on QP ", (*taker)->ordinal), user->site);
  for (Receive& receive : receives_) {
    for (const Piece& piece : receive.pieces) {
      if (Held::key(piece.sge.lkey) == departure.thing) watch_->owned().lift_poison(piece.range);
    }
  }
}

}  // namespace sv::provider
