#pragma once

#include "provider/abi/objects.h"
#include "provider/verbs/core/context.h"

namespace sv::provider {

// A domain that a file names exists while some live process has left a mark for it in the
// fabric's folder.
class XrcDomain final : public ObjectOf<XrcDomain, abi::verbs_xrcd> {
 public:
  static constexpr std::string_view kKind = "XRC domain";

  XrcDomain(Context& context, int descriptor, int flags);
  ~XrcDomain() override;

  // The same in every process.
  uint64_t identity() const { return identity_; }

 private:
  bool exists(const std::string& tag) const;

  uint64_t identity_ = 0;
  std::string mark_;
};

}  // namespace sv::provider
