#pragma once

#include <deque>

#include "hardware/formats.h"

namespace sv::shadow {

// Stands for the device's side of a CQ.
struct CqeSource {
  std::deque<hw::Cqe> unread;

  bool next(hw::Cqe& cqe) {
    if (unread.empty()) return false;
    cqe = unread.front();
    unread.pop_front();
    return true;
  }
};

}  // namespace sv::shadow
