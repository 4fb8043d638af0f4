// A stand-in for a GPU's memory: a memfd, which a region reaches by a mapping of its own.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "provider/verbs/core/guard.h"
#include "provider/verbs/memory/region.h"
#include "provider/verbs/tables.h"
#include "sim/os/system.h"

namespace sv::provider {
namespace {

namespace os = sim::os;

// It outlasts the descriptor, as an attachment to a dma-buf does.
class DmaBuffer final : public Object {
 public:
  DmaBuffer(Context& context, int descriptor, size_t length, bool is_written)
      : Object(context, {}, 0),
        length_(length),
        start_(os::call(SYS_mmap, nullptr, length, PROT_READ | (is_written ? PROT_WRITE : 0),
                        MAP_SHARED, descriptor, 0)) {
    if (start_ >= 0) return;
    const int error = static_cast<int>(-start_);
    sim::refuse(error, "the memfd cannot be mapped with these rights: ", os::describe(error));
  }
  ~DmaBuffer() override { os::call(SYS_munmap, start_, length_); }

  std::string_view kind() const override { return "dma-buf"; }
  uint64_t start() const { return start_; }

 private:
  const size_t length_;
  const long start_;
};

// The checks are those of Linux's UVERBS_METHOD_REG_DMABUF_MR and ib_umem_dmabuf_get().
ibv_mr* reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int descriptor,
                      int access) {
  return create(pd->context, sim::Verb::ibv_reg_mr, [&](Context& context) {
    context.require(&sim::Capabilities::dmabuf, "dmabuf");
    require_known(access,
                  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                      IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_OPTIONAL_RANGE,
                  "access");
    check_access(context, access);
    struct stat file {};
    if (os::call(SYS_fstat, descriptor, &file) != 0)
      sim::refuse(EBADF, "descriptor ", descriptor, " is not open");
    if (os::call(SYS_fcntl, descriptor, F_GET_SEALS) < 0) {
      sim::refuse(EINVAL, "descriptor ", descriptor,
                  " is not a memfd, which stands in for a dma-buf");
    }
    const auto size = static_cast<uint64_t>(file.st_size);
    if (length == 0 || offset > size || length > size - offset || iova + length < iova) {
      sim::refuse(EINVAL, length, " bytes at offset ", offset, " do not lie in the buffer's ",
                  size);
    }
    if ((offset - iova) % getpagesize() != 0) {
      sim::refuse(EINVAL, "the iova and the offset must have the same offset in their pages");
    }
    os::call(SYS_fcntl, descriptor, F_ADD_SEALS, F_SEAL_SHRINK);
    const auto buffer = std::make_shared<DmaBuffer>(context, descriptor, offset + length,
                                                    (access & IBV_ACCESS_LOCAL_WRITE) != 0);
    const sim::Region region{.access = static_cast<uint32_t>(access) & ~IBV_ACCESS_OPTIONAL_RANGE,
                             .iova = iova,
                             .length = length,
                             .address = buffer->start() + offset};
    return &context.make<Region>(context.use<Pd>(pd), region, Use<Object>(buffer)).shown().mr;
  });
}

}  // namespace

void add_dma_buffer_verbs(abi::Ops& ops) { ops.reg_dmabuf_mr = reg_dmabuf_mr; }

}  // namespace sv::provider
