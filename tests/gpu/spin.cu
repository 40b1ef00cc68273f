// Kernels of a known length under device scopes, from C++. The first argument picks an ending.
#include <cuda.h>

#include <cstdlib>
#include <stepscope/stepscope.hpp>
#include <string_view>
#include <thread>

__global__ void spin(unsigned long long nanoseconds) {
  unsigned long long start;
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < nanoseconds);
}

int main(int, char** arguments) {
  const std::string_view ending = arguments[1];
  stepscope::start("run");
  CUcontext own = nullptr;
  if (ending == "destroy") {
    cuInit(0);
#if CUDA_VERSION >= 13000
    cuCtxCreate(&own, nullptr, 0, 0);
#else
    cuCtxCreate(&own, 0, 0);
#endif
  }
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  spin<<<1, 1, 0, stream>>>(1);
  cudaDeviceSynchronize();
  for (int step = 0; step < 20; ++step) {
    STEPSCOPE_STEP();
    STEPSCOPE_DEVICE_SCOPE("spin", stream);
    spin<<<1, 1, 0, stream>>>(5'000'000);
  }
  {
    STEPSCOPE_DEVICE_SCOPE("default stream", 0);
    spin<<<1, 1>>>(5'000'000);
  }
  if (ending == "exit") return cudaGetLastError();

  std::this_thread::sleep_for(std::chrono::milliseconds(std::atoi(arguments[2])));
  if (own != nullptr) {
    cuCtxDestroy(own);
  } else {
    cudaDeviceReset();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(120));
  spin<<<1, 1>>>(5'000'000);
  {
    STEPSCOPE_DEVICE_SCOPE("afterwards", 0);
    spin<<<1, 1>>>(5'000'000);
  }
  return cudaDeviceSynchronize();
}
