#include "provider/abi/objects.h"

#include <cstring>

#include "provider/abi/library.h"
#include "provider/abi/releases.h"

namespace sv::provider::abi {

void expose_qp_ex(verbs_qp& qp) {
  constexpr uint32_t kIsExtended = 1U << 1;
  const size_t offset = kQpExSizeIn34 + qp_ex_growth(library().release) * sizeof(void*);
  std::memcpy(qp.room + offset, &kIsExtended, sizeof kIsExtended);
}

bool qp_ex_has_atomic_write() { return qp_ex_growth(library().release) >= 1; }

void init_cq(ibv_cq* cq, ibv_context* context, ibv_comp_channel* channel, void* cq_context) {
  library().init_cq(cq, context, channel, cq_context);
}

}  // namespace sv::provider::abi
