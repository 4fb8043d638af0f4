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

// A large part is sampled, both ends included, so that the check costs less than the copy.
uint32_t digest_of(Bytes part) {
  constexpr size_t kWhole = Snapshot::kMostRead / kParts;
  const std::string_view bytes(reinterpret_cast<const char*>(part.data()), part.size());
  const std::hash<std::string_view> hash;
  if (bytes.size() <= kWhole) return static_cast<uint32_t>(hash(bytes));
  uint64_t digest = hash(bytes.substr(bytes.size() - kSample));
  for (size_t start = 0; start < bytes.size(); start += bytes.size() / (kWhole / kSample))
    digest = sim::mix(digest, hash(bytes.substr(start, kSample)));
  return static_cast<uint32_t>(digest);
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
    return Change{first, last,
                  sim::concat("the first change is within bytes ", first, " to ", last)};
  }
  return std::nullopt;
}

Change Snapshot::change_in_head(Bytes bytes) const {
  size_t first = 0;
  size_t end = bytes.size();
  while (first + 1 < end && head_[first] == bytes[first]) ++first;
  while (first + 1 < end && head_[end - 1] == bytes[end - 1]) --end;
  return {first, first,
          sim::concat("from byte ", first, " it held ",
                      in_hex(Bytes(head_).subspan(first, end - first)), ", and then ",
                      in_hex(bytes.subspan(first, end - first)))};
}

}  // namespace sv::provider
