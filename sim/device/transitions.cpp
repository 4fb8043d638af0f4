#include "sim/device/transitions.h"

#include <optional>

#include "sim/config/names.h"
#include "sim/os/error.h"

namespace sv::sim {
namespace {

constexpr auto kAttributeNames = std::to_array<std::string_view>({"STATE",
                                                                  "CUR_STATE",
                                                                  "EN_SQD_ASYNC_NOTIFY",
                                                                  "ACCESS_FLAGS",
                                                                  "PKEY_INDEX",
                                                                  "PORT",
                                                                  "QKEY",
                                                                  "AV",
                                                                  "PATH_MTU",
                                                                  "TIMEOUT",
                                                                  "RETRY_CNT",
                                                                  "RNR_RETRY",
                                                                  "RQ_PSN",
                                                                  "MAX_QP_RD_ATOMIC",
                                                                  "ALT_PATH",
                                                                  "MIN_RNR_TIMER",
                                                                  "SQ_PSN",
                                                                  "MAX_DEST_RD_ATOMIC",
                                                                  "PATH_MIG_STATE",
                                                                  "CAP",
                                                                  "DEST_QPN"});
static_assert(1 << (kAttributeNames.size() - 1) == IBV_QP_DEST_QPN);

// XRC's two halves take RC's attributes, less those of the other half.
struct Masks {
  int ud = 0;
  int uc = 0;
  int rc = 0;

  int of(ibv_qp_type type) const { return type == IBV_QPT_UD ? ud : type == IBV_QPT_UC ? uc : rc; }
};

struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  Masks required;
  Masks optional;
};

constexpr int kResponding = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int kRequesting = IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
constexpr int kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int kPeer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr int kConnected = IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH;
constexpr int kLive = kConnected | IBV_QP_PATH_MIG_STATE;
constexpr int kRerouting = kLive | IBV_QP_PKEY_INDEX | IBV_QP_AV;

constexpr Masks kInit{kPlace | IBV_QP_QKEY, kPlace | IBV_QP_ACCESS_FLAGS,
                      kPlace | IBV_QP_ACCESS_FLAGS};
constexpr Masks kToRts{IBV_QP_CUR_STATE | IBV_QP_QKEY, IBV_QP_CUR_STATE | kLive,
                       IBV_QP_CUR_STATE | kLive | IBV_QP_MIN_RNR_TIMER};

constexpr auto kTransitions = std::to_array<Transition>({
    {IBV_QPS_RESET, IBV_QPS_INIT, kInit, {}},
    {IBV_QPS_INIT, IBV_QPS_INIT, {}, kInit},
    {IBV_QPS_INIT,
     IBV_QPS_RTR,
     {0, kPeer, kPeer | kResponding},
     {IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_PKEY_INDEX | kConnected,
      IBV_QP_PKEY_INDEX | kConnected}},
    {IBV_QPS_RTR,
     IBV_QPS_RTS,
     {IBV_QP_SQ_PSN, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | kRequesting},
     kToRts},
    {IBV_QPS_RTS, IBV_QPS_RTS, {}, kToRts},
    {IBV_QPS_RTS,
     IBV_QPS_SQD,
     {},
     {IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY}},
    {IBV_QPS_SQD, IBV_QPS_RTS, {}, kToRts},
    {IBV_QPS_SQD,
     IBV_QPS_SQD,
     {},
     {IBV_QP_PKEY_INDEX | IBV_QP_QKEY, kRerouting,
      kRerouting | IBV_QP_PORT | IBV_QP_TIMEOUT | kRequesting | kResponding}},
    {IBV_QPS_SQE,
     IBV_QPS_RTS,
     {},
     {IBV_QP_CUR_STATE | IBV_QP_QKEY, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS}},
});

std::optional<Transition> find_transition(ibv_qp_state from, ibv_qp_state to) {
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
    return Transition{from, to};
  for (const Transition& transition : kTransitions) {
    if (transition.from == from && transition.to == to) return transition;
  }
  return std::nullopt;
}

std::string names_of(uint32_t mask) {
  std::string names;
  for (uint32_t bit = 0; bit < 32; ++bit) {
    if ((mask >> bit & 1) == 0) continue;
    if (!names.empty()) names += ", ";
    names += bit < kAttributeNames.size() ? concat("IBV_QP_", kAttributeNames[bit])
                                          : concat("bit ", bit);
  }
  return names;
}

}  // namespace

int required_for(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  return IBV_QP_STATE | find_transition(from, to).value_or(Transition{}).required.of(type);
}

int check_transition(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to, int mask) {
  const auto move = [&] {
    return concat(name_in(kStateNames, from), " to ", name_in(kStateNames, to));
  };
  const auto transition = find_transition(from, to);
  if (!transition) {
    refuse(EINVAL, "a QP cannot go from ", move(),
           from == IBV_QPS_ERR ? "; only RESET leads out of ERR"
                               : "; the way up is RESET, INIT, RTR, RTS");
  }
  const int meaningless = type == IBV_QPT_XRC_SEND   ? kResponding
                          : type == IBV_QPT_XRC_RECV ? kRequesting
                                                     : 0;
  const int required = transition->required.of(type) & ~meaningless;
  mask &= ~meaningless;
  if (const int missing = required & ~mask) {
    refuse(EINVAL, "the move from ", move(), " (", name_in(kQpTypeNames, type), ") needs ",
           names_of(missing), ", which the mask lacks");
  }
  if (const int extra = mask & ~(IBV_QP_STATE | required | transition->optional.of(type))) {
    refuse(EINVAL, "the move from ", move(), " (", name_in(kQpTypeNames, type), ") does not take ",
           names_of(extra));
  }
  return mask;
}

}  // namespace sv::sim
