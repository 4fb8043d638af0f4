#include "receives.h"

#include <cstring>

#include "plan.h"
#include "require.h"

namespace sv::stress {
namespace {

constexpr uint32_t kSlotBytes = kLongestSend + 64;
constexpr uint8_t kBlank = 0xb1;

}  // namespace

Receives::Receives(ibv_pd* pd, uint32_t slots, Post post)
    : post_(std::move(post)),
      is_posted_(slots),
      memory_(slots * kSlotBytes),
      region_(
          fixture::own(ibv_reg_mr(pd, memory_.data(), memory_.size(), IBV_ACCESS_LOCAL_WRITE))) {}

void Receives::post_all() {
  for (uint32_t slot = 0; slot < is_posted_.size(); ++slot) post(slot);
}

void Receives::post(uint32_t slot) {
  uint8_t* bytes = &memory_[slot * kSlotBytes];
  std::memset(bytes, kBlank, kSlotBytes);
  const auto address = reinterpret_cast<uint64_t>(bytes);
  const uint32_t first = slot % 2 == 0 ? kSlotBytes / 2 : slot;
  post_(slot,
        {{address, first, region_->lkey}, {address + first, kSlotBytes - first, region_->lkey}});
  is_posted_[slot] = true;
  ++outstanding_;
}

std::span<const uint8_t> Receives::take(uint32_t slot) {
  require(slot < is_posted_.size() && is_posted_[slot], "receive ", slot, " was not outstanding");
  is_posted_[slot] = false;
  --outstanding_;
  return std::span(memory_).subspan(slot * kSlotBytes, kSlotBytes);
}

bool Receives::is_untouched(std::span<const uint8_t> bytes) {
  static const fixture::Bytes blank(kSlotBytes, kBlank);
  return std::memcmp(bytes.data(), blank.data(), bytes.size()) == 0;
}

}  // namespace sv::stress
