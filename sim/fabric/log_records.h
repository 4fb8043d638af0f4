// The shared-memory records of the logs. They outlive a program that crashes.
#pragma once

#include <array>
#include <atomic>

#include "hardware/formats.h"
#include "sim/config/demands.h"
#include "sim/config/fixed_text.h"
#include "sim/fabric/ids.h"

namespace sv::sim {

// A fixed table that folds repeats: the first to bring a key fills its entry in.
template <class T, size_t Size>
struct FoldingTable {
  struct Entry {
    std::atomic<uint64_t> key;
    std::atomic<uint32_t> sequence;  // from 1, in order of arrival; 0 until `value` is whole
    std::atomic<uint64_t> count;
    std::atomic<Time> latest;
    T value;
  };

  // Null when the table is too full. `fill` runs only for a new key.
  template <class Fill>
  Entry* add(uint64_t key, Time now, Fill fill) {
    key |= 1;
    for (size_t probe = 0; probe < kMostProbes; ++probe) {
      Entry& entry = entries[(key / 2 + probe) % Size];
      uint64_t found = entry.key;
      if (found == 0 && entry.key.compare_exchange_strong(found, key)) {
        fill(entry.value);
        entry.sequence = ++used;
      } else if (found != key) {
        continue;
      }
      ++entry.count;
      entry.latest = now;
      return &entry;
    }
    ++left_out;
    return nullptr;
  }

  static constexpr size_t kMostProbes = 64;
  std::atomic<uint32_t> used;
  std::atomic<uint64_t> left_out;
  std::array<Entry, Size> entries;
};

// Who a record is about, in terms that are the same in every run.
struct Subject {
  uint32_t process = 0;  // its order, from 1
  uint32_t qp = 0;       // its ordinal, from 1; 0 if no QP is concerned
};

using Stack = std::array<Frame, 12>;  // innermost first, from the program's own call

enum class NoteKind : uint8_t {
  refusal,  // a verb returned an error
  failure,  // a completion or a connection failed, or an error event was raised
  loss,     // a message was dropped, and nobody is told
  hint,     // shown even when the command passes
  finding,
  freedom,  // the device did what an adapter may, and a program may not expect
};

struct Note {
  NoteKind kind;
  uint8_t check;  // a Check, for a finding
  bool injected;  // a rule caused it
  Subject subject;
  Time first;
  FixedText<63> program;
  FixedText<511> text;
  Stack stack;  // may be empty
  std::array<Related, 2> related;
};

// A place at which a rule could fire, with what a rule needs to match it.
struct Site {
  uint8_t point;    // a Point: call, wr, recv or cm
  uint8_t what;     // a Verb for call, an Opcode for wr and recv, a CmMessage for cm
  uint8_t qp_type;  // 0 if there is no QP
  bool tears_down;  // it moves a QP to ERR or RESET
  Subject subject;  // the first to pass it
  FixedText<63> program;
  Frame frame;  // for call and wr
};

enum class EventKind : uint8_t {
  post_send,     // opcode, wr_id, length, offset, signaled; depth: the send queue's after it
  post_receive,  // wr_id, length, offset; depth. On an SRQ, subject.qp is 0
  request,       // leaves `subject` for `peer`: opcode, psn, packets, length, first, last, ...
  response,      // leaves `subject` for `peer`: code is a ResponseKind; psn, packets, length
  dropped,       // a packet from `subject` went nowhere: code is a DropReason; psn
  retry,       // code is the Waiting that ended (ack, rnr) or 0 after a NAK; psn; count: tries left
  cqe,         // written by the device: code is its CqeKind; status, offset (its key), count
  retired,     // an unsignaled WR was walked past: wr_id, opcode; depth
  completion,  // polled: wr_id, status (WR_FLUSH_ERR for a flush), opcode, length; code is a Queue
  state,       // code is the new ibv_qp_state
  async_event,  // code is the ibv_event_type
  arm,          // count is the CQ's ordinal
  cq_event,     // likewise
  fault,        // a rule fired: code is its Action, offset its id, wr_id the number of the match
  cm,           // code is a CmMessage, sent by `subject` to `peer`
  cm_event,     // code is an rdma_cm_event_type
};

enum class ResponseKind : uint8_t {
  none,
  ack,
  read_data,
  atomic_result,
  rnr_nak,
  sequence_nak,
  invalid_request,
  access_error,
  operational_error,
};

// A request or READ response with `packets` above one stands for that many packets of `mtu` bytes.
struct Event {
  EventKind kind{};
  uint8_t code = 0;
  hw::Opcode opcode{};
  uint8_t status = 0;  // an ibv_wc_status; in an RNR NAK, the timer
  uint8_t qp_type = 0;
  bool signaled : 1 = false;
  bool solicited : 1 = false;
  bool first : 1 = false;
  bool last : 1 = false;
  uint16_t mtu = 0;
  Time time{};
  Subject subject;
  Subject peer;  // zero if unknown
  hw::Qpn qpn;
  hw::Qpn peer_qpn;
  PortId port;
  PortId peer_port;
  hw::Psn psn;
  uint32_t packets = 0;
  uint32_t length = 0;
  uint32_t offset = 0;  // in a request, the length of the whole message
  uint32_t count = 0;
  uint32_t depth = 0;
  uint32_t key = 0;  // the rkey, or a datagram's Q_Key
  uint32_t immediate = 0;
  uint64_t wr_id = 0;
  uint64_t address = 0;
  // The first bytes carried. An atomic has its compare-or-add and swap values here, and its
  // response the original value.
  std::array<std::byte, 32> payload{};
};

struct EventSlot {
  std::atomic<uint64_t> sequence;  // one more than its place in the log; 0 while being written
  Event event;
};

inline constexpr size_t kMaxNotes = 128;

struct LogHeader {
  FoldingTable<Note, kMaxNotes> explanations;
  FoldingTable<Note, kMaxNotes> findings;
  FoldingTable<FixedText<255>, 256> modules;
  FoldingTable<Stack, 2048> stacks;
  std::array<std::atomic<uint64_t>, kDemandCount> demands;  // with Recording::sites
  std::atomic<Time> last_call;
  alignas(kCacheLine) std::atomic<uint64_t> events;
  std::atomic<uint64_t> early_end;  // see event_log.h; 0 until the first failure
};

// Takes memory only in a run that asks for it.
struct LogBody {
  FoldingTable<Site, 4096> sites;
  std::array<EventSlot, 1 << 17> early;
  std::array<EventSlot, 1 << 16> late;
};

}  // namespace sv::sim
