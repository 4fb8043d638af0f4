#include "provider/checks/snapshot.h"

#include <algorithm>
#include <cstring>

#include "sim/os/hash.h"
#include "sim/os/text.h"

namespace sv::provider {
namespace {

using Bytes = std::span<const std::byte>;

constexpr size_t kParts = 8;
constexpr size_t kSample = 256;

// Fletcher's two sums, over four words at a time. The second makes the order count. It is several
// times as quick as a hash, and only has to notice an accident.
class Digest {
 public:
  void add(Bytes bytes) {
    for (; bytes.size() >= sizeof(Words); bytes = bytes.subspan(sizeof(Words)))
      add_words(bytes.data());
    std::array<std::byte, sizeof(Words)> rest{};
    // Inverted, or the loop would become a memcpy, which a sanitizer stands in front of.
    for (size_t index = 0; index < bytes.size(); ++index) rest[index] = ~bytes[index];
    add_words(rest.data());
  }

  uint32_t value() const {
    uint64_t all = 0;
    for (size_t lane = 0; lane < kLanes; ++lane)
      all = sim::mix(all, sums_[lane], sums_of_sums_[lane]);
    return static_cast<uint32_t>(all);
  }

 private:
  static constexpr size_t kLanes = 4;
  using Words = std::array<uint64_t, kLanes>;

  void add_words(const std::byte* bytes) {
#pragma GCC unroll 4
    for (size_t lane = 0; lane < kLanes; ++lane) {
      uint64_t word = 0;
      __builtin_memcpy(&word, bytes + lane * sizeof word, sizeof word);
      // Without the fold, the top bits of two words could cancel.
      sums_of_sums_[lane] += sums_[lane] += word ^ word >> 32;
    }
  }

  Words sums_{};
  Words sums_of_sums_{};
};

// A large part is sampled, both ends included, so that the check costs less than the copy.
[[gnu::flatten]] uint32_t digest_of(Bytes part) {
  constexpr size_t kWhole = Snapshot::kMostRead / kParts;
  Digest digest;
  digest.add(part.size() <= kWhole ? part : part.last(kSample));
  for (size_t start = 0; part.size() > kWhole && start < part.size();
       start += part.size() / (kWhole / kSample))
    digest.add(part.subspan(start, std::min(kSample, part.size() - start)));
  return digest.value();
}

// Empty past the last.
Bytes part_of(Bytes bytes, size_t head, size_t index) {
  const size_t size = std::max(kSample, (bytes.size() + kParts - 1) / kParts);
  const size_t first = std::min(head + index * size, bytes.size());
  return bytes.subspan(first, std::min(size, bytes.size() - first));
}

// Not memcmp, which a sanitizer would take for the program's own read.
bool differ(const std::byte* kept, Bytes bytes) {
  uint64_t difference = 0;
  size_t done = 0;
  for (uint64_t was = 0, is = 0; done + sizeof is <= bytes.size(); done += sizeof is) {
    __builtin_memcpy(&was, kept + done, sizeof was);
    __builtin_memcpy(&is, bytes.data() + done, sizeof is);
    difference |= was ^ is;
  }
  for (; done < bytes.size(); ++done)
    difference |= std::to_integer<uint8_t>(kept[done] ^ bytes[done]);
  return difference != 0;
}

std::string in_hex(Bytes bytes) {
  constexpr size_t kShown = 8;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "0x";
  for (const std::byte byte : bytes.first(std::min(kShown, bytes.size())))
    text +=
        {kDigits[std::to_integer<size_t>(byte) / 16], kDigits[std::to_integer<size_t>(byte) % 16]};
  return text;
}

}  // namespace

Snapshot::Snapshot(Bytes bytes) : head_{}, parts_{} {
  std::memcpy(head_.data(), bytes.data(), std::min(bytes.size(), head_.size()));
  for (size_t index = 0; index < parts_.size(); ++index) {
    const Bytes part = part_of(bytes, head_.size(), index);
    if (part.empty()) break;
    parts_[index] = digest_of(part);
  }
}

std::optional<Change> Snapshot::change_in(Bytes bytes) const {
  if (const Bytes head = bytes.first(std::min(bytes.size(), head_.size()));
      differ(head_.data(), head))
    return change_in_head(head);
  for (size_t index = 0; index < parts_.size(); ++index) {
    const Bytes part = part_of(bytes, head_.size(), index);
    if (part.empty()) break;
    if (digest_of(part) == parts_[index]) continue;
    const size_t first = part.data() - bytes.data();
    const size_t last = first + part.size() - 1;
    return Change{last, sim::concat("the first change is within bytes ", first, " to ", last)};
  }
  return std::nullopt;
}

Change Snapshot::change_in_head(Bytes bytes) const {
  size_t first = 0;
  size_t end = bytes.size();
  while (first + 1 < end && head_[first] == bytes[first]) ++first;
  while (first + 1 < end && head_[end - 1] == bytes[end - 1]) --end;
  return {first, sim::concat("from byte ", first, " it held ",
                             in_hex(Bytes(head_).subspan(first, end - first)), ", and then ",
                             in_hex(bytes.subspan(first, end - first)))};
}

}  // namespace sv::provider
