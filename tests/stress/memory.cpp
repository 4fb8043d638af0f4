#include "memory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "require.h"

namespace sv::stress {

Mapping::Mapping(size_t bytes, int flags, uint64_t address)
    : size_(bytes),
      data_(static_cast<uint8_t*>(mmap(reinterpret_cast<void*>(address), bytes,
                                       PROT_READ | PROT_WRITE,
                                       flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  require(data_ != MAP_FAILED, "cannot map ", bytes, " bytes");
}

SharedFile::SharedFile(const Mapping& place, int seals) {
  require(ftruncate(descriptor_, static_cast<off_t>(place.size())) == 0 &&
              fcntl(descriptor_, F_ADD_SEALS, seals) == 0 &&
              mmap(place.data(), place.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   descriptor_, 0) != MAP_FAILED,
          "cannot map a memfd");
}

SharedFile::~SharedFile() { close(descriptor_); }

std::string fabric_file() {
  const char* folder = std::getenv("SHADOWVERBS_FABRIC_DIR");
  require(folder != nullptr, "this test needs `shadowverbs run`");
  return std::string(folder) + "/fabric";
}

uint64_t fabric_bytes() {
  struct stat status {};
  require(stat(fabric_file().c_str(), &status) == 0, "the fabric's file has gone");
  return status.st_blocks * S_BLKSIZE;
}

uint64_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field + ":") {
  }
  uint64_t kibibytes = 0;
  require(!(status >> kibibytes).fail(), "the status has no ", field);
  return kibibytes << 10;
}

}  // namespace sv::stress
