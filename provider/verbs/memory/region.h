#pragma once

#include "provider/abi/objects.h"
#include "provider/verbs/core/locked_memory.h"
#include "provider/verbs/memory/domains.h"
#include "sim/memory/key_table.h"
#include "sim/memory/pinned_pages.h"

namespace sv::provider {

// Throws unless a region may have these rights.
void check_access(const Context& context, uint32_t access);

// A memory region of any kind.
class Region final : public ObjectOf<Region, abi::verbs_mr> {
 public:
  static constexpr std::string_view kKind = "region";

  // `backing` is the device memory that it lies in, if any.
  Region(Context& context, Use<Pd> pd, const sim::Region& region, Use<Object> backing = {});
  ~Region() override;

  const sim::Region& description() const { return description_; }
  bool has_backing() const { return static_cast<bool>(backing_); }

  // The keys stay the same. With no `pd`, so does the domain.
  void redefine(Use<Pd> pd, const sim::Region& region, bool pins_anew);

  void check_unused() const override;
  void take_leave() override;
  bool uses(const Object& other) const override { return pd_.is(other) || backing_.is(other); }

 private:
  struct Pages {
    LockedMemory locked;
    std::unique_ptr<sim::PinnedPages> pinned;
    std::shared_ptr<void> fork_watch;
  };

  Pages take_pages(const sim::Region& region) const;
  void describe(const sim::Region& region);
  bool reuses_keys() const { return context().config().behaviour.reuse_keys; }
  // Nothing touches the memory afterwards.
  void end_access(sim::Frame site);

  Use<Pd> pd_;
  const Use<Object> backing_;
  Pages pages_;
  sim::Region description_;
  hw::Key key_;
};

}  // namespace sv::provider
