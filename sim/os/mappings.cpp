#include "sim/os/mappings.h"

#include <sys/mman.h>

#include <array>
#include <cstdlib>

#include "sim/os/memcheck.h"

namespace sv::sim::os {
namespace {

constexpr uint64_t kLargestPopulated = 256 << 10;
// MADV_POPULATE_READ and _WRITE, from Linux 5.14; older headers lack them.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;

uint64_t page_start(uint64_t address) {
  static const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  return address / page * page;
}

bool maps_allow(const std::string& maps, uint64_t address, uint64_t end, bool writing) {
  for (size_t line = 0; line < maps.size() && address < end;) {
    char* rest = nullptr;
    const uint64_t first = std::strtoull(maps.c_str() + line, &rest, 16);
    const uint64_t last = std::strtoull(rest + 1, &rest, 16);
    if (last > address) {
      if (first > address || (writing ? rest[2] != 'w' : rest[1] != 'r')) return false;
      address = last;
    }
    line = std::min(maps.find('\n', line), maps.size()) + 1;
  }
  return address >= end;
}

}  // namespace

bool is_mapped(uint64_t address, uint64_t length) {
  const uint64_t start = page_start(address);
  return call_unchecked(SYS_msync, start, address + length - start, MS_ASYNC) != -ENOMEM;
}

bool fault_in(uint64_t address, uint64_t length, bool writing) {
  const uint64_t start = page_start(address);
  return length <= kLargestPopulated && call(SYS_madvise, start, address + length - start,
                                             writing ? kPopulateWrite : kPopulateRead) == 0;
}

bool is_accessible(uint64_t address, uint64_t length, bool writing) {
  if (length == 0) return true;
  if (address + length < address) return false;
  if (fault_in(address, length, writing)) return true;
  const auto maps = read_file("/proc/thread-self/maps");
  return maps ? maps_allow(*maps, address, address + length, writing) : is_mapped(address, length);
}

bool has_own_proc() {
  std::array<char, 16> name{};
  call(SYS_readlinkat, 0, "/proc/self", name.data(), name.size() - 1);
  return std::to_string(getpid()) == name.data();
}

}  // namespace sv::sim::os
