// The objects that libibverbs expects behind the public handles. Each starts with its handle.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

namespace sv::provider::abi {

enum class MrType : uint32_t { plain, null, imported, dmabuf };

// libibverbs reads `type` and `access` to undo its fork protection: the provider sets both.
struct verbs_mr {
  ibv_mr mr;
  MrType type;
  int access;
};

struct verbs_xrcd {
  ibv_xrcd xrcd;
  uint32_t comp_mask;
  uint32_t handle;
};

struct verbs_srq {
  ibv_srq srq;
  ibv_srq_type type;
  verbs_xrcd* xrcd;
  ibv_cq* cq;
  uint32_t number;
};

struct verbs_cq {
  union {
    ibv_cq cq;
    ibv_cq_ex cq_ex;
  };
};

// ibv_qp_ex gained a function in rdma-core 44 and another in 45, and libibverbs keeps a mask right
// behind it. So the mask has no fixed place: expose_qp_ex() finds it.
inline constexpr size_t kQpExSizeIn34 = offsetof(ibv_qp_ex, wr_abort) + sizeof(void*);

struct verbs_qp {
  union {
    std::byte room[kQpExSizeIn34 + 4 * sizeof(void*)];
    ibv_qp qp;
    ibv_qp_ex qp_ex;
  };
};

struct verbs_dm {
  ibv_dm dm;
  uint32_t handle;
};

// Makes ibv_qp_to_qp_ex() accept a QP that began zeroed. Call it after filling in qp_ex.
void expose_qp_ex(verbs_qp& qp);

// False before rdma-core 44, where the mask lies in the place of wr_atomic_write.
bool qp_ex_has_atomic_write();

}  // namespace sv::provider::abi
