#include "sim/memory/address_space.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include <cstdlib>
#include <cstring>

#include "sim/os/mappings.h"
#include "sim/os/memcheck.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

// Whether the kernel writes its pages back, which it cannot do safely while an adapter has them.
bool is_disk_file(const Mapping& mapping) {
  struct statfs system {};
  if (os::call(SYS_statfs, std::string(mapping.path).c_str(), &system) != 0)
    return major(mapping.device) != 0;
  const auto type = static_cast<uint32_t>(system.f_type);
  return type != TMPFS_MAGIC && type != HUGETLBFS_MAGIC && type != RAMFS_MAGIC;
}

}  // namespace

uint64_t page_size() { return static_cast<uint64_t>(getpagesize()); }

MappingReader::MappingReader(Range range, const char* maps)
    : range_(range), file_(os::call(SYS_openat, AT_FDCWD, maps, O_RDONLY | O_CLOEXEC)) {}

const char* MappingReader::next_line() {
  while (true) {
    char* const line = text_.data() + start_;
    if (auto* const stop = static_cast<char*>(std::memchr(line, '\n', end_ - start_))) {
      *stop = '\0';
      start_ = stop + 1 - text_.data();
      return line;
    }
    end_ -= std::exchange(start_, 0);
    std::memmove(text_.data(), line, end_);
    const long got = os::call(SYS_read, file_.get(), text_.data() + end_, text_.size() - end_);
    if (got <= 0) return nullptr;
    end_ += got;
  }
}

// A line is "first-end rwxp offset major:minor inode path".
std::optional<Mapping> MappingReader::next() {
  while (const char* line = next_line()) {
    char* rest = nullptr;
    const uint64_t first = std::strtoull(line, &rest, 16);
    const Range range{first, std::strtoull(rest + 1, &rest, 16)};
    if (range.first >= range_.end) break;
    if (!range.overlaps(range_)) continue;
    const char* const rights = rest + 1;
    const uint64_t offset = std::strtoull(rights + 5, &rest, 16);
    const uint64_t device_major = std::strtoull(rest, &rest, 16);
    const uint64_t device_minor = std::strtoull(rest + 1, &rest, 16);
    const uint64_t inode = std::strtoull(rest, &rest, 10);
    const char* const path = std::strchr(rest, '/');
    return Mapping{.range = range.clipped_to(range_),
                   .readable = rights[0] == 'r',
                   .writable = rights[1] == 'w',
                   .shared = rights[3] == 's',
                   .offset = offset,
                   .device = makedev(device_major, device_minor),
                   .inode = inode,
                   .path = path != nullptr ? path : ""};
  }
  return std::nullopt;
}

// This call only compares the word, and is one that no sandbox forbids.
bool can_read_word(uint64_t address) {
  const uint64_t word = address & ~uint64_t{3};
  return os::call_unchecked(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) != -EFAULT;
}

std::optional<std::string> refusal_to_pin(Range pages, bool writing, bool refuses_files) {
  const auto inaccessible = [&] {
    return concat("are not all mapped and ", writing ? "writable" : "readable");
  };
  refuses_files = refuses_files && writing;
  if (!refuses_files && os::fault_in(pages.first, pages.length(), writing)) return std::nullopt;
  MappingReader mappings(pages);
  if (!mappings && os::is_mapped(pages.first, pages.length())) return std::nullopt;
  uint64_t reached = pages.first;
  while (const auto mapping = mappings.next()) {
    if (mapping->range.first > reached || !(writing ? mapping->writable : mapping->readable)) break;
    reached = mapping->range.end;
    if (mapping->path.empty()) continue;
    if (!can_read_word(reached - 1)) return concat("reach past the end of ", mapping->path);
    if (refuses_files && mapping->shared && is_disk_file(*mapping)) {
      return concat("are a shared mapping of the disk file ", mapping->path,
                    ", which Linux 6.5 and later do not pin for writing (refuse_file_mappings)");
    }
  }
  if (reached < pages.end) return inaccessible();
  return std::nullopt;
}

}  // namespace sv::sim
