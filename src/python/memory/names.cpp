#include "python/memory/names.hpp"

#include <structmember.h>

#include <algorithm>

#include "secrets/mask.hpp"

namespace stepscope::python {
namespace {

constexpr double kLeastNamed = 32'000;  // bytes
constexpr double kLeastForeign = 4;
constexpr size_t kMostNamed = 4000;
constexpr Py_ssize_t kLongestKey = 48;
constexpr Py_ssize_t kMostSearched = 10'000;
constexpr size_t kLongestName = 200;

struct Way {
  std::string name;     // or the prefix of a root
  std::string owner;    // the name of the holder that it is, or is the dict of
  bool has_attributes;  // its keys follow a dot
};

std::string type_name(PyObject* object) {
  const std::string_view name = Py_TYPE(object)->tp_name;
  return std::string(name.substr(name.rfind('.') + 1));
}

PyObject* key_of(PyObject* dict, PyObject* wanted) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; at < kMostSearched && PyDict_Next(dict, &at, &key, &value) != 0;) {
    if (value == wanted) return key;
  }
  return nullptr;
}

Py_ssize_t index_of(PyObject* sequence, PyObject* wanted) {
  if (sequence == nullptr || !(PyList_Check(sequence) || PyTuple_Check(sequence))) return -1;
  const std::span items(PySequence_Fast_ITEMS(sequence),
                        static_cast<size_t>(std::min(Py_SIZE(sequence), kMostSearched)));
  const auto found = std::ranges::find(items, wanted);
  return found != items.end() ? found - items.begin() : -1;
}

std::optional<Way> by_key(const Way& parent, PyObject* key) {
  const bool is_text = PyUnicode_CheckExact(key) && PyUnicode_GET_LENGTH(key) <= kLongestKey;
  if (is_text && parent.has_attributes) {
    const std::string word = to_string(key);
    // A module's children and tensors are its attributes too.
    if (word == "_modules" || word == "_parameters" || word == "_buffers")
      return Way{parent.name, parent.owner, true};
    const bool is_index = !word.empty() && word.find_first_not_of("0123456789") == word.npos;
    return Way{is_index ? parent.name + "[" + word + "]"
                        : parent.name + (parent.name.empty() ? "" : ".") + word};
  }
  if (is_text) {
    return Way{parent.name + "[\"" + secrets::Mask::of_this_process().message(to_string(key)) +
               "\"]"};
  }
  if (!PyLong_CheckExact(key)) return std::nullopt;
  return Way{parent.name + "[" + std::to_string(PyLong_AsLongLong(key)) + "]"};
}

std::optional<Way> by_attribute(const Way& parent, PyObject* object, PyObject* child) {
  const Owned fields(PyType_Check(object)
                         ? Py_NewRef(reinterpret_cast<PyTypeObject*>(object)->tp_dict)
                         : PyObject_GenericGetDict(object, nullptr));
  Way inside{parent.name, parent.owner, true};
  if (fields.get() == child) return inside;
  if (PyObject* key = fields && PyDict_Check(fields.get()) ? key_of(fields.get(), child) : nullptr)
    return by_key(inside, key);
  for (const PyTypeObject* type = Py_TYPE(object); type != nullptr; type = type->tp_base) {
    for (const PyMemberDef* slot = type->tp_members; slot != nullptr && slot->name != nullptr;
         ++slot) {
      if ((slot->type == T_OBJECT || slot->type == T_OBJECT_EX) &&
          *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + slot->offset) == child)
        return Way{parent.name + "." + slot->name};
    }
  }
  return std::nullopt;
}

// A function's default arguments and the variables that it has closed over go by their own names.
std::optional<Way> by_variable(PyObject* function, PyObject* tuple, PyObject* child) {
  const bool is_closure = tuple == PyFunction_GET_CLOSURE(function);
  auto* code = reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(function));
  const Owned names(PyObject_GetAttrString(PyFunction_GET_CODE(function),
                                           is_closure ? "co_freevars" : "co_varnames"));
  const Py_ssize_t index =
      index_of(tuple, child) + (is_closure ? 0 : code->co_argcount - PyTuple_GET_SIZE(tuple));
  if (!names || index < 0 || index >= PyTuple_GET_SIZE(names.get())) return std::nullopt;
  return Way{to_string(PyTuple_GET_ITEM(names.get(), index))};
}

class Namer {
 public:
  Namer(const Walk& walk, const std::unordered_map<uint32_t, std::string>& prefixes)
      : nodes_(walk.nodes) {
    for (const auto& [index, prefix] : prefixes) ways_[index] = {prefix, "", true};
  }

