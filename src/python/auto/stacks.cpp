#include "python/auto/stacks.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "format/bits.hpp"
#include "journal/entries.hpp"
#include "os/process.hpp"
#include "python/auto/loop.hpp"
#include "python/auto/stack_reader.hpp"
#include "python/auto/tracer_clock.hpp"
#include "python/memory/census.hpp"
#include "watch/watchdog.hpp"

namespace stepscope::python {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

void store(const format::Stack& stack) {
  format::ByteWriter out;
  journal::write_stack(out, stack);
  stepscope_host_stack({out.view().data(), out.size()});
}

void store_value(const format::Series& series, double value) {
  stepscope_host_value({series.name.data(), series.name.size()},
                       {series.unit.data(), series.unit.size()}, static_cast<int>(series.kind),
                       value);
}

void store_worker_census(const format::Census& census) {
  store_census(format::kWorkerCensusPrefix, census);
}

// Of one recording in one process.
struct Stacks {
  Stacks(FrameLayout layout, const std::vector<std::string>& platform, PyObject* describe_loop,
         uintptr_t main_thread)
      : own(layout, platform),
        others(new StackReader(layout, platform)),
        watchdog(std::unique_ptr<StackReader>(others), main_thread,
                 {store, store_value, store_worker_census}, stepscope_host_pauses()),
        describe_loop(describe_loop) {}

  StackReader own;
  StackReader* others;
  watch::Watchdog watchdog;
  PyObject* describe_loop;  // lasts as long as its module
  bool started = false;
  uint64_t steps = 0;
  int64_t loop_noted = 0;
  const PyObject* noted_name = nullptr;
  std::array<std::pair<uint64_t, int64_t>, 5>
      calls{};  // how many of each kind, and the last's time
};

Stacks* stacks = nullptr;
bool made_steps = false;
PyObject* step_listener = nullptr;

// The one that has been still for longest gives way.
watch::Pulse& pulse_of(const PyThreadState* thread) {
  const auto handle = reinterpret_cast<uintptr_t>(thread);
  auto& pulses = stacks->watchdog.pulses;
  for (watch::Pulse& pulse : pulses) {
    if (pulse.thread.load(std::memory_order_relaxed) == handle) return pulse;
  }
  Loop::here();  // whose end frees the pulse
  watch::Pulse& taken = *std::ranges::min_element(
      pulses, {}, [](const watch::Pulse& pulse) { return pulse.turn_start.load(); });
  taken.reset();
  taken.thread = handle;
  return taken;
}

bool name_threads(PyObject* names) {
  std::map<unsigned long, std::string> known;
  PyObject* ident = nullptr;
  PyObject* name = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(names, &at, &ident, &name) != 0;) {
    known[PyLong_AsUnsignedLongMask(ident)] = to_string(name);
  }
  stacks->others->name_threads(std::move(known));
  return PyErr_Occurred() == nullptr;
}

std::vector<format::Frame> own_frames() {
  StackReader::Positions positions;
  if (!stacks->own.read(reinterpret_cast<uintptr_t>(PyThreadState_Get()), positions)) return {};
  std::vector<format::Frame> frames = stacks->own.describe(positions);
  watch::keep_telling_frames(frames);
  return frames;
}

// Under a trainer, all samples have one line of the program's, so the trainer's own say more.
void note_entry(const std::vector<format::Frame>& frames) {
  using format::Frame;
  const auto own = std::ranges::find(frames, Frame::Owner::user, &Frame::owner);
  const bool in_library =
      own != frames.end() &&
      std::ranges::count(frames.begin(), own, Frame::Owner::package, &Frame::owner) > 0;
  if (!in_library || (!Loop::here().driven && std::ranges::any_of(frames, &Frame::loop_first)))
    return;
  const std::string file(own->file);
  stacks->own.set_entry(file, own->line);
  stacks->others->set_entry(file, own->line);
}

// Where steps begin, and the lines of the loops around that place.
bool note_loop() {
  const int64_t time = os::monotonic_ns();
  Owned found(PyObject_CallNoArgs(stacks->describe_loop));
  PyObject* loops = nullptr;
  PyObject* names = nullptr;
  if (!found ||
      PyArg_ParseTuple(found.get(), "O!O!", &PyDict_Type, &loops, &PyDict_Type, &names) == 0)
    return false;
  // Read first: a collection amid Python's calls takes a stack too, and the frames' texts go with
  // it.
  std::map<std::pair<std::string, uint32_t>, std::pair<uint32_t, uint32_t>> lines;
  PyObject* place = nullptr;
  PyObject* range = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(loops, &at, &place, &range) != 0;) {
    PyObject* file = nullptr;
    uint32_t line = 0;
    std::pair<uint32_t, uint32_t> loop;
    if (PyArg_ParseTuple(place, "UI", &file, &line) == 0 ||
        PyArg_ParseTuple(range, "II", &loop.first, &loop.second) == 0) {
      return false;
    }
    lines[{to_string(file), line}] = loop;
  }
  if (stacks == nullptr) return true;  // another thread has stopped the recording
  format::Stack stack{format::StackKind::loop, stepscope_host_track(), "", time, 0, own_frames()};
  for (format::Frame& frame : stack.frames) {
    std::tie(frame.loop_first, frame.loop_last) = lines[{std::string(frame.file), frame.line}];
  }
  note_entry(stack.frames);
  store(stack);
  return name_threads(names);
}

