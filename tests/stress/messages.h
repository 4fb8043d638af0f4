// Numbered messages whose every byte follows from the number, and a sender that streams them.
#pragma once

#include <functional>

#include "fixture/pair.h"

namespace sv::stress {

// Some are short enough to ride in a CQE, and some not. The first word is the number.
inline constexpr uint32_t kLongestNumbered = 88;
static_assert(kLongestNumbered + fixture::kGrhBytes <= fixture::kSlotBytes);

// Gives the length.
uint32_t write_message(uint8_t* bytes, uint64_t number);
bool is_message(const uint8_t* bytes, uint32_t length, uint64_t number);

// Sends messages from `first` on, as fast as it can, while `goes_on(next)`. Each is made from
// `model`. Gives the number after the last, once all have completed.
uint64_t stream_messages(fixture::Endpoint& sender, fixture::Wr model, uint64_t first,
                         const std::function<bool(uint64_t)>& goes_on);

}  // namespace sv::stress
