#include "sim/memory/pinned_pages.h"

#include <pthread.h>
#include <sys/mman.h>

#include <bit>
#include <boost/intrusive/set.hpp>

#include "sim/log/stack.h"
#include "sim/os/memcheck.h"

namespace sv::sim {
namespace {

constexpr int kDontUnmap = 4;  // MREMAP_DONTUNMAP, from Linux 5.7

constinit std::atomic<uint64_t> made;

// Not a mutex: a signal handler that unmaps memory must not wait for its own thread.
class TableLock {
 public:
  TableLock() : is_taken_(holder != pthread_self()) {
    for (pthread_t nobody = 0; is_taken_ && !holder.compare_exchange_weak(nobody, pthread_self());
         nobody = 0)
      os::yield();
  }
  TableLock(const TableLock&) = delete;
  TableLock& operator=(const TableLock&) = delete;
  ~TableLock() {
    if (is_taken_) holder.store(0, std::memory_order_release);
  }
  explicit operator bool() const { return is_taken_; }

  static inline constinit std::atomic<pthread_t> holder;

 private:
  const bool is_taken_;
};

// As far as they can be read.
void copy_bytes(uint64_t from, Range to) {
  const iovec target{reinterpret_cast<void*>(to.first), to.length()};
  const iovec source{reinterpret_cast<void*>(from), to.length()};
  os::call_unchecked(SYS_process_vm_readv, gettid(), &target, 1, &source, 1, 0);
}

// The old addresses stay mapped, for the program's own call to deal with.
void move_pages(uint64_t from, Range to) {
  if (os::call(SYS_mremap, from, to.length(), to.length(),
               MREMAP_MAYMOVE | MREMAP_FIXED | kDontUnmap, to.first) > 0) {
    os::call(SYS_mprotect, to.first, to.length(), PROT_READ | PROT_WRITE);
    return;
  }
  // A failed move may have unmapped its target.
  os::call(SYS_mmap, to.first, to.length(), PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  copy_bytes(from, to);
}

// The first run of `pages` that is in no gap.
Range first_held(Pin& pin, Range pages) {
  while (Pin::Gap* gap = pages.empty() ? nullptr : pin.gap_in({pages.first, pages.first + 1}))
    pages.first = gap->pages.range().end;
  while (Pin::Gap* gap = pin.gap_in(pages)) pages.end = gap->pages.range().first;
  return pages;
}

Pin::Gap* gap_beside(Pin& pin, Range pages) { return pin.gap_in({pages.first - 1, pages.end + 1}); }

}  // namespace

// The first page of a mapping whose others stand for `pages`.
struct PinnedPages::Store {
  Range pages;
  uint32_t users;

  uint64_t displacement() const {
    return reinterpret_cast<uint64_t>(this) + page_size() - pages.first;
  }
};

class PinTable {
 public:
  struct Departure {
    Range pages;
    Release call;
    uint64_t pins = UINT64_MAX;
    std::optional<uint64_t> copy;  // none while the pages are still in place
    Frame site;
  };

  // Never destroyed, and made anew in a forked child, whose regions are still the parent's.
  static PinTable& own() {
    static auto* const table = [] {
      pthread_atfork(nullptr, nullptr, [] {
        made = 0;
        TableLock::holder = 0;
        new (&own()) PinTable;
      });
      return new PinTable;
    }();
    return *table;
  }

  void add(Fabric& fabric, PinnedPages& region) {
    const TableLock lock;
    fabric_ = &fabric;
    set_of(region).insert(region);
    sizes_used_ |= uint64_t{1} << size_of(region);
    region.serial_ = ++made;
  }

  void remove(PinnedPages& region) {
    const TableLock lock;
    Set& set = set_of(region);
    set.erase(set.iterator_to(region));
    if (set.empty()) sizes_used_ &= ~(uint64_t{1} << size_of(region));
    for (const auto way : {&Pin::written, &Pin::written_remotely})
      (departed_.*way).widen(((*region.pin_).*way).range());
    if (Store* store = region.store_; store != nullptr && --store->users == 0)
      os::call(SYS_munmap, store, store->pages.length() + page_size());
  }

  bool has_written(Range bytes, Bounds Pin::*way) {
    const TableLock lock;
    bool found = !lock || (departed_.*way).range().overlaps(bytes);
    if (found) return true;
    for_each_in(bytes, [&](PinnedPages& region) {
      found = found || ((*region.pin_).*way).range().overlaps(bytes);
    });
    return found;
  }

  void see_off(Departure departure) {
    if (!is_pinned(departure.pages)) return;
    // With no lock held, as unwinding takes the loader's.
    if (fabric_->records(Recording::checks)) {
      Stack stack{};
      capture_stack(*fabric_, stack);
      departure.site = keep_stack(*fabric_, stack);
    }
    MappingReader mappings(departure.pages);
    if (departure.copy || !mappings) return open_gaps(departure);
    while (const auto mapping = mappings.next()) {
      departure.pages = mapping->range;
      if (departure.call != Release::madvise || is_discardable(*mapping)) open_gaps(departure);
    }
  }

 private:
  using Store = PinnedPages::Store;
  struct FirstPage {
    using type = uint64_t;
    uint64_t operator()(const PinnedPages& region) const { return region.pages_.first; }
  };
  using Set = boost::intrusive::multiset<PinnedPages, boost::intrusive::key_of_value<FirstPage>>;

