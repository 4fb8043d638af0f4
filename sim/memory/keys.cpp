#include "sim/memory/keys.h"

#include <sys/mman.h>

#include "sim/os/text.h"

namespace sv::sim {
namespace {

std::string_view right_name(uint32_t rights) {
  if ((rights & IBV_ACCESS_REMOTE_ATOMIC) != 0) return "IBV_ACCESS_REMOTE_ATOMIC";
  if ((rights & IBV_ACCESS_REMOTE_READ) != 0) return "IBV_ACCESS_REMOTE_READ";
  if ((rights & IBV_ACCESS_REMOTE_WRITE) != 0) return "IBV_ACCESS_REMOTE_WRITE";
  return "IBV_ACCESS_LOCAL_WRITE";
}

std::string describe_range(const KeyEntry& entry, const Access& access) {
  const std::string whole =
      concat(" (", counted(entry.length, "byte"), " at ", Hex{entry.iova}, ")");
  const std::string asked =
      concat("the range of ", counted(access.length, "byte"), " at ", Hex{access.address});
  if (access.address < entry.iova) {
    return concat(asked, " starts ", counted(entry.iova - access.address, "byte"), " before it",
                  whole);
  }
  return concat(asked, " ends ",
                counted(access.address - entry.iova + access.length - entry.length, "byte"),
                " past its end", whole);
}

}  // namespace

iovec null_piece(const Access& access) {
  if (access.rights != 0) return {nullptr, access.length};
  static void* const zeros = mmap(nullptr, Limits{}.max_msg_size, PROT_READ,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return {zeros == MAP_FAILED ? nullptr : zeros, access.length};
}

Reason explain_denial(const KeyEntry* entry, const Access& access) {
  const std::string key = concat(access.is_remote() ? "rkey " : "lkey ", Hex{access.key.value()});
  if (entry == nullptr || entry->last_key != access.key.value()) {
    return {concat(key, " is not the key of any region or window of that process")};
  }
  const std::string_view thing = entry->is_window() ? "window" : "region";
  const std::string subject = concat(key, " names a ", thing);
  Reason reason{.related = {Related{{entry->is_window() ? "window bound" : "region registered"},
                                    entry->registered_at}}};
  switch (check(entry, access)) {
    case Denial::window_as_lkey:
      reason.text = subject + ", which cannot be used locally";
      break;
    case Denial::pd:
      reason.text = subject + " of another protection domain than the queue's";
      break;
    case Denial::qp:
      reason.text = subject + " that is bound to another QP";
      break;
    case Denial::rights:
      reason.text =
          concat(subject, " without ", right_name(access.rights), ", which this opcode needs");
      break;
    case Denial::range:
      reason.text = concat(subject, ", and the ", describe_range(*entry, access));
      break;
    default:
      reason.text =
          subject + (entry->is_window() ? " that is no longer bound" : " that was deregistered");
      reason.related[1] = {{entry->is_window() ? "window freed" : "region deregistered"},
                           entry->deregistered_at};
  }
  return reason;
}

}  // namespace sv::sim
