#include "sim/ib/mad.h"

namespace sv::sim::ib {
namespace {

// The common header's first bytes.
enum Place : uint8_t { kBaseVersion, kClass, kClassVersion, kMethod, kStatus, kAttribute = 16 };
constexpr size_t kHeaderBytes = 24;

constexpr uint8_t kCmClass = 7;
constexpr uint8_t kCmVersion = 2;
constexpr uint8_t kSubnetManagementClass = 1;  // with the top bit set if it is directed
enum Method : uint8_t { kGet = 1, kSet, kSend, kGetResponse = 0x81 };
constexpr uint8_t kUnsupportedAttribute = 0x0c;

struct Field {
  uint64_t CmMad::*member;
  uint16_t byte;  // after the header
  uint8_t bits;
  uint8_t first_bit = 0;  // in that byte, from the top
  uint8_t shift = 0;      // of a part of the member
};

struct Layout {
  std::initializer_list<Field> fields;
  uint8_t private_data;  // from here to the end
};

using M = CmMad;
constexpr Field kLocalId{&M::local_id, 0, 32};
constexpr Field kRemoteId{&M::remote_id, 4, 32};
constexpr size_t kLocalGid = kHeaderBytes + 56;
constexpr size_t kRemoteGid = kHeaderBytes + 72;

// In the order of CmAttribute. The places are those of Linux's ibta_vol1_c12.h.
// clang-format off
const std::array<Layout, 9> kLayouts{{
    {{kLocalId,                          {&M::ece_vendor, 5, 24},      {&M::service_id, 8, 64},
      {&M::guid, 16, 64},                {&M::qpn, 32, 24},            {&M::responder_resources, 35, 8},
      {&M::initiator_depth, 39, 8},      {&M::response_timeout, 43, 5}, {&M::service_type, 43, 2, 5},
      {&M::flow_control, 43, 1, 7},      {&M::starting_psn, 44, 24},   {&M::response_timeout, 47, 5},
      {&M::retry_count, 47, 3, 5},       {&M::pkey, 48, 16},           {&M::mtu, 50, 4},
      {&M::rnr_retry_count, 50, 3, 5},   {&M::max_retries, 51, 4},     {&M::srq, 51, 1, 4},
      {&M::extended_type, 51, 3, 5},     {&M::lid, 52, 16},            {&M::lid, 54, 16},
      {&M::traffic_class, 92, 8},        {&M::hop_limit, 93, 8},       {&M::ack_timeout, 95, 5}}, 140},
    {{kLocalId, kRemoteId,               {&M::answered, 8, 2},         {&M::response_timeout, 9, 5}}, 10},
    {{kLocalId, kRemoteId,               {&M::answered, 8, 2},         {&M::info_length, 9, 7},
      {&M::status, 10, 16},              {&M::guid, 12, 64}}, 84},
    {{kLocalId, kRemoteId,               {&M::qpn, 12, 24},            {&M::ece_vendor, 15, 8, 0, 16},
      {&M::ece_vendor, 19, 8, 0, 8},     {&M::starting_psn, 20, 24},   {&M::ece_vendor, 23, 8},
      {&M::responder_resources, 24, 8},  {&M::initiator_depth, 25, 8}, {&M::flow_control, 26, 1, 7},
      {&M::rnr_retry_count, 27, 3},      {&M::srq, 27, 1, 3},          {&M::guid, 28, 64}}, 36},
    {{kLocalId, kRemoteId}, 8},
    {{kLocalId, kRemoteId,               {&M::qpn, 8, 24}}, 12},
    {{kLocalId, kRemoteId}, 8},
    {{kLocalId,                          {&M::pkey, 4, 16},            {&M::service_id, 8, 64}}, 16},
    {{{&M::remote_id, 0, 32},            {&M::status, 4, 8},           {&M::qpn, 8, 24},
      {&M::service_id, 12, 64},          {&M::qkey, 20, 32}}, 96},
}};
// clang-format on

// Calls `visit(member, place in the member, byte, mask)` for each bit of each field.
void for_each_bit(const Layout& layout, auto visit) {
  const auto pass = [&](const Field& field, size_t base) {
    for (unsigned bit = 0; bit < field.bits; ++bit) {
      const size_t place = 8 * (base + field.byte) + field.first_bit + bit;
      visit(field.member, field.shift + field.bits - 1 - bit, place / 8, 0x80 >> place % 8);
    }
  };
  pass({&M::transaction, 8, 64}, 0);
  pass({&M::ece_options, 20, 32}, 0);
  for (const Field& field : layout.fields) pass(field, kHeaderBytes);
}

size_t index_of(CmAttribute attribute) {
  return static_cast<size_t>(attribute) - static_cast<size_t>(CmAttribute::req);
}

}  // namespace

Mad encode(const CmMad& fields) {
  Mad mad{1, kCmClass, kCmVersion, kSend};
  mad[kAttribute + 1] = static_cast<uint8_t>(fields.attribute);
  const Layout& layout = kLayouts.at(index_of(fields.attribute));
  for_each_bit(layout, [&](auto member, unsigned place, size_t byte, int mask) {
    if ((fields.*member >> place & 1) != 0) mad[byte] |= mask;
  });
  if (fields.attribute == CmAttribute::req) {
    std::ranges::copy(fields.local_gid, &mad[kLocalGid]);
    std::ranges::copy(fields.remote_gid, &mad[kRemoteGid]);
  }
  const auto rest = std::span(mad).subspan(kHeaderBytes + layout.private_data);
  std::copy_n(fields.private_data.begin(), rest.size(), rest.begin());
  return mad;
}

std::optional<CmMad> decode_cm(const Mad& mad) {
  CmMad fields{static_cast<CmAttribute>(mad[kAttribute] << 8 | mad[kAttribute + 1])};
  if (mad[kBaseVersion] != 1 || mad[kClass] != kCmClass || mad[kClassVersion] != kCmVersion ||
      mad[kMethod] != kSend || index_of(fields.attribute) >= kLayouts.size()) {
    return std::nullopt;
  }
  const Layout& layout = kLayouts[index_of(fields.attribute)];
  for_each_bit(layout, [&](auto member, unsigned place, size_t byte, int mask) {
    if ((mad[byte] & mask) != 0) fields.*member |= uint64_t{1} << place;
  });
  if (fields.attribute == CmAttribute::req) {
    std::copy_n(&mad[kLocalGid], fields.local_gid.size(), fields.local_gid.begin());
    std::copy_n(&mad[kRemoteGid], fields.remote_gid.size(), fields.remote_gid.begin());
  }
  std::ranges::copy(std::span(mad).subspan(kHeaderBytes + layout.private_data),
                    fields.private_data.begin());
  return fields;
}

std::optional<Mad> refusal_of(const Mad& mad) {
  if (mad[kBaseVersion] != 1 || (mad[kClass] & 0x7f) == kSubnetManagementClass ||
      (mad[kMethod] != kGet && mad[kMethod] != kSet)) {
    return std::nullopt;
  }
  Mad refusal = mad;
  refusal[kMethod] = kGetResponse;
  refusal[kStatus] = 0;
  refusal[kStatus + 1] = kUnsupportedAttribute;
  return refusal;
}

}  // namespace sv::sim::ib