  void add(uint32_t index, watch::Inventory& inventory) {
    const Walk::Node& node = nodes_[index];
    const auto parent = ways_.find(node.parent);
    if (parent == ways_.end()) return;
    std::optional<Way> way = way_to(node, parent->second);
    PyErr_Clear();
    if (!way || way->name.size() > kLongestName) return;
    if (way->owner.empty() && !way->has_attributes) {
      const auto [named, is_new] = inventory.try_emplace(way->name);
      if (!is_new) return;  // another function's variable of that name
      named->second = describe(node, way->name, parent->second.owner);
      way->owner = way->name;
    }
    ways_[index] = std::move(*way);
  }

 private:
  std::optional<Way> way_to(const Walk::Node& node, const Way& parent) const {
    const Walk::Node& above = nodes_[node.parent];
    PyObject* object = above.object;
    PyObject* function = above.parent != Walk::kRoot ? nodes_[above.parent].object : Py_None;
    if (PyFunction_Check(object) && PyTuple_Check(node.object)) return parent;
    if (PyFunction_Check(function) && PyTuple_Check(object)) {
      auto way = by_variable(function, object, node.object);
      if (way && PyCell_Check(node.object)) way->owner = parent.owner;
      return way;
    }
    if (PyCell_Check(object)) return Way{parent.name};
    if (PyObject* key = PyDict_Check(object) ? key_of(object, node.object) : nullptr)
      return by_key(parent, key);
    if (const Py_ssize_t index = index_of(object, node.object); index >= 0)
      return Way{parent.name + "[" + std::to_string(index) + "]"};
    return by_attribute(parent, object, node.object);
  }

  static watch::Named describe(const Walk::Node& node, std::string name, std::string parent) {
    PyObject* object = node.object;
    watch::Named named{{.name = std::move(name),
                        .type = type_name(object),
                        .shape = node.shape != nullptr ? to_string(node.shape) : "",
                        .size = node.size},
                       std::move(parent)};
    const bool is_deque = std::string_view(Py_TYPE(object)->tp_name) == "collections.deque";
    const Py_ssize_t entries = PyList_Check(object) || PyTuple_Check(object) ? Py_SIZE(object)
                               : PyDict_Check(object)   ? PyDict_GET_SIZE(object)
                               : PyAnySet_Check(object) ? PySet_GET_SIZE(object)
                               : is_deque               ? PyObject_Length(object)
                                                        : -1;
    named.is_container = entries >= 0;
    named.holder.entries = static_cast<double>(std::max<Py_ssize_t>(entries, 0));
    const Owned bound(is_deque ? PyObject_GetAttrString(object, "maxlen") : nullptr);
    if (is_given(bound.get())) named.holder.most_entries = PyLong_AsDouble(bound.get());
    if (named.holder.type == "_lru_cache_wrapper") describe_cache(object, named.holder);
    return named;
  }

  static void describe_cache(PyObject* cache, format::Holder& holder) {
    const Owned info(PyObject_CallMethod(cache, "cache_info", nullptr));
    if (!info || !PyTuple_Check(info.get()) || PyTuple_GET_SIZE(info.get()) != 4) return;
    PyObject* bound = PyTuple_GET_ITEM(info.get(), 2);
    holder.most_entries = is_given(bound) ? PyLong_AsDouble(bound) : 0;
    holder.entries = PyLong_AsDouble(PyTuple_GET_ITEM(info.get(), 3));
  }

  const Scratch<Walk::Node>& nodes_;
  std::unordered_map<uint32_t, Way> ways_;
};

}  // namespace

watch::Inventory name_large_nodes(const Walk& walk,
                                  const std::unordered_map<uint32_t, std::string>& prefixes) {
  const auto weight_of = [&](uint32_t index) {
    const format::Tally& size = walk.nodes[index].size;
    return size.host + size.device + size.foreign * kLeastNamed / kLeastForeign;
  };
  std::vector<uint32_t> large;
  for (uint32_t index = 0; index < walk.nodes.size(); ++index) {
    if (walk.nodes[index].weight == 1 && weight_of(index) >= kLeastNamed) large.push_back(index);
  }
  // The entries of long containers come last, so that they crowd no variable out.
  std::ranges::stable_sort(large, {}, [&](uint32_t index) {
    return std::pair(walk.nodes[index].peers > 1, -weight_of(index));
  });
  large.resize(std::min(large.size(), kMostNamed));
  std::ranges::sort(large);
  Namer namer(walk, prefixes);
  watch::Inventory inventory;
  for (const uint32_t index : large) namer.add(index, inventory);
  PyErr_Clear();
  return inventory;
}

}  // namespace stepscope::python
