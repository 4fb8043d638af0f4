#include "sim/log/stack.h"

#include <link.h>
#include <unwind.h>

#include <climits>

#include "sim/os/hash.h"
#include "sim/os/system.h"
#include "sim/os/text.h"

namespace sv::sim {
namespace {

struct Module {
  uintptr_t address;
  uintptr_t base = 0;
  const char* path = nullptr;  // empty for the program itself
};

Module module_at(uintptr_t address) {
  Module module{address};
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* argument) {
        auto& wanted = *static_cast<Module*>(argument);
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type == PT_LOAD &&
              wanted.address - (object->dlpi_addr + segment.p_vaddr) < segment.p_memsz) {
            wanted.base = object->dlpi_addr;
            wanted.path = object->dlpi_name;
            return 1;
          }
        }
        return 0;
      },
      &module);
  return module;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_plumbing(std::string_view path) {
  const std::string_view name = file_name(path);
  return name.starts_with("libshadow") || name.starts_with("libibverbs") ||
         name.starts_with("librdmacm");
}

const char* program_path() {
  static const auto path = [] {
    std::array<char, PATH_MAX> text{};
    os::call(SYS_readlinkat, 0, "/proc/self/exe", text.data(), text.size() - 1);
    return text;
  }();
  return path.data();
}

Frame to_frame(Fabric& fabric, const Module& module) {
  const std::string_view path = *module.path != '\0' ? module.path : program_path();
  auto& modules = fabric.header().log.modules;
  const auto* entry = modules.add(std::hash<std::string_view>{}(path), {},
                                  [&](FixedText<255>& text) { text = path; });
  if (entry == nullptr) return {};
  return {static_cast<uint64_t>(entry - modules.entries.data() + 1), module.address - module.base};
}

// A return address, and the word of the thread's stack in which it lies.
struct ReturnSlot {
  const uintptr_t* place;
  uintptr_t address;
};

// Unwinding takes microseconds, and longer with each shared library. But while the same return
// addresses lie in the same places, the stack is one that has been unwound before.
struct KnownStack {
  const Fabric* fabric;
  size_t depth;
  Frame site;
  size_t slot_count;
  std::array<ReturnSlot, 28> slots;

  // Innermost first: a slot is read only if the frames below it are as they were, so it exists.
  __attribute__((no_sanitize("address", "thread"))) bool is_current() const {
    for (size_t index = 0; index < slot_count; ++index) {
      if (*slots[index].place != slots[index].address) return false;
    }
    return true;
  }
};

struct KnownStacks {
  static constexpr size_t kSize = 48;

  std::array<const void*, kSize> bottoms;
  std::array<KnownStack, kSize> stacks;
  size_t latest;
  size_t added;
};

struct Walk {
  Fabric& fabric;
  std::span<Frame> frames;
  KnownStack* known = nullptr;  // null once a return address has not been found
  const uintptr_t* bottom = nullptr;
  bool in_program = false;

  __attribute__((no_sanitize("address", "thread"))) void note_slot(uintptr_t address,
                                                                   const uintptr_t* top) {
    constexpr ptrdiff_t kLargestFrame = 1 << 17;
    if (known == nullptr || (top <= bottom && known->slot_count == 0)) return;
    const uintptr_t* place = top - bottom > kLargestFrame ? bottom : top;
    while (--place >= bottom && *place != address) {
    }
    if (place < bottom || known->slot_count == known->slots.size()) {
      known = nullptr;
      return;
    }
    known->slots[known->slot_count++] = {place, address};
    bottom = top;
  }
};

void unwind(Walk& walk) {
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        auto& state = *static_cast<Walk*>(argument);
        const Module module = module_at(_Unwind_GetIP(context));
        if (module.path == nullptr) return _URC_END_OF_STACK;
        state.note_slot(module.address,
                        reinterpret_cast<const uintptr_t*>(_Unwind_GetCFA(context)));
        state.in_program = state.in_program || !is_plumbing(module.path);
        if (!state.in_program) return _URC_NO_REASON;
        state.frames.front() = to_frame(state.fabric, module);
        state.frames = state.frames.subspan(1);
        return state.frames.empty() ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &walk);
}

[[gnu::noinline]] Frame find_site(Fabric& fabric, size_t depth) {
  thread_local KnownStacks known;
  const auto* bottom = static_cast<const uintptr_t*>(__builtin_frame_address(0));
  for (size_t step = 0, index = known.latest; step <= KnownStacks::kSize; index = step++) {
    const KnownStack& each = known.stacks[index];
    if (known.bottoms[index] == bottom && each.depth == depth && each.fabric == &fabric &&
        each.is_current()) {
      known.latest = index;
      return each.site;
    }
  }
  Stack stack{};
  KnownStack found{&fabric, depth};
  Walk walk{fabric, std::span(stack).first(depth), &found, bottom};
  unwind(walk);
  found.site = depth == 1 ? stack[0] : keep_stack(fabric, stack);
  if (walk.known != nullptr) {
    known.latest = known.added++ % KnownStacks::kSize;
    known.bottoms[known.latest] = bottom;
    known.stacks[known.latest] = found;
  }
  return found.site;
}

}  // namespace

Frame frame_at(Fabric& fabric, uintptr_t address) {
  const Module module = module_at(address);
  return module.path != nullptr ? to_frame(fabric, module) : Frame{};
}

void capture_stack(Fabric& fabric, std::span<Frame> frames) {
  Walk walk{fabric, frames};
  unwind(walk);
}

Frame calling_site(Fabric& fabric) { return find_site(fabric, 1); }

Frame calling_site_and_callers(Fabric& fabric) {
  return find_site(fabric, std::tuple_size_v<Stack>);
}

Frame keep_stack(Fabric& fabric, const Stack& stack) {
  uint64_t key = 0;
  for (const Frame frame : stack) key = mix(key, frame.bits());
  auto& stacks = fabric.header().log.stacks;
  const auto* entry = stacks.add(key, {}, [&](Stack& kept) { kept = stack; });
  Frame site = stack[0];
  if (entry != nullptr) site.stack = entry - stacks.entries.data() + 1;
  return site;
}

Stack stack_of(const Fabric& fabric, Frame site) {
  const auto& entries = fabric.header().log.stacks.entries;
  const bool is_kept =
      site.stack != 0 && site.stack <= entries.size() && entries[site.stack - 1].sequence != 0;
  return is_kept ? entries[site.stack - 1].value : Stack{site};
}

std::string module_path(const Fabric& fabric, Frame frame) {
  const auto& entries = fabric.header().log.modules.entries;
  if (!frame || frame.module > entries.size()) return {};
  return std::string(entries[frame.module - 1].value.view());
}

std::string site_name(const Fabric& fabric, Frame frame) {
  return concat(file_name(module_path(fabric, frame)), "+", Hex{frame.offset});
}

}  // namespace sv::sim