  static int size_of(const PinnedPages& region) {
    return static_cast<int>(std::bit_width(region.pages_.length())) % 64;
  }
  Set& set_of(const PinnedPages& region) { return by_size_[size_of(region)]; }

  // MADV_DONTNEED leaves shared pages in their file, and refuses locked ones.
  static bool is_discardable(const Mapping& mapping) {
    return !mapping.shared && os::call_unchecked(SYS_msync, mapping.range.first,
                                                 mapping.range.length(), MS_INVALIDATE) != -EBUSY;
  }

  template <class Visitor>
  void for_each_in(Range range, Visitor visit) {
    for (uint64_t sizes = sizes_used_; sizes != 0; sizes &= sizes - 1) {
      const uint64_t longest = sizes & -sizes;
      Set& set = by_size_[std::countr_zero(sizes)];
      for (auto region = set.lower_bound(range.first - std::min(range.first, longest));
           region != set.end() && region->pages_.first < range.end; ++region) {
        if (region->pages_.overlaps(range)) visit(*region);
      }
    }
  }

  bool is_pinned(Range pages) {
    const TableLock lock;
    bool found = false;
    if (!lock) return false;
    for_each_in(pages, [&](PinnedPages& region) {
      found = found || !first_held(*region.pin_, pages.clipped_to(region.pages_)).empty();
    });
    return found;
  }

  // Far below the libraries if it can be, and not in a hole that the program means to fill again.
  Store* make_store(Range pages) {
    constexpr uint64_t kDistance = uint64_t{64} << 30;
    stored_ += pages.length() + page_size();
    const uint64_t hint = reinterpret_cast<uint64_t>(&made) - kDistance - stored_ % kDistance;
    const long start =
        os::call(SYS_mmap, hint & -page_size(), pages.length() + page_size(),
                 PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start < 0 ? nullptr : new (reinterpret_cast<void*>(start)) Store{pages, 0};
  }

  // The pages go to one store, which all regions that have none yet then share. A region that has
  // its own gets a copy.
  void open_gaps(const Departure& departure) {
    const TableLock lock;
    const auto for_each_loser = [&](auto visit) {
      for_each_in(departure.pages, [&](PinnedPages& region) {
        if (region.serial_ <= departure.pins) visit(region);
      });
    };
    Bounds all{};
    for_each_loser([&](PinnedPages& region) { all.widen(region.pages_); });
    Store* const store = all.range().empty() ? nullptr : make_store(all.range());
    if (store == nullptr) return;
    const Range pages = departure.pages.clipped_to(store->pages);
    const auto place_in = [](const Store& which, Range range) {
      return Range{range.first + which.displacement(), range.end + which.displacement()};
    };
    if (!departure.copy) {
      move_pages(pages.first, place_in(*store, pages));
    } else if (*departure.copy != 0) {
      copy_bytes(*departure.copy + (pages.first - departure.pages.first), place_in(*store, pages));
    }
    for_each_loser([&](PinnedPages& region) {
      Pin& pin = *region.pin_;
      ++fabric_->process(pin.owner).memory_version;
      if (region.store_ == nullptr) {
        ++(region.store_ = store)->users;
        pin.displacement = store->displacement();
      }
      for (Range run; !(run = first_held(pin, pages.clipped_to(region.pages_))).empty();) {
        if (region.store_ != store)
          copy_bytes(place_in(*store, run).first, place_in(*region.store_, run));
        if (!add_gap(pin, run, departure)) break;
      }
    });
    if (store->users == 0) os::call(SYS_munmap, store, store->pages.length() + page_size());
  }

  // False if there is no room, and these pages follow the mapping from now on.
  static bool add_gap(Pin& pin, Range pages, const Departure& departure) {
    if (Pin::Gap* gap = gap_beside(pin, pages)) {
      gap->pages.widen(pages);
      return true;
    }
    if (pin.gap_count >= pin.gaps.size()) return false;
    Pin::Gap& gap = pin.gaps[pin.gap_count];
    gap.pages.widen(pages);
    gap.site = departure.site;
    gap.call = departure.call;
    ++pin.gap_count;
    return true;
  }

  Fabric* fabric_ = nullptr;
  // By the bit width of their length, which bounds how far before a range a search must start.
  std::array<Set, 64> by_size_;
  uint64_t sizes_used_ = 0;
  uint64_t stored_ = 0;
  Pin departed_{};  // has what was written through regions that are gone
};

PinnedPages::PinnedPages(Arena& arena, ProcessId owner, Range pages) : pin_(arena), pages_(pages) {
  pin_->owner = owner;
  PinTable::own().add(arena.fabric(), *this);
}

PinnedPages::~PinnedPages() { PinTable::own().remove(*this); }

const std::atomic<uint64_t>& pins_made() { return made; }

void keep_pages(Range pages, Release call) { PinTable::own().see_off({pages, call}); }

void note_pages_gone(Range pages, Release call, uint64_t pins, uint64_t copy) {
  PinTable::own().see_off({pages, call, pins, copy});
}

bool may_have_written(Range bytes, Bounds Pin::*way) {
  return PinTable::own().has_written(bytes, way);
}

}  // namespace sv::sim
