// By hand, because iconv loads UTF-16 from a module that small containers leave out.
#include "tools/trace/json/encoding.h"

#include <array>

namespace sv::tools::json {
namespace {

struct WideEncoding {
  size_t unit_size;
  bool big_endian;

  uint32_t unit(std::string_view bytes, size_t offset) const {
    uint32_t value = 0;
    for (size_t index = 0; index < unit_size; ++index) {
      const size_t from = big_endian ? index : unit_size - 1 - index;
      value = value << 8 | static_cast<uint8_t>(bytes[offset + from]);
    }
    return value;
  }
};

constexpr uint32_t kByteOrderMark = 0xFEFF;
constexpr std::array<WideEncoding, 4> kWideEncodings{
    {{4, false}, {4, true}, {2, false}, {2, true}}};

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80U >> tail | code >> 6 * tail);
  for (int index = tail - 1; index >= 0; --index) {
    text += static_cast<char>(0x80 | (code >> 6 * index & 0x3F));
  }
}

std::string narrowed(std::string_view bytes, WideEncoding encoding) {
  std::string text;
  const size_t step = encoding.unit_size;
  const auto broken = [&](const std::string& cause) {
    return Mistake(Locator(text).at(text.size()),
                   "the file is UTF-" + std::to_string(step * 8) + ", but " + cause);
  };
  for (size_t offset = 0; offset < bytes.size(); offset += step) {
    if (bytes.size() - offset < step) throw broken("ends in the middle of a character");
    uint32_t code = encoding.unit(bytes, offset);
    if (code >> 10 == 0xD800 >> 10 && bytes.size() - offset >= 2 * step) {
      const uint32_t low = encoding.unit(bytes, offset + step);
      if (low >> 10 == 0xDC00 >> 10) {
        code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
        offset += step;
      }
    }
    if (code >> 11 == 0xD800 >> 11 || code > 0x10FFFF) throw broken("this is not a character");
    if (code != kByteOrderMark || !text.empty()) append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string to_utf8(std::string_view bytes) {
  for (const WideEncoding encoding : kWideEncodings) {
    if (bytes.size() < encoding.unit_size) continue;
    // JSON starts with an ASCII character, so its other bytes give the encoding away.
    const uint32_t first = encoding.unit(bytes, 0);
    if (first == kByteOrderMark || (first > 0 && first < 0x80)) return narrowed(bytes, encoding);
  }
  while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return std::string(bytes);
}

Position Locator::at(size_t offset) {
  for (; offset_ < offset && offset_ < text_.size(); ++offset_) {
    const char byte = text_[offset_];
    if (byte == '\n' || (byte == '\r' && !text_.substr(offset_).starts_with("\r\n"))) {
      position_ = {position_.line + 1, 1};
    } else if ((byte & 0xC0) != 0x80) {
      ++position_.column;
    }
  }
  return position_;
}

}  // namespace sv::tools::json
