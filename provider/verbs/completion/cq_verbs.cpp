#include "provider/verbs/completion/cq.h"
#include "provider/verbs/completion/extended_polling.h"
#include "provider/verbs/core/guard.h"
#include "provider/verbs/tables.h"

namespace sv::provider {
namespace {

using sim::Verb;

uint32_t checked_size(const Context& context, int64_t entries) {
  if (entries < 1) sim::refuse(EINVAL, "cqe is ", entries, ", and a CQ needs at least 1 entry");
  return context.queue_size("cqe", static_cast<uint32_t>(entries), &sim::Limits::max_cqe);
}

Cq::Options checked_options(const Context& context, int64_t entries,
                            const ibv_comp_channel* channel, int64_t vector) {
  if (const int vectors = context.shown()->num_comp_vectors; vector < 0 || vector >= vectors) {
    sim::refuse(EINVAL, "comp_vector is ", vector, ", and the device has ", vectors,
                ", numbered from 0");
  }
  Cq::Options options{.capacity = checked_size(context, entries)};
  if (channel == nullptr) return options;
  options.channel = std::dynamic_pointer_cast<Channel>(find_file(channel->fd));
  if (!options.channel || options.channel->kind() != Channel::Kind::completion) {
    sim::refuse(EBADF, "descriptor ", channel->fd, " is not that of a completion channel");
  }
  if (options.channel->is_inherited()) {
    sim::refuse(
        EINVAL,
        "the channel was made before a fork, and is the parent's: make another in the child");
  }
  return options;
}

ibv_cq* create_cq(ibv_context* shown, int entries, ibv_comp_channel* channel, int vector) {
  return create(shown, Verb::ibv_create_cq, [&](Context& context) {
    return &context.make<Cq>(checked_options(context, entries, channel, vector)).shown().cq;
  });
}

ibv_cq_ex* create_cq_ex(ibv_context* shown, ibv_cq_init_attr_ex* request) {
  return create(shown, Verb::ibv_create_cq, [&](Context& context) {
    constexpr uint64_t kStamps =
        IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
    require_known(request->comp_mask, IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
                  "comp_mask");
    require_known(request->wc_flags, IBV_WC_STANDARD_FLAGS | kStamps, "wc_flags", EOPNOTSUPP);
    Cq::Options options =
        checked_options(context, request->cqe, request->channel, request->comp_vector);
    options.wants_timestamps = (request->wc_flags & kStamps) != 0;
    if (options.wants_timestamps) context.require(&sim::Capabilities::timestamps, "timestamps");
    if ((request->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0) {
      require_known(request->flags,
                    IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN, "flags",
                    EOPNOTSUPP);
      options.ignores_overrun = (request->flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) != 0;
      options.is_single_threaded = (request->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0;
    }
    if ((request->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) != 0) {
      options.parent_domain = context.use<Pd>(request->parent_domain);
      if (!options.parent_domain->is_parent_domain())
        sim::refuse(EINVAL, "parent_domain is a plain PD");
      if (options.parent_domain->thread_domain() != nullptr) options.is_single_threaded = true;
    }
    ibv_cq_ex& cq = context.make<Cq>(std::move(options)).shown().cq_ex;
    add_extended_polling(cq, request->wc_flags);
    return &cq;
  });
}

int resize_cq(ibv_cq* cq, int entries) {
  return perform(cq->context, Verb::ibv_resize_cq, [&](Context& context) {
    context.use_own<Cq>(cq)->resize(checked_size(context, entries));
  });
}

int modify_cq(ibv_cq* cq, ibv_modify_cq_attr* request) {
  return perform(cq->context, Verb::ibv_modify_cq, [&](Context& context) {
    const Use<Cq> queue = context.use_own<Cq>(cq);
    require_known(request->attr_mask, IBV_CQ_ATTR_MODERATE, "attr_mask");
    if (request->attr_mask == 0) return;
    queue->moderate(request->moderate.cq_count,
                    std::chrono::microseconds(request->moderate.cq_period));
  });
}

int poll_cq(ibv_cq* cq, int budget, ibv_wc* completions) try {
  return Cq::of(cq).poll(budget, completions);
} catch (const std::exception& exception) {
  return -explain_refusal(Verb::ibv_poll_cq, exception);
}

int req_notify_cq(ibv_cq* cq, int solicited_only) try {
  return Cq::of(cq).arm(solicited_only != 0);
} catch (const std::exception& exception) {
  return errno = explain_refusal(Verb::ibv_req_notify_cq, exception);
}

}  // namespace

void add_cq_verbs(abi::Ops& ops) {
  ops.create_cq = create_cq;
  ops.create_cq_ex = create_cq_ex;
  ops.resize_cq = resize_cq;
  ops.modify_cq = modify_cq;
  ops.destroy_cq = destroy<Cq, Verb::ibv_destroy_cq>;
  ops.poll_cq = poll_cq;
  ops.req_notify_cq = req_notify_cq;
}

}  // namespace sv::provider
