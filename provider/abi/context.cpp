#include "provider/abi/context.h"

#include <cerrno>
#include <cstdlib>

#include "provider/abi/library.h"
#include "provider/abi/ops_table.h"
#include "provider/abi/releases.h"

namespace sv::provider::abi {
namespace {

// The bytes of struct verbs_context that come before its ibv_context.
size_t front_size() {
  constexpr size_t kFrontIn34 =
      offsetof(verbs_context, context) - offsetof(verbs_context, query_port);
  return kFrontIn34 + context_growth(library().release) * sizeof(void*);
}

// A vendor's libibverbs may have operations backported under an old release's name.
bool is_laid_out_as_expected(ibv_context* context, const Ops& ops) {
  const size_t size = *(reinterpret_cast<const size_t*>(context) - 1);
  const auto arrived = [](auto given, auto found) { return given == nullptr || given == found; };
  return size == front_size() + sizeof(ibv_context) && arrived(ops.poll_cq, context->ops.poll_cq) &&
         arrived(ops.post_send, context->ops.post_send) &&
         arrived(ops.post_recv, context->ops.post_recv) &&
         arrived(ops.alloc_mw, context->ops.alloc_mw) &&
         arrived(ops.req_notify_cq, context->ops.req_notify_cq);
}

}  // namespace

ibv_context* make_context(ibv_device* device, int command_fd, const Ops& ops) {
  // Room to spare, so that a library with a larger context is found out without harm.
  constexpr size_t kSpare = 64 * sizeof(void*);
  constexpr uint32_t kUnknownDriver = 0;
  const size_t size = front_size() + sizeof(ibv_context) + sizeof(void*) + kSpare;
  void* const whole =
      library().init_and_alloc_context(device, command_fd, size, nullptr, kUnknownDriver);
  if (whole == nullptr) return nullptr;
  library().set_ops(whole, lay_out(ops, library().release).data());

  auto* const context = reinterpret_cast<ibv_context*>(static_cast<char*>(whole) + front_size());
  if (is_laid_out_as_expected(context, ops)) return context;
  print_refusal("this libibverbs does not have the private layouts of rdma-core " +
                std::to_string(library().release) +
                (tries_newest_layout() ? "" : ", the release in its name"));
  library().uninit_context(whole);
  std::free(whole);
  errno = EPROTONOSUPPORT;
  return nullptr;
}

void* verbs_context_of(ibv_context* context) {
  return reinterpret_cast<char*>(context) - front_size();
}

void free_context(ibv_context* context) {
  void* const whole = verbs_context_of(context);
  library().uninit_context(whole);
  std::free(whole);
}

}  // namespace sv::provider::abi