PyObject* watch_stacks(PyObject* /*module*/, PyObject* args) {
  PyObject* folders = nullptr;
  PyObject* describe_loop = nullptr;
  int now = 0;
  int on_main = 0;
  if (PyArg_ParseTuple(args, "O!Opp", &PyTuple_Type, &folders, &describe_loop, &now, &on_main) == 0)
    return nullptr;
  made_steps = false;
  if (stacks != nullptr && stacks->watchdog.stop()) delete stacks;
  stacks = nullptr;
  const auto layout = frame_layout();
  if (!layout) return PyUnicode_FromString("this Python is newer than stepscope");
  if (bool copy = false; !os::copy_safely(&copy, reinterpret_cast<uintptr_t>(&made_steps), 1)) {
    return PyUnicode_FromString("process_vm_readv and /proc/self/mem are both refused");
  }
  std::vector<std::string> platform;
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(folders); ++index) {
    platform.push_back(to_string(PyTuple_GET_ITEM(folders, index)));
  }
  stacks = new Stacks(*layout, platform, describe_loop,
                      on_main != 0 ? reinterpret_cast<uintptr_t>(PyThreadState_Get()) : 0);
  stacks->others->name_threads({{PyThread_get_thread_ident(), std::string(format::kMainThread)}});
  stacks->started = now != 0 && stacks->watchdog.start();
  Py_RETURN_NONE;
}

PyObject* pause_watchdog(PyObject* /*module*/, PyObject* /*unused*/) {
  if (stacks != nullptr) stacks->watchdog.stop();
  Py_RETURN_NONE;
}

PyObject* finish_watchdog(PyObject* /*module*/, PyObject* /*unused*/) {
  finish_stacks();
  Py_RETURN_NONE;
}

PyObject* resume_watchdog(PyObject* /*module*/, PyObject* /*unused*/) {
  if (stacks != nullptr && stacks->started && auto_on()) stacks->watchdog.start();
  Py_RETURN_NONE;
}

// In a forked child, which has its locks but not its thread.
PyObject* forget_watchdog(PyObject* /*module*/, PyObject* /*unused*/) {
  if (stacks != nullptr) stacks->watchdog.workers.abandon_in_child();
  stacks = nullptr;
  Py_RETURN_NONE;
}

PyObject* note_call_from_python(PyObject* /*module*/, PyObject* /*unused*/) {
  if (auto_on()) note_call(CallKind::compile);
  Py_RETURN_NONE;
}

PyObject* is_silent(PyObject* /*module*/, PyObject* /*unused*/) {
  return Py_NewRef(stacks != nullptr && stacks->watchdog.is_silent(os::monotonic_ns()) ? Py_True
                                                                                       : Py_False);
}

PyObject* listen_to_steps(PyObject* /*module*/, PyObject* listener) {
  Py_XSETREF(step_listener, is_given(listener) ? Py_NewRef(listener) : nullptr);
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 9> stack_functions{{
    {"listen_to_steps", listen_to_steps, METH_O, nullptr},
    {"is_silent", is_silent, METH_NOARGS, nullptr},
    {"finish_watchdog", finish_watchdog, METH_NOARGS, nullptr},
    {"forget_watchdog", forget_watchdog, METH_NOARGS, nullptr},
    {"watch_stacks", watch_stacks, METH_VARARGS, nullptr},
    {"pause_watchdog", pause_watchdog, METH_NOARGS, nullptr},
    {"resume_watchdog", resume_watchdog, METH_NOARGS, nullptr},
    {"note_compile_call", note_call_from_python, METH_NOARGS, nullptr},
}};

}  // namespace

void finish_stacks() {
  if (stacks != nullptr) stacks->watchdog.finish();
}

bool has_made_steps() { return made_steps; }

const StackReader* stack_reader() { return stacks != nullptr ? &stacks->own : nullptr; }

watch::WorkerWatch* worker_watch() {
  return stacks != nullptr && auto_on() ? &stacks->watchdog.workers : nullptr;
}

bool after_step_begins(PyObject* name) {
  made_steps = true;
  Loop::here().work.note_step(name);
  if (const Owned listener(Py_XNewRef(step_listener));
      listener && !Owned(PyObject_CallNoArgs(listener.get())))
    return false;

  if (stacks == nullptr) return true;
  if (!std::exchange(stacks->started, true)) stacks->watchdog.start();
  const int64_t now = os::monotonic_ns();
  watch::Pulse& pulse = pulse_of(PyThreadState_Get());
  pulse.track.store(stepscope_host_track(), std::memory_order_relaxed);
  // The program may have gone on to another loop.
  const bool late = pulse.beat(reinterpret_cast<uintptr_t>(name), now);
  const int64_t pause = late || name != stacks->noted_name ? kSecond : 10 * kSecond;
  time_native_tracers(++stacks->steps);
  if (!format::is_power_of_two(stacks->steps) && now - stacks->loop_noted < pause) return true;
  stacks->loop_noted = now;
  stacks->noted_name = name;
  return note_loop();
}

void note_call(CallKind kind) {
  constexpr uint64_t kAlways = 32;
  if (stacks == nullptr) return;
  auto& [count, last] = stacks->calls.at(static_cast<size_t>(kind));
  const int64_t now = os::monotonic_ns();
  if (++count > kAlways && now - last < kSecond) return;
  last = now;
  store({format::StackKind::call, stepscope_host_track(), "", now, 0, own_frames()});
}

void forget_thread(const PyThreadState* thread) {
  if (stacks == nullptr) return;
  for (watch::Pulse& pulse : stacks->watchdog.pulses) {
    if (pulse.thread != reinterpret_cast<uintptr_t>(thread)) continue;
    pulse.thread = 0;
    pulse.reset();
  }
}

bool add_stacks(PyObject* module) {
  return PyModule_AddFunctions(module, stack_functions.data()) == 0;
}

}  // namespace stepscope::python
