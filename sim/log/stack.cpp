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

struct Walk {
  Fabric& fabric;
  std::span<Frame> frames;
  bool in_program = false;
};

}  // namespace

void capture_stack(Fabric& fabric, std::span<Frame> frames) {
  Walk walk{fabric, frames};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        auto& state = *static_cast<Walk*>(argument);
        const Module module = module_at(_Unwind_GetIP(context));
        if (module.path == nullptr) return _URC_END_OF_STACK;
        state.in_program = state.in_program || !is_plumbing(module.path);
        if (!state.in_program) return _URC_NO_REASON;
        state.frames.front() = to_frame(state.fabric, module);
        state.frames = state.frames.subspan(1);
        return state.frames.empty() ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &walk);
}

Frame calling_site(Fabric& fabric) {
  Frame frame;
  capture_stack(fabric, {&frame, 1});
  return frame;
}

Frame calling_site_and_callers(Fabric& fabric) {
  Stack stack{};
  capture_stack(fabric, stack);
  uint64_t key = 0;
  for (const Frame frame : stack) key = mix(key, frame.bits());
  auto& stacks = fabric.header().log.stacks;
  const auto* entry = stacks.add(key, {}, [&](Stack& kept) { kept = stack; });
  if (entry != nullptr) stack[0].stack = entry - stacks.entries.data() + 1;
  return stack[0];
}

Stack stack_of(const Fabric& fabric, Frame site) {
  const auto& entries = fabric.header().log.stacks.entries;
  const bool is_kept =
      site.stack != 0 && site.stack <= entries.size() && entries[site.stack - 1].sequence != 0;
  return is_kept ? entries[site.stack - 1].value : Stack{site};
}

void SiteCache::look_up(Fabric& fabric, const void* return_address) {
  const Module module = module_at(reinterpret_cast<uintptr_t>(return_address));
  const bool is_direct = module.path != nullptr && !is_plumbing(module.path);
  address_ = is_direct ? return_address : nullptr;
  frame_ = is_direct ? to_frame(fabric, module) : calling_site(fabric);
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
