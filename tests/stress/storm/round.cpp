#include "round.h"

#include <algorithm>
#include <cstring>

#include "require.h"

namespace sv::stress {
namespace {

constexpr uint32_t kDying = 1;
constexpr uint32_t kDead = 2;

}  // namespace

Round::Round(Board& board, const Home& home, uint32_t link, uint32_t side, uint32_t number,
             uint32_t owner)
    : board_(board),
      link_(board.links[link]),
      ours_(link_.sides[side]),
      theirs_(link_.sides[1 - side]),
      link_index_(link),
      side_(side),
      number_(number),
      owner_(owner),
      plan_(link, number),
      work_(plan_.work[side]),
      peers_work_(plan_.work[1 - side]),
      area_(plan_.areas[side].size()),
      end_(std::in_place, home, plan_, owner, area_),
      messages_due_(std::ranges::count_if(peers_work_, &Work::takes_receive)) {
  Card card = end_->card();
  ours_.life = card.life = board.processes[process_at(link, side)].life / 2 * 2;
  ours_.cards[number % 2] = card;
  ours_.offered = number;
}

std::string Round::describe() const {
  std::ostringstream text;
  text << "link " << link_index_ << ", side " << side_ << ", round " << number_ << " of "
       << link_.round << ", QP type " << plan_.type << ", ending " << int{uint8_t(plan_.ending)}
       << ", stage " << int{uint8_t(stage_)} << ", " << completed_ << " completed and " << posted_
       << " posted of " << work_.size() << ", " << messages_due_ << " messages due, peer's lives +"
       << peers_lives_since();
  return text.str();
}

uint32_t Round::peers_lives_since() const {
  return board_.processes[process_at(link_index_, 1 - side_)].life - peer_.life;
}

bool Round::step() {
  require(age_.milliseconds() < kHangMs, "it hangs");
  switch (stage_) {
    case Stage::offered:
      return meet();
    case Stage::running:
      return run();
    case Stage::leaving:
      return leave();
    default:
      return !is_drained();
  }
}

bool Round::meet() {
  if (board_.ending) link_.leave(number_);
  if (link_.round != number_) return false;
  if (theirs_.offered != number_) return true;
  peer_ = theirs_.cards[number_ % 2];
  end_->connect(peer_);
  stage_ = Stage::running;
  if (plan_.type == IBV_QPT_RC) post_up_to(1);
  return true;
}

bool Round::run() {
  const bool has_window = plan_.type != IBV_QPT_RC || completed_ != 0;
  if (has_window) ours_.ready = number_;
  if (completed_ == work_.size() && !has_failed_ && (messages_due_ == 0 || !plan_.is_reliable())) {
    ours_.finished = number_;
  }
  const bool is_left = link_.round != number_;
  is_whole_ = ours_.finished == number_ && theirs_.finished == number_;
  const bool is_alone = peers_lives_since() >= kDead;
  const bool walks_out =
      plan_.ending == Plan::Ending::walk_out && side_ == 0 && posted_ > work_.size() / 2;
  // The target of the bad key leaves the ending to its sender, which has a status to check.
  const bool gives_up = has_failed_ && (plan_.ending != Plan::Ending::bad_key || side_ == 0 ||
                                        is_alone || board_.lossy);
  if (is_whole_ || is_left || walks_out || gives_up || (is_alone && !plan_.is_reliable())) {
    link_.leave(number_);
    stage_ = Stage::leaving;
  } else if (is_alone && has_window) {
    // A dead peer shows only to one who sends, so go on past the plan if need be.
    first_for_the_dead_ = first_for_the_dead_.value_or(posted_);
    post_up_to(work_.size() + 1);
  } else if (has_window && theirs_.ready == number_) {
    post_up_to(work_.size());
  }
  return true;
}

void Round::post_up_to(uint32_t end) {
  std::vector<fixture::Wr> list;
  for (; posted_ < end && posted_ - completed_ < plan_.send_depth; ++posted_) {
    list.push_back(end_->request(work_, posted_));
  }
  if (!list.empty()) end_->qp().post(list);
}

// A step of its own, so that a poll has taken all that came before the peer finished.
bool Round::leave() {
  if (!plan_.drains) return false;
  end_->enter_error();
  stage_ = Stage::draining;
  end_->qp().post(end_->request({}, posted_++));
  return true;
}

bool Round::is_drained() {
  const bool flushes_receives = plan_.type != IBV_QPT_XRC_SEND && !plan_.shares_receives;
  return completed_ == posted_ && (!flushes_receives || end_->receives()->outstanding() == 0);
}

fixture::Bytes Round::close() {
  end_.reset();
  const fixture::Bytes& wanted = plan_.areas[side_];
  if (is_whole_ && (plan_.is_reliable() || !board_.lossy)) {
    require(messages_due_ == 0, "a message was lost");
    require(area_ == wanted, "the area is not as planned");
    ++board_.processes[process_at(link_index_, side_)].whole_rounds;
    return std::move(area_);
  }
  for (size_t place = sizeof(uint64_t); place < area_.size(); ++place) {
    if (area_[place] != 0) require(area_[place] == wanted[place], "byte ", place, " is wrong");
  }
  return std::move(area_);
}

bool Round::owns(const ibv_wc& wc) const {
  const uint32_t owner = Tag::of(wc).owner;
  return owner == 0 ? plan_.shares_receives && wc.qp_num == end_->qp().number() : owner == owner_;
}

// With enough loss, retries run out between two healthy sides.
bool Round::may_fail() const {
  return link_.round != number_ || peers_lives_since() >= kDying || board_.lossy;
}

void Round::complete(const ibv_wc& wc, Receives& shared) {
  const Tag tag = Tag::of(wc);
  if (!tag.is_receive) return complete_send(wc);
  Receives& receives = plan_.shares_receives ? shared : *end_->receives();
  const std::span<const uint8_t> buffer = receives.take(tag.index);
  if (!plan_.shares_receives) {
    require(tag.index == next_slot_++ % plan_.receive_depth, "a receive is out of order");
  }
  if (wc.status == IBV_WC_SUCCESS) {
    check_message(wc, buffer);
  } else {
    require(
        wc.status == IBV_WC_WR_FLUSH_ERR && (may_fail() || plan_.ending == Plan::Ending::bad_key),
        "a receive failed: ", ibv_wc_status_str(wc.status));
  }
  if (plan_.shares_receives || (wc.status == IBV_WC_SUCCESS && stage_ != Stage::draining)) {
    receives.post(tag.index);
  }
}

void Round::complete_send(const ibv_wc& wc) {
  const uint32_t index = Tag::of(wc).index;
  require(index >= completed_ && index < posted_, "WR ", index, " is out of order");
  require(wc.qp_num == end_->qp().number(), "WR ", index, " names another QP");
  for (; completed_ < index; ++completed_) {
    require(!has_failed_ && !work_.at(completed_).is_signaled(), "WR ", completed_, " was lost");
    check_landed(work_[completed_]);
  }
  ++completed_;
  if (wc.status != IBV_WC_SUCCESS) return check_failure(wc);
  require(!has_failed_ && index < work_.size(), "WR ", index, " cannot have succeeded");
  const Work& work = work_[index];
  const bool is_local = wc.opcode == IBV_WC_BIND_MW || wc.opcode == IBV_WC_LOCAL_INV;
  require(is_local || index < first_for_the_dead_.value_or(posted_), "the dead answered ", index);
  require(plan_.ending != Plan::Ending::bad_key || side_ == 1 || completed_ != work_.size(),
          "a bad key was accepted");
  require(work.is_signaled() && wc.opcode == work.completes_as(), "WR ", index, " is misreported");
  require(!work.fetches() || wc.byte_len == work.length, "WR ", index, " has another length");
  check_landed(work);
}

void Round::check_failure(const ibv_wc& wc) {
  const bool has_bad_key = plan_.ending == Plan::Ending::bad_key;
  bool explained = false;
  if (wc.status == IBV_WC_WR_FLUSH_ERR) {
    explained = has_failed_ || stage_ == Stage::draining || (has_bad_key && side_ == 1);
  } else if (wc.status == IBV_WC_RETRY_EXC_ERR) {
    explained = !has_failed_ && may_fail();
    if (peers_lives_since() >= kDying) ++board_.deaths_seen;
  } else if (wc.status == IBV_WC_REM_ACCESS_ERR) {
    explained = !has_failed_ && has_bad_key && side_ == 0 && completed_ == work_.size();
  }
  require(explained, "WR ", completed_ - 1, " failed: ", ibv_wc_status_str(wc.status));
  has_failed_ = true;
}

void Round::check_landed(const Work& work) const {
  if (!work.fetches()) return;
  require(std::memcmp(&area_[work.place], &plan_.areas[side_][work.place], work.length) == 0,
          "a READ or an atomic brought the wrong bytes");
}

void Round::check_message(const ibv_wc& wc, std::span<const uint8_t> buffer) {
  const auto check_written = [&](const Work& work) {
    require(!work.writes() ||
                std::memcmp(&area_[work.place], &noise_pool()[work.source], work.length) == 0,
            "a WRITE has not landed");
  };
  const bool may_skip = board_.lossy && !plan_.is_reliable();
  if (may_skip) arrived_ = wc.imm_data;
  while (!peers_work_.at(arrived_).takes_receive()) check_written(peers_work_[arrived_++]);
  const uint32_t index = arrived_++;
  const Work& work = peers_work_[index];
  --messages_due_;
  if (!may_skip) check_written(work);  // else its duplicate may be landing just now

  const bool invalidates = work.opcode == IBV_WR_SEND_WITH_INV;
  const bool has_immediate = !invalidates && work.opcode != IBV_WR_SEND;
  const uint32_t header = plan_.type == IBV_QPT_UD ? fixture::kGrhBytes : 0;
  require(wc.opcode == (work.sends() ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM) &&
              wc.byte_len == header + work.length &&
              ((wc.wc_flags & IBV_WC_WITH_INV) != 0) == invalidates &&
              ((wc.wc_flags & IBV_WC_WITH_IMM) != 0) == has_immediate &&
              (!has_immediate || wc.imm_data == index) &&
              (header == 0 || wc.src_qp == peer_.sending_qpn),
          "message ", index, " is misreported, or another came in its place");
  const uint32_t filled = work.sends() ? work.length : 0;
  require(std::memcmp(&buffer[header], &noise_pool()[work.source], filled) == 0, "message ", index,
          " is corrupt");
  // A part of a lost message may have come first.
  require(may_skip || Receives::is_untouched(buffer.subspan(header + filled)), "message ", index,
          " went past its end");
}

}  // namespace sv::stress
