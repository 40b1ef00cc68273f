#include "python/memory/walk.hpp"

#include <algorithm>
#include <cstring>

#include "os/process.hpp"

namespace stepscope::python {
namespace {

constexpr size_t kMostNodes = 1'000'000;
constexpr size_t kFewReferents = 64;       // so many are an object's fields, and not its bulk
constexpr size_t kMostReferents = 4096;    // more are sampled
constexpr size_t kMostCounted = 1U << 26;  // as even counting them takes time
// A sample is made of runs of neighbours. The first of each run count only for themselves, so that
// what neighbours share, as the rows of a batch do, is not multiplied.
constexpr size_t kRun = 16;
constexpr size_t kLead = 2;

// What a framework keeps for each outside Python's heap, roughly.
constexpr double kBytesOfArray = 320;
constexpr double kBytesOfGraphNode = 560;

void traverse(PyObject* object, auto visit) {
  const visitproc call = [](PyObject* referent, void* context) {
    return (*static_cast<decltype(visit)*>(context))(referent) ? 0 : 1;
  };
  Py_TYPE(object)->tp_traverse(object, call, &visit);
}

// Most objects are such, and get no node. 0 for any other.
double size_of_small_atom(PyObject* object) {
  constexpr Py_ssize_t kLongest = 4096;
  constexpr Py_ssize_t kNumber = 32;
  constexpr Py_ssize_t kHeadOfText = 56;
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return kNumber;
  const Py_ssize_t length = PyUnicode_CheckExact(object) ? PyUnicode_GET_LENGTH(object)
                            : PyBytes_CheckExact(object) ? PyBytes_GET_SIZE(object)
                                                         : kLongest;
  return length < kLongest ? static_cast<double>(kHeadOfText + length) : 0;
}

// The `__sizeof__` of Python's own nearest base class, as a subclass's may be the program's.
PyObject* own_size_method(PyTypeObject* type) {
  static PyObject* const name = PyUnicode_InternFromString("__sizeof__");
  for (; type != nullptr; type = type->tp_base) {
    const std::string_view called = type->tp_name;
    const bool is_pythons =
        ((type->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0 && called.find('.') == called.npos) ||
        called.starts_with("collections.") || called.starts_with("_io.") || called == "array.array";
    PyObject* method = is_pythons && type != &PyType_Type ? _PyType_Lookup(type, name) : nullptr;
    if (method != nullptr && Py_IS_TYPE(method, &PyMethodDescr_Type)) return method;
  }
  return nullptr;
}

double size_of(PyObject* object, PyObject* method) {
  constexpr Py_ssize_t kAlignment = 16;
  const Owned told(method != nullptr ? PyObject_CallOneArg(method, object) : nullptr);
  Py_ssize_t size = told ? PyLong_AsSsize_t(told.get()) : Py_TYPE(object)->tp_basicsize;
  PyErr_Clear();
  size += PyObject_IS_GC(object) != 0 ? kAlignment : 0;
  return static_cast<double>(size + (-size & (kAlignment - 1)));
}

}  // namespace

const Walk::Kind* Walk::kind_of(PyTypeObject* type) {
  if (const auto known = kinds_.find(type); known != kinds_.end()) return &known->second;
  PyObject* answer = PyObject_CallOneArg(reader_for_, reinterpret_cast<PyObject*>(type));
  if (answer == nullptr) return nullptr;
  return &(kinds_[type] = {answer, own_size_method(type), answer == Py_True});
}

void Walk::add_root(PyObject* variables) {
  structure_.nodes.push_back(static_cast<uint32_t>(nodes.size()));
  nodes.push_back({Py_NewRef(variables), kRoot, 1, 1});
}

void Walk::add(PyObject* object, uint32_t parent, float weight, float peers) {
  if (const double size = size_of_small_atom(object); size > 0) {
    nodes[parent].size.host +=
        size * weight / nodes[parent].weight / static_cast<double>(Py_REFCNT(object));
    return;
  }
  // A class is reached by its name, and not through each instance.
  if (PyModule_Check(object) || PyCode_Check(object) ||
      (PyType_Check(object) && nodes[parent].parent != kRoot) ||
      (Py_REFCNT(object) > 1 && !seen_.insert(object)))
    return;
  (peers > 1 ? bulk_ : structure_).nodes.push_back(static_cast<uint32_t>(nodes.size()));
  nodes.push_back({object, parent, weight, peers});
  Py_INCREF(object);
}

bool Walk::run() {
  constexpr uint32_t kBetweenLooks = 64;
  for (uint32_t turn = 0; !structure_.empty() || !bulk_.empty(); ++turn) {
    if (nodes.size() > kMostNodes ||
        (turn % kBetweenLooks == 0 && os::monotonic_ns() > deadline_)) {
      complete = false;
      break;
    }
    Queue& queue = structure_.empty() ? bulk_ : structure_;
    if (!visit(queue.nodes[queue.next++])) return false;
  }
  return true;
}

bool Walk::visit(uint32_t index) {
  PyObject* object = nodes[index].object;
  const Kind* kind = kind_of(Py_TYPE(object));
  if (kind == nullptr) return false;
  nodes[index].size = {.host = size_of(object, kind->size_of),
                       .foreign = kind->is_foreign ? 1. : 0};
  if (PyType_Check(object)) {
    auto* type = reinterpret_cast<PyTypeObject*>(object);
    if ((type->tp_flags & Py_TPFLAGS_HEAPTYPE) != 0) add(type->tp_dict, index, 1, 1);
  } else if (PyObject_IS_GC(object) != 0 && Py_TYPE(object)->tp_traverse != nullptr) {
    add_referents(index);
  }
  return kind->reader == Py_None || kind->is_foreign || ask_reader(index, kind->reader);
}

void Walk::add_referents(uint32_t index) {
  const Node node = nodes[index];
  size_t count = 0;
  referents_.clear();
  traverse(node.object, [&](PyObject* referent) {
    if (count < kMostReferents) referents_.push_back(referent);
    return ++count < kMostCounted;
  });
  const bool is_bulk = count > kFewReferents && node.parent != kRoot;
  const auto allowed = std::max(kMostReferents / static_cast<size_t>(node.peers), kRun);
  const size_t runs = allowed / kRun;
  const bool sampled = is_bulk && count > allowed;
  if (sampled || count > kMostReferents) {
    referents_.clear();
    size_t at = 0;
    size_t run = 0;
    size_t next = 0;  // where that run begins
    traverse(node.object, [&](PyObject* referent) {
      if (!sampled || at >= next) referents_.push_back(referent);
      if (++at == next + kRun && sampled) {
        // At uneven distances, which keep time with nothing in the data.
        const size_t room = count / runs - kRun + 1;
        ++run;
        next = run * (count / runs) + (run * 0x9e3779b97f4a7c15 >> 32) % room;
      }
      return !sampled || run < runs;
    });
  }
  const auto leads = static_cast<float>(runs * kLead);
  const auto visited = static_cast<float>(referents_.size());
  const float times = sampled ? (static_cast<float>(count) - leads) / (visited - leads) : 1;
  const float peers = is_bulk ? std::min(node.peers * visited, 1e9F) : node.peers;
  for (size_t at = 0; at < referents_.size(); ++at)
    add(referents_[at], index, node.weight * (at % kRun < kLead ? 1 : times), peers);
}

bool Walk::ask_reader(uint32_t index, PyObject* reader) {
  const Owned answer(PyObject_CallOneArg(reader, nodes[index].object));
  unsigned long long address = 0;
  double bytes = 0;
  int on_device = 0;
  PyObject* shape = nullptr;
  int is_graph_node = 0;
  PyObject* others = nullptr;
  if (!answer || PyArg_ParseTuple(answer.get(), "KdpOpO!", &address, &bytes, &on_device, &shape,
                                  &is_graph_node, &PyList_Type, &others) == 0)
    return false;
  Node& node = nodes[index];
  (is_graph_node != 0 ? node.size.graph_nodes : node.size.arrays) = 1;
  node.size.host += is_graph_node != 0 ? kBytesOfGraphNode : kBytesOfArray;
  if (bytes > 0 && address != 0 && buffers_.insert(static_cast<uintptr_t>(address)))
    (on_device != 0 ? node.size.device : node.size.host) += bytes;
  if (shape != Py_None) {
    node.shape = Py_NewRef(shape);
    node.shape_bytes = std::max(bytes, 1.0);
  }
  const float weight = node.weight;
  const float peers = std::max(node.peers, 2.0F);
  for (Py_ssize_t at = 0; at < PyList_GET_SIZE(others); ++at) {
    // One that was made for this answer is found again under the same address.
    PyObject* other = PyList_GET_ITEM(others, at);
    if (Py_REFCNT(other) == 1) seen_.insert(other);
    add(other, index, weight, peers);
  }
  return true;
}

void Walk::sum_up() {
  for (Node& node : nodes) node.size.add(format::Tally(node.size), node.weight - 1);
  for (size_t index = nodes.size(); index-- > 0;) {
    const Node& node = nodes[index];
    if (node.parent == kRoot) continue;
    Node& parent = nodes[node.parent];
    parent.size.add(node.size);
    const bool is_array =
        parent.shape != nullptr && kinds_.at(Py_TYPE(parent.object)).reader != Py_None;
    if (node.shape_bytes > parent.shape_bytes && !is_array) {
      Py_XSETREF(parent.shape, Py_NewRef(node.shape));
      parent.shape_bytes = node.shape_bytes;
    }
  }
}

// Children first, so that freeing one of our wrappers frees no long chain.
void Walk::release() {
  for (; !nodes.empty(); nodes.pop_back()) {
    Py_XDECREF(nodes.back().shape);
    Py_DECREF(nodes.back().object);
  }
  for (const auto& [type, kind] : kinds_) Py_DECREF(kind.reader);
  kinds_.clear();
}

}  // namespace stepscope::python
