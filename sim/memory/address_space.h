// A process's mappings, as pinning sees them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sim/os/system.h"

namespace sv::sim {

uint64_t page_size();

// Of addresses. `end` is not in it.
struct Range {
  uint64_t first = 0;
  uint64_t end = 0;

  uint64_t length() const { return end - first; }
  bool empty() const { return end <= first; }
  Range clipped_to(Range other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }
  bool overlaps(Range other) const { return !clipped_to(other).empty(); }
  Range whole_pages() const {
    return {first & -page_size(), (end + page_size() - 1) & -page_size()};
  }
  bool operator==(const Range&) const = default;
};

struct Mapping {
  Range range;
  bool readable;
  bool writable;
  bool shared;
  uint64_t offset;  // in its file, of where it began before it was clipped
  dev_t device;
  ino_t inode;
  std::string_view path;  // empty for private anonymous memory; valid until the next mapping
};

// Gives the mappings that overlap a range, clipped to it. It allocates nothing.
class MappingReader {
 public:
  explicit MappingReader(Range range, const char* maps = "/proc/thread-self/maps");

  explicit operator bool() const { return static_cast<bool>(file_); }
  std::optional<Mapping> next();

 private:
  const char* next_line();

  const Range range_;
  const os::Descriptor file_;
  std::array<char, 4608> text_;  // the longest path, and what goes before it
  size_t start_ = 0;
  size_t end_ = 0;
};

// Whether reading the word would raise no signal. It would past the end of a mapped file.
bool can_read_word(uint64_t address);

// Why Linux would not pin these pages, to complete "the bytes at ADDRESS ...".
std::optional<std::string> refusal_to_pin(Range pages, bool writing, bool refuses_files);

}  // namespace sv::sim
