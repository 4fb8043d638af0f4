// gloo_allreduce FOLDER RANK RANKS: sums a vector among ranks that meet in the folder.
#include <gloo/allreduce_ring.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <algorithm>
#include <cstdio>

int main(int argc, char** argv) try {
  constexpr int kLength = 1 << 16;
  if (argc != 4) return 2;
  const int rank = std::stoi(argv[2]);
  const int ranks = std::stoi(argv[3]);
  gloo::rendezvous::FileStore store(argv[1]);
  auto device = gloo::transport::ibverbs::CreateDevice({"shadow0", 1, 0});
  const auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
  context->connectFullMesh(store, device);

  std::vector<int> values(kLength, rank + 1);
  gloo::AllreduceRing<int> allreduce(context, {values.data()}, kLength);
  allreduce.run();
  const auto wrong = kLength - std::count(values.begin(), values.end(), ranks * (ranks + 1) / 2);
  std::printf("rank %d of %d: %td wrong\n", rank, ranks, wrong);
  std::fflush(stdout);

  // Gloo does not wait for its last sends, and aborts if their target has gone.
  store.set("done-" + std::to_string(rank), {'1'});
  for (int peer = 0; peer < ranks; ++peer) store.wait({"done-" + std::to_string(peer)});
  std::_Exit(0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
