// Mappings for the tests, and how much memory is in use.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <new>
#include <string>

namespace sv::stress {

// Zero, and untouched.
class Mapping {
 public:
  explicit Mapping(size_t bytes, int flags = MAP_PRIVATE, uint64_t address = 0);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, size_); }

  uint8_t* data() const { return data_; }
  size_t size() const { return size_; }
  uint64_t address(size_t offset = 0) const { return reinterpret_cast<uint64_t>(data_) + offset; }

 private:
  size_t size_;
  uint8_t* data_;
};

// A memfd with these seals, which takes the place of a mapping.
class SharedFile {
 public:
  static constexpr const char* kName = "region-file";

  SharedFile(const Mapping& place, int seals);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  int descriptor() const { return descriptor_; }

 private:
  const int descriptor_ = memfd_create(kName, MFD_ALLOW_SEALING | MFD_CLOEXEC);
};

// One T for this process and all that it forks.
template <class T>
class Common {
 public:
  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }

 private:
  Mapping memory_{sizeof(T), MAP_SHARED};
  T* object_ = new (memory_.data()) T();
};

std::string fabric_file();
uint64_t fabric_bytes();
// A line of /proc/self/status, such as "VmRSS".
uint64_t status_bytes(const std::string& field);

}  // namespace sv::stress
