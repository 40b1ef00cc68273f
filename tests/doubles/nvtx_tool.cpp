// An NVTX injection library, attached as Nsight Systems is. It appends a line for each call to the
// file DOUBLE_NVTX_LOG: the thread, then the call.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

int the_domain = 0;

void log(nvtxDomainHandle_t domain, const std::string& call) {
  if (static_cast<void*>(domain) != &the_domain) std::abort();
  std::ofstream(std::getenv("DOUBLE_NVTX_LOG"), std::ios::app)
      << std::to_string(gettid()) + " " + call + "\n";
}

std::string describe(const nvtxEventAttributes_t* range) {
  if (range->version != NVTX_VERSION || range->size != sizeof *range ||
      range->messageType != NVTX_MESSAGE_TYPE_ASCII) {
    std::abort();
  }
  const bool numbered = range->payloadType == NVTX_PAYLOAD_TYPE_INT64;
  return range->message.ascii + (numbered ? "=" + std::to_string(range->payload.llValue) : "");
}

nvtxDomainHandle_t create_domain(const char* name) {
  auto* const domain = reinterpret_cast<nvtxDomainHandle_t>(&the_domain);
  log(domain, std::string("domain ") + name);
  return domain;
}

int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  log(domain, "push " + describe(range));
  return 0;
}

int pop(nvtxDomainHandle_t domain) {
  log(domain, "pop");
  return 0;
}

nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  static std::atomic<nvtxRangeId_t> ranges = 0;
  const nvtxRangeId_t id = ++ranges;
  log(domain, "start " + std::to_string(id) + " " + describe(range));
  return id;
}

void end(nvtxDomainHandle_t domain, nvtxRangeId_t id) { log(domain, "end " + std::to_string(id)); }

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(start);
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end);
  return 1;
}
