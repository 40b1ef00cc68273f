#include "python/auto/tensor_memory.hpp"

#include <cstring>

namespace stepscope::python {
namespace {

// These two are laid out as in version 1 of DLPack.
struct DlTensor {
  const char* data;
  int32_t device_type;
  int32_t device_id;
  int32_t dimensions;
  uint8_t type_code;
  uint8_t type_bits;
  uint16_t type_lanes;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

using DescribeTensor = int (*)(void* tensor, DlTensor* description);

struct DlExchange {
  uint32_t major_version;
  uint32_t minor_version;
  const void* earlier_version;
  std::array<void (*)(), 3> conversions;
  DescribeTensor describe;
};

DescribeTensor find_describer(PyTypeObject* type) {
  const Owned capsule(
      PyObject_GetAttrString(reinterpret_cast<PyObject*>(type), "__dlpack_c_exchange_api__"));
  const auto* exchange = static_cast<const DlExchange*>(
      capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api") : nullptr);
  PyErr_Clear();
  return exchange != nullptr && exchange->major_version == 1 ? exchange->describe : nullptr;
}

}  // namespace

std::optional<double> peek_at_number(PyObject* tensor) {
  constexpr int32_t kHost = 1;
  constexpr uint8_t kFloat = 2;
  static DescribeTensor describe = find_describer(Py_TYPE(tensor));
  DlTensor found{};
  if (describe == nullptr) return std::nullopt;
  if (describe(tensor, &found) != 0) {
    PyErr_Clear();
    describe = nullptr;  // each refusal is a C++ exception, which costs more than is saved
    return std::nullopt;
  }
  if (found.device_type != kHost || found.data == nullptr || found.dimensions != 0 ||
      found.type_code != kFloat || found.type_bits != 32)
    return std::nullopt;
  float number = 0;
  std::memcpy(&number, found.data + found.byte_offset, sizeof number);
  return number;
}

}  // namespace stepscope::python
