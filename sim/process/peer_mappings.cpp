#include "sim/process/peer_mappings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>

#include "sim/os/mappings.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

constexpr uint64_t kMostPatience = 1 << 14;
constexpr size_t kMostMappings = 32;

bool is_file_of(const Mapping& mapping, int folder, const std::string& name) {
  struct stat file {};
  return os::call(SYS_newfstatat, folder, name.c_str(), &file, AT_EMPTY_PATH) == 0 &&
         S_ISREG(file.st_mode) && file.st_dev == mapping.device && file.st_ino == mapping.inode;
}

bool cannot_shrink(const os::Descriptor& file) {
  const long seals = os::call(SYS_fcntl, file.get(), F_GET_SEALS);
  return seals > 0 && (seals & F_SEAL_SHRINK) != 0;
}

}  // namespace

std::byte* PeerMappings::find(const iovec& remote, bool writing) {
  forget_stale();
  const auto first = reinterpret_cast<uint64_t>(remote.iov_base);
  auto known = std::ranges::find_if(known_, [&](const Known& each) {
    return each.range.overlaps({first, first + 1});
  });
  if (known == known_.end()) {
    missed_pages_ += 1 + remote.iov_len / page_size();
    if (missed_pages_ < patience_ || known_.size() == kMostMappings) return nullptr;
    missed_pages_ = 0;
    patience_ = std::min(2 * patience_, kMostPatience);
    known_.reserve(kMostMappings);
    known = known_.insert(known_.end(), learn({first, first + remote.iov_len}));
  }
  if (known->start == nullptr || first + remote.iov_len > known->range.end ||
      (writing && !known->writable))
    return nullptr;
  return known->start + (first - known->range.first);
}

PeerMappings::Known PeerMappings::learn(Range bytes) {
  const os::ErrnoKeeper keeper;
  const os::Uncancellable uncancellable;
  MappingReader mappings({0, UINT64_MAX},
                         concat("/proc/", fabric_.process(peer_).thread, "/maps").c_str());
  std::optional<Mapping> mapping = mappings.next();
  while (mapping && mapping->range.end <= bytes.first) mapping = mappings.next();
  if (!mapping || mapping->range.first > bytes.first || !os::has_own_proc()) return {bytes};

  const os::Descriptor file = mapping->shared ? open_file(*mapping) : os::Descriptor();
  struct stat size {};
  // Still alive after the open: so the PID was still its own.
  if (os::call(SYS_fstat, file.get(), &size) != 0 || !is_file_of(*mapping, file.get(), "") ||
      !fabric_.is_alive(peer_))
    return {mapping->range};
  const uint64_t in_file = std::max<uint64_t>(size.st_size, mapping->offset) - mapping->offset;
  const Range range = mapping->range.clipped_to({0, mapping->range.first + in_file});
  const long start = range.end < bytes.end
                         ? -ENXIO
                         : os::call(SYS_mmap, nullptr, range.length(),
                                    PROT_READ | (mapping->writable ? PROT_WRITE : 0), MAP_SHARED,
                                    file.get(), mapping->offset);
  if (start < 0) return {mapping->range};
  for (const int advice : {MADV_DONTDUMP, MADV_DONTFORK})
    os::call(SYS_madvise, start, range.length(), advice);
  return {range, reinterpret_cast<std::byte*>(start), mapping->writable};
}

// A file with no name is found among the peer's descriptors, if it has kept one.
os::Descriptor PeerMappings::open_file(const Mapping& mapping) const {
  // Device memory lies in the fabric.
  if (os::Descriptor own = fabric_.open_memory(); is_file_of(mapping, own.get(), "")) return own;
  if (!maps_any_file_ && !mapping.path.starts_with("/memfd:")) return {};
  const std::string process = concat("/proc/", fabric_.process(peer_).thread);
  std::string path = concat(process, "/root", mapping.path);
  std::error_code error;
  for (std::filesystem::directory_iterator entry(process + "/fd", error);
       !is_file_of(mapping, AT_FDCWD, path); entry.increment(error)) {
    if (entry == end(entry)) return {};
    path = entry->path();
  }
  os::Descriptor file = os::open(path, (mapping.writable ? O_RDWR : O_RDONLY) | O_NONBLOCK);
  if (!maps_any_file_ && !cannot_shrink(file)) return {};
  return file;
}

void PeerMappings::forget_stale() {
  const uint32_t version = fabric_.process(peer_).memory_version;
  if (std::exchange(version_, version) != version) forget();
}

void PeerMappings::forget() {
  for (const Known& known : known_) {
    if (known.start != nullptr) os::call(SYS_munmap, known.start, known.range.length());
  }
  known_.clear();
}

}  // namespace sv::sim
