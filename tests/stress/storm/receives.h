// The buffers behind one receive queue, each of which is posted again once it has been checked.
#pragma once

#include <functional>
#include <span>

#include "fixture/work_request.h"

namespace sv::stress {

class Receives {
 public:
  using Post = std::function<void(uint32_t slot, const fixture::Sges& into)>;

  Receives(ibv_pd* pd, uint32_t slots, Post post);

  uint32_t outstanding() const { return outstanding_; }
  void post_all();
  void post(uint32_t slot);
  // The slot must be outstanding.
  std::span<const uint8_t> take(uint32_t slot);

  static bool is_untouched(std::span<const uint8_t> bytes);

 private:
  const Post post_;
  std::vector<bool> is_posted_;
  uint32_t outstanding_ = 0;
  fixture::Bytes memory_;
  fixture::Handle<ibv_mr> region_;
};

}  // namespace sv::stress
