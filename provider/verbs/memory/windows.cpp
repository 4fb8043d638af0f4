// Memory windows. Binding one is a WR, so it is with the send queue.
#include "provider/verbs/core/guard.h"
#include "provider/verbs/memory/domains.h"
#include "provider/verbs/tables.h"
#include "sim/log/stack.h"

namespace sv::provider {
namespace {

using sim::Verb;

class Window final : public ObjectOf<Window, ibv_mw> {
 public:
  static constexpr std::string_view kKind = "window";

  Window(Context& context, Use<Pd> pd, ibv_mw_type type)
      : ObjectOf(context, sim::Resource::mw),
        pd_(std::move(pd)),
        key_(process().keys().add(
            {.kind = type == IBV_MW_TYPE_1 ? sim::KeyKind::window_1 : sim::KeyKind::window_2,
             .pd = pd_->number()})) {
    shown() = {context.shown(), &pd_->shown(), key_.value(), handle(), type};
  }

  ~Window() override {
    process().keys().invalidate(key_, sim::calling_site(fabric()));
    process().synchronize();
    process().keys().remove(key_);
  }

  bool uses(const Object& other) const override { return pd_.is(other); }

 private:
  const Use<Pd> pd_;
  const hw::Key key_;
};

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  return create(pd->context, Verb::ibv_alloc_mw, [&](Context& context) {
    context.require(&sim::Capabilities::memory_windows, "memory_windows");
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) {
      sim::refuse(EINVAL, "a window's type is 1 or 2, not ", static_cast<int>(type));
    }
    return &context.make<Window>(context.use<Pd>(pd), type).shown();
  });
}

}  // namespace

void add_window_verbs(abi::Ops& ops) {
  ops.alloc_mw = alloc_mw;
  ops.dealloc_mw = destroy<Window, Verb::ibv_dealloc_mw>;
}

}  // namespace sv::provider
