#include "sim/process/numbers.h"

#include "sim/os/error.h"
#include "sim/os/system.h"

namespace sv::sim {

hw::Qpn Numbers::take() {
  const std::lock_guard lock(mutex_);
  if (unused_.empty()) claim_block();
  const hw::Qpn number = unused_.front();
  unused_.pop_front();
  return number;
}

void Numbers::point(hw::Qpn number, Ref<Numbered> context) {
  const std::lock_guard lock(mutex_);
  pages_.at(number.value() / kNumbersPerBlock)->entries[number.value() % kNumbersPerBlock] =
      context;
}

void Numbers::give_back(hw::Qpn number, bool goes_next) {
  const std::lock_guard lock(mutex_);
  goes_next ? unused_.push_front(number) : unused_.push_back(number);
}

void Numbers::claim_block() {
  FabricHeader& header = arena_.fabric().header();
  const bool is_secret = arena_.fabric().has_wire();
  Shared<NumberPage> page(arena_);
  // The first block has the special QPs, and the last the multicast number.
  const auto usable = static_cast<uint32_t>(header.number_blocks.size() - 2);
  for (uint32_t tries = 0; tries < usable; ++tries) {
    const uint32_t block =
        1 + (is_secret ? os::random_bits() : header.next_number_block++) % usable;
    NumberBlock nobody{};
    if (!header.number_blocks[block].compare_exchange_strong(nobody, {owner_, page.ref()}))
      continue;
    pages_[block] = std::move(page);
    for (uint32_t index = 0; index < kNumbersPerBlock; ++index) {
      unused_.emplace_back(block * kNumbersPerBlock + index);
    }
    if (is_secret) std::shuffle(unused_.begin(), unused_.end(), os::RandomBits());
    return;
  }
  refuse(ENOMEM, "the fabric has no QP numbers left");
}

}  // namespace sv::sim
