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

}  // namespace sv::provider::abi
