// Finds what the program's variables keep alive. It calls none of the program's code.
#pragma once

#include <unordered_map>
#include <vector>

#include "format/census.hpp"
#include "python/memory/scratch.hpp"
#include "python/record/support.hpp"

namespace stepscope::python {

// Python may end a daemon thread amid a helper's call, so references are given up by release(), and
// by no destructor.
class Walk {
 public:
  static constexpr uint32_t kRoot = UINT32_MAX;

  struct Node {
    PyObject* object;  // owned
    uint32_t parent;
    float weight;  // how many objects it stands for
    float peers;   // how many like it are visited
    format::Tally size;
    PyObject* shape = nullptr;  // owned; of its largest array
    double shape_bytes = 0;
  };

  // `reader_for(type)` gives None, True for an extension's own type, or a function that tells of an
  // instance: its buffer's address and size, whether that is on a device, its shape, whether it is
  // a node of a graph, and what else it refers to.
  Walk(PyObject* reader_for, int64_t deadline) : reader_for_(reader_for), deadline_(deadline) {}

  // A dict of variables. Whatever several reach belongs to the one that reaches it soonest.
  void add_root(PyObject* variables);
  void keep_out(PyObject* variables) { seen_.insert(variables); }

  // Follows the roots so far. False with an exception set.
  bool run();
  // Each node's size then has its descendants'.
  void sum_up();
  void release();

  Scratch<Node> nodes;  // parents first
  bool complete = true;

 private:
  struct Kind {
    PyObject* reader = nullptr;  // owned
    PyObject* size_of = nullptr;
    bool is_foreign = false;
  };

  struct Queue {
    Scratch<uint32_t> nodes;
    size_t next = 0;
    [[nodiscard]] bool empty() const { return next == nodes.size(); }
  };

  const Kind* kind_of(PyTypeObject* type);
  void add(PyObject* object, uint32_t parent, float weight, float peers);
  bool visit(uint32_t index);
  bool ask_reader(uint32_t index, PyObject* reader);
  void add_referents(uint32_t index);

  PyObject* reader_for_;
  int64_t deadline_;
  AddressSet seen_;
  AddressSet buffers_;
  std::unordered_map<PyTypeObject*, Kind> kinds_;
  Queue structure_;  // these go first, so that a deadline cuts only the bulk short
  Queue bulk_;
  std::vector<PyObject*> referents_;
};

}  // namespace stepscope::python
