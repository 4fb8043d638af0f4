// A slot of a CQ, and scatter to CQE: a small SEND is put here, and the poll copies it to the
// receive's buffer. That saves a system call.
#pragma once

#include <algorithm>
#include <cstring>

#include "sim/fabric/contexts.h"
#include "sim/fabric/fabric.h"
#include "sim/fabric/payload_buffers.h"
#include "sim/os/sanitizer.h"

namespace sv::sim {

struct CqEntry {
  static constexpr size_t kPayloadBytes = 64;
  static constexpr int kLengthBits = 9;

  hw::Cqe cqe;
  uint64_t target;  // the payload's address, above its length; for a send, see CqReader
  union {
    std::array<std::byte, kPayloadBytes> payload;
    uint32_t buffer;  // of PayloadBuffers, for a longer one
  };

  void set_target(uint64_t address, uint64_t length) { target = address << kLengthBits | length; }
  uint64_t address() const { return target >> kLengthBits; }
  uint32_t length() const {
    return std::min<uint32_t>(target % (1 << kLengthBits), PayloadBuffers::kBytes);
  }
};

// A sender's room for one payload. It is given back unless the poller has been told of it.
class PayloadRoom {
 public:
  PayloadRoom() = default;
  PayloadRoom(const PayloadRoom&) = delete;
  PayloadRoom& operator=(const PayloadRoom&) = delete;
  ~PayloadRoom() {
    if (buffer_) buffers_->give_back(*buffer_);
  }

  bool reserve(const Fabric& fabric, const CqBinding& binding, size_t length) {
    if (length <= CqEntry::kPayloadBytes) return true;
    if (length > PayloadBuffers::kBytes) return false;
    buffers_ = &fabric.at(fabric.at(binding.cq).payloads);
    buffer_ = buffers_->take();
    os::happens_after(buffers_);  // it may have been given back in another process
    return buffer_.has_value();
  }

  void fill(CqEntry& entry, uint64_t address, const void* payload, size_t length) const {
    entry.set_target(address, length);
    if (length <= CqEntry::kPayloadBytes) {
      std::memcpy(entry.payload.data(), payload, length);
    } else {
      std::memcpy((*buffers_)[entry.buffer = *buffer_], payload, length);
      os::happens_before(buffers_);
    }
  }

  void hand_over() { buffer_.reset(); }

 private:
  PayloadBuffers* buffers_ = nullptr;
  std::optional<uint32_t> buffer_;
};

}  // namespace sv::sim
