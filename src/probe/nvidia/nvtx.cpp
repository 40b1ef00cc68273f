#include "probe/nvtx.hpp"

#include <nvtx3/nvToolsExt.h>

namespace stepscope::probe::nvtx {
namespace {

// Null without a tool, which the other calls accept.
nvtxDomainHandle_t domain() {
  static nvtxDomainHandle_t const handle = nvtxDomainCreateA("stepscope");
  return handle;
}

nvtxEventAttributes_t attributes(const std::string& name) {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = sizeof attributes;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name.c_str();
  return attributes;
}

}  // namespace

bool built_in() { return true; }

void push(const std::string& name) {
  const nvtxEventAttributes_t range = attributes(name);
  nvtxDomainRangePushEx(domain(), &range);
}

void pop() { nvtxDomainRangePop(domain()); }

uint64_t start(const std::string& name, std::optional<int64_t> payload) {
  nvtxEventAttributes_t range = attributes(name);
  if (payload) {
    range.payloadType = NVTX_PAYLOAD_TYPE_INT64;
    range.payload.llValue = *payload;
  }
  return nvtxDomainRangeStartEx(domain(), &range);
}

void end(uint64_t range) { nvtxDomainRangeEnd(domain(), range); }

}  // namespace stepscope::probe::nvtx
