// One side of one connection, from its making to its end. It checks each completion and each byte,
// and takes an error only when the board explains it. Nothing here waits.
#pragma once

#include "end.h"
#include "fixture/waiting.h"

namespace sv::stress {

class Round {
 public:
  Round(Board& board, const Home& home, uint32_t link, uint32_t side, uint32_t number,
        uint32_t owner);

  bool owns(const ibv_wc& wc) const;
  // `shared` has the receives of the thread's SRQ.
  void complete(const ibv_wc& wc, Receives& shared);

  // Call it when a poll has found the CQ empty. False once the round is over.
  bool step();
  // Destroys the objects, checks the area, and gives it up.
  fixture::Bytes close();

  std::string describe() const;

 private:
  enum class Stage : uint8_t { offered, running, leaving, draining };

  bool meet();
  bool run();
  void post_up_to(uint32_t end);
  bool leave();
  bool is_drained();

  void complete_send(const ibv_wc& wc);
  void check_failure(const ibv_wc& wc);
  void check_message(const ibv_wc& wc, std::span<const uint8_t> buffer);
  void check_landed(const Work& work) const;

  uint32_t peers_lives_since() const;
  bool may_fail() const;

  Board& board_;
  Link& link_;
  Link::Side& ours_;
  const Link::Side& theirs_;
  const uint32_t link_index_;
  const uint32_t side_;
  const uint32_t number_;
  const uint32_t owner_;
  const Plan plan_;
  const std::vector<Work>& work_;
  const std::vector<Work>& peers_work_;
  fixture::Bytes area_;
  std::optional<End> end_;
  Card peer_{};

  Stage stage_ = Stage::offered;
  uint32_t posted_ = 0;
  uint32_t completed_ = 0;
  uint32_t arrived_ = 0;  // of the peer's work
  uint32_t messages_due_ = 0;
  uint32_t next_slot_ = 0;
  std::optional<uint32_t> first_for_the_dead_;
  bool has_failed_ = false;
  bool is_whole_ = false;
  fixture::Stopwatch age_;
};

}  // namespace sv::stress
