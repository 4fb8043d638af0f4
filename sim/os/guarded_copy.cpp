#include "sim/os/guarded_copy.h"

#include <dlfcn.h>
#include <linux/rseq.h>

#include <optional>

namespace sv::sim::os {

#ifdef __x86_64__
namespace {

// From the thread pointer. By name, so that the library still loads with glibc 2.34.
const std::optional<ptrdiff_t> rseq_offset = []() -> std::optional<ptrdiff_t> {
  const auto* size = static_cast<const unsigned*>(dlsym(RTLD_DEFAULT, "__rseq_size"));
  if (size == nullptr || *size == 0) return std::nullopt;
  return *static_cast<const ptrdiff_t*>(dlsym(RTLD_DEFAULT, "__rseq_offset"));
}();

}  // namespace

bool has_guarded_copy() { return rseq_offset.has_value(); }

// `rep movsb` keeps its count in a register, so an aborted copy says how far it came.
size_t guarded_copy(void* to, const void* from, size_t length, const std::atomic<uint64_t>& guard,
                    uint64_t expected) {
  size_t left = length;
  asm volatile(R"(
      .pushsection .data.rel.ro, "aw"
      .balign 32
  3:  .long 0, 0
      .quad 1f, 2f - 1f, 2f
      .popsection
      cmpl $0, %%fs:%c[cpu](%[area])
      jl 4f
      leaq 3b(%%rip), %%rax
      movq %%rax, %%fs:%c[sequence](%[area])
  1:  cmpq %[expected], (%[guard])
      jne 2f
      rep movsb
      jmp 2f
      .byte 0x0f, 0xb9, 0x3d  # glibc's signature, which must come before where an abort leads
      .long 0x53053053
  2:  movq $0, %%fs:%c[sequence](%[area])
  4:)"
               : "+D"(to), "+S"(from), "+c"(left)
               : [area] "r"(*rseq_offset), [guard] "r"(&guard), [expected] "r"(expected),
                 [cpu] "i"(offsetof(rseq, cpu_id)), [sequence] "i"(offsetof(rseq, rseq_cs))
               : "rax", "cc", "memory");
  return length - left;
}
#else
bool has_guarded_copy() { return false; }
size_t guarded_copy(void*, const void*, size_t, const std::atomic<uint64_t>&, uint64_t) {
  return 0;
}
#endif

}  // namespace sv::sim::os
