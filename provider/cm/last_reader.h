// The thread that last asked a channel for an event.
//
// Programs destroy ids and close channels without waiting for that thread, and get away with it:
// teardown on a real device sleeps for long enough that the thread has taken its events and is back
// in its wait. Ours never sleeps, so with Allowance::slow_reader those two calls give the thread
// that time.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

namespace sv::provider::cm {

class LastReader {
 public:
  // Held by a reader while it may sleep on a lock, which is not yet its wait. Null is for others.
  class Busy {
   public:
    explicit Busy(LastReader* reader);
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy();

   private:
    LastReader* const reader_;
  };

  // Returns once it sleeps, has ended, or has had its turn and gone on to other things. True if it
  // used the channel meanwhile.
  bool let_settle() const;

 private:
  struct alignas(8) Thread {
    int32_t id;
    clockid_t clock;
  };

  void wait() const;

  std::atomic<Thread> thread_{};
  std::atomic<uint32_t> reads_ = 0;
  std::atomic<uint32_t> busy_readers_ = 0;
};

}  // namespace sv::provider::cm
