#include "messages.h"

#include <array>
#include <cstring>

#include "require.h"

namespace sv::stress {

using namespace fixture;

uint32_t write_message(uint8_t* bytes, uint64_t number) {
  constexpr uint32_t kWord = sizeof number;
  const auto length = static_cast<uint32_t>(kWord + number % 67 + (number % 16 == 0 ? 14 : 0));
  uint64_t word = number;
  for (uint32_t offset = 0; offset < length; offset += kWord) {
    std::memcpy(bytes + offset, &word, kWord);
    word = word * 6364136223846793005 + 1442695040888963407;
  }
  return length;
}

bool is_message(const uint8_t* bytes, uint32_t length, uint64_t number) {
  std::array<uint8_t, kLongestNumbered> wanted{};
  return length == write_message(wanted.data(), number) &&
         std::memcmp(bytes, wanted.data(), length) == 0;
}

uint64_t stream_messages(Endpoint& sender, Wr model, uint64_t first,
                         const std::function<bool(uint64_t)>& goes_on) {
  const uint32_t depth = sender.qp.capacity().max_send_wr;
  ibv_sge sge{};
  ibv_send_wr wr = *model.get();
  wr.sg_list = &sge;
  wr.num_sge = 1;
  std::array<ibv_wc, 16> batch{};
  uint64_t completed = first;
  for (wr.wr_id = first;; ++wr.wr_id) {
    const bool is_over = !goes_on(wr.wr_id);
    while (wr.wr_id - completed > (is_over ? 0 : depth - 1)) {
      await("a send's completion", [&] {
        const int count = ibv_poll_cq(sender.send_cq.get(), batch.size(), batch.data());
        for (int index = 0; index < count; ++index, ++completed) {
          require(batch[index].status == IBV_WC_SUCCESS && batch[index].wr_id == completed, "send ",
                  completed, " has gone wrong");
        }
        return count > 0;
      });
    }
    if (is_over) return wr.wr_id;
    sge = slot(sender.buffer, wr.wr_id);
    sge.length =
        write_message(sender.buffer.data() + slot_offset(sender.buffer, wr.wr_id), wr.wr_id);
    ibv_send_wr* bad = nullptr;
    must(ibv_post_send(sender.qp.get(), &wr, &bad), "ibv_post_send");
  }
}

}  // namespace sv::stress
