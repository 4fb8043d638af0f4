// The names of verbs' enumerations, without their prefixes, indexed by value.
#pragma once

#include <array>
#include <string_view>

namespace sv::sim {

inline constexpr auto kStatusNames = std::to_array<std::string_view>(
    {"SUCCESS",          "LOC_LEN_ERR",       "LOC_QP_OP_ERR",     "LOC_EEC_OP_ERR",
     "LOC_PROT_ERR",     "WR_FLUSH_ERR",      "MW_BIND_ERR",       "BAD_RESP_ERR",
     "LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",   "REM_ACCESS_ERR",    "REM_OP_ERR",
     "RETRY_EXC_ERR",    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",  "REM_INV_RD_REQ_ERR",
     "REM_ABORT_ERR",    "INV_EECN_ERR",      "INV_EEC_STATE_ERR", "FATAL_ERR",
     "RESP_TIMEOUT_ERR", "GENERAL_ERR"});

inline constexpr auto kEventNames = std::to_array<std::string_view>(
    {"CQ_ERR", "QP_FATAL", "QP_REQ_ERR", "QP_ACCESS_ERR", "COMM_EST", "SQ_DRAINED", "PATH_MIG",
     "PATH_MIG_ERR", "DEVICE_FATAL", "PORT_ACTIVE", "PORT_ERR", "LID_CHANGE", "PKEY_CHANGE",
     "SM_CHANGE", "SRQ_ERR", "SRQ_LIMIT_REACHED", "QP_LAST_WQE_REACHED", "CLIENT_REREGISTER",
     "GID_CHANGE"});

inline constexpr auto kStateNames =
    std::to_array<std::string_view>({"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"});

inline constexpr auto kQpTypeNames = std::to_array<std::string_view>(
    {"", "", "RC", "UC", "UD", "", "", "", "", "XRC_SEND", "XRC_RECV"});

template <size_t Size, class Value>
constexpr std::string_view name_in(const std::array<std::string_view, Size>& names, Value value) {
  const auto index = static_cast<size_t>(value);
  return index < Size && !names[index].empty() ? names[index] : "unknown";
}

}  // namespace sv::sim
