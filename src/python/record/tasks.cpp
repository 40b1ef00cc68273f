#include "python/record/tasks.hpp"

#include <unordered_map>

namespace stepscope::python {

Place last_place;

namespace {

constexpr size_t kMostContexts = 1 << 16;

PyObject* lender_variable = nullptr;

struct Task {
  uint64_t track = 0;
  uint64_t lender = 0;
};

// By context, which C++ code can look up without the GIL. An entry outlives its task; if the
// address is reused, the new task's first Python call corrects it.
struct ThreadTasks {
  std::unordered_map<const PyObject*, Task> tasks;
  Place place;

  ~ThreadTasks() {
    if (!tasks.empty()) stepscope_host_follow_tasks(nullptr);
  }
};
thread_local ThreadTasks here;
bool has_had_tasks = false;  // on any thread

Task* running_task() {
  const PyThreadState* state = PyGILState_GetThisThreadState();
  const auto found = state == nullptr ? here.tasks.end() : here.tasks.find(state->context);
  return found == here.tasks.end() ? nullptr : &found->second;
}

uint64_t find_task(uint64_t* inherits) {
  const Task* task = running_task();
  if (task == nullptr) return 0;
  *inherits = task->lender;
  return task->track;
}

uint64_t to_track(PyObject* number) {
  return number != nullptr && PyLong_Check(number) ? PyLong_AsUnsignedLongLongMask(number) : 0;
}

}  // namespace

bool enter_place(const Place& place) {
  const Place before = here.place;
  if (before.thread != place.thread && !Owned(PyObject_CallNoArgs(helpers.greet_thread)))
    return false;
  if (before != place) {
    const Owned track(PyObject_CallNoArgs(helpers.current_task));
    if (!track) return false;
    if (is_given(track.get())) {
      PyObject* lender = nullptr;
      PyContextVar_Get(lender_variable, nullptr, &lender);
      has_had_tasks = true;
      if (here.tasks.size() >= kMostContexts) here.tasks.clear();
      if (here.tasks.empty()) stepscope_host_follow_tasks(find_task);
      here.tasks[PyThreadState_Get()->context] = {to_track(track.get()), to_track(lender)};
      Py_XDECREF(lender);
    } else if (!here.tasks.empty()) {
      here.tasks = {};
      stepscope_host_follow_tasks(nullptr);
    }
  }
  last_place = here.place = place;
  return true;
}

void lend_steps_to_new_tasks() {
  Task* task = has_had_tasks ? running_task() : nullptr;
  if (task == nullptr || task->lender == task->track) return;
  task->lender = task->track;
  const Owned track(PyLong_FromUnsignedLongLong(task->track));
  if (!track || !Owned(PyContextVar_Set(lender_variable, track.get()))) PyErr_Clear();
}

const void* current_context() {
  const PyThreadState* state = PyThreadState_Get();
  return state->context != nullptr ? static_cast<const void*>(state->context) : state;
}

bool prepare_tasks() {
  lender_variable = PyContextVar_New("stepscope_lender", nullptr);
  return lender_variable != nullptr;
}

}  // namespace stepscope::python
