#pragma once

#include "provider/verbs/memory/domains.h"

namespace sv::provider {

class AddressHandle final : public ObjectOf<AddressHandle, ibv_ah> {
 public:
  static constexpr std::string_view kKind = "address handle";

  AddressHandle(Context& context, Use<Pd> pd, const hw::Path& path);

  const hw::Path& path() const { return path_; }
  void take_leave() override;
  bool uses(const Object& other) const override { return pd_.is(other); }

 private:
  const Use<Pd> pd_;
  const hw::Path path_;
};

}  // namespace sv::provider
