#include <sys/mman.h>

#include <cstring>
#include <stepscope/stepscope.hpp>
#include <thread>

#include "probe/library.hpp"
#include "record/element.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

using Measures = RunTest;

TEST_F(Measures, DeviceScopesAndSpansTakeTheirStreamsTime) {
  const probe::Library cuda(CUDA_DOUBLE);
  auto* launch = cuda.find<int64_t(void*, int64_t)>("double_launch");
  start(run_path);
  {
    STEPSCOPE_DEVICE_SCOPE("before CUDA", nullptr);
  }
  cuda.find<void(int)>("double_use_device")(1);
  void* stream = cuda.find<void*(int)>("double_new_stream")(0);
  {
    STEPSCOPE_STEP();
    launch(stream, 500'000'000);  // so that the host's delays are not the stream's
    Span span = begin_on_device("span", stream);
    {
      STEPSCOPE_DEVICE_SCOPE("kernel", stream, {.cat = "compute"});
      launch(stream, 2'000'000);
    }
    launch(stream, 1'000'000);
    std::thread([&] {
      span.end();
      EXPECT_EQ(cuda.find<int()>("double_current_device")(), -1);
    }).join();
  }
  stop();
  EXPECT_EQ(lines(scopes(), {"name", "device"}), (Lines{"before CUDA -", "span 1", "kernel 1"}));
  const Numbers times = numbers(scopes(), "device_ns");
  EXPECT_NEAR(static_cast<double>(times[1]), 3e6, 300);
  EXPECT_NEAR(static_cast<double>(times[2]), 2e6, 300);
  EXPECT_NEAR(static_cast<double>(numbers(steps(), "device_ns").at(0)), 3e6, 1e5);
}

TEST_F(Measures, ResidentMemoryOfAScope) {
  constexpr size_t kSize = 64 << 20;
  start(run_path);
  void* memory = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  {
    STEPSCOPE_SCOPE("touch", {.memory = Memory::on});
    std::memset(memory, 1, kSize);
  }
  {
    STEPSCOPE_SCOPE("free", {.memory = Memory::peak});
    munmap(memory, kSize);
  }
  stop();
  const Numbers deltas = numbers(scopes(), "memory_delta");
  EXPECT_NEAR(static_cast<double>(deltas.at(0)), kSize, 4e6);
  EXPECT_NEAR(static_cast<double>(-deltas.at(1)), kSize, 4e6);
  EXPECT_EQ(lines(scopes(), {"memory_source", "device_ns"}), (Lines{"host -", "host -"}));
}

TEST(Elements, AreReadFromTheLowBytesAlone) {
  using record::element_value;
  constexpr uint64_t kJunk = 0x5a5a'5a5a'5a5a'0000;
  EXPECT_EQ(element_value(STEPSCOPE_ELEMENT_BFLOAT | 2, kJunk | 0xc020), -2.5);
  EXPECT_EQ(element_value(STEPSCOPE_ELEMENT_FLOAT | 2, kJunk | 0x7bff), 65504);
  EXPECT_EQ(element_value(STEPSCOPE_ELEMENT_FLOAT | 2, kJunk | 0x8001), -0x1p-24);
  EXPECT_TRUE(std::isnan(element_value(STEPSCOPE_ELEMENT_FLOAT | 2, 0x7e00)));
  EXPECT_EQ(element_value(STEPSCOPE_ELEMENT_SIGNED | 1, kJunk | 0x12fe), -2);
  EXPECT_EQ(element_value(STEPSCOPE_ELEMENT_UNSIGNED | 8, UINT64_MAX), 0x1p64);
}

}  // namespace
}  // namespace stepscope::test
