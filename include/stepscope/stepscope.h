/* The C interface of stepscope's recorder, also for Fortran. C++ has stepscope.hpp.
 *
 * Any thread may call any function, though not from a signal handler. While nothing is recording,
 * they do nothing but make NVTX ranges for a tool that is attached. Texts are copied, and need not
 * outlive the call.
 */
#ifndef STEPSCOPE_STEPSCOPE_H
#define STEPSCOPE_STEPSCOPE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
#define STEPSCOPE_NOEXCEPT noexcept
extern "C" {
#else
#define STEPSCOPE_NOEXCEPT
#endif

#if defined(__GNUC__) && !defined(__clang__)
#define STEPSCOPE_API __attribute__((visibility("default"), noplt))
#else
#define STEPSCOPE_API __attribute__((visibility("default")))
#endif

/* Text with a length, so that it may hold NUL or lack one. {NULL, 0} is empty. */
typedef struct stepscope_text {
  const char* data;
  size_t size;
} stepscope_text;

static inline stepscope_text stepscope_str(const char* text) {
  const stepscope_text result = {text, text ? strlen(text) : 0};
  return result;
}

/* Names something that has begun, to end it. 0 means that nothing began, and may be ended too. */
typedef uint64_t stepscope_token;

typedef struct stepscope_scope_info {
  stepscope_text name;
  stepscope_text cat;
  stepscope_text args; /* a JSON object, or empty */
  double flops;
  double bytes;
} stepscope_scope_info;

/* As a step's number: go on counting. */
#define STEPSCOPE_NEXT INT64_MIN

enum { STEPSCOPE_REDUCE_LAST = 0, STEPSCOPE_REDUCE_SUM = 1 };

/* Records into the directory `path`; NULL picks the default. Returns 0 or an errno value.
 * Like stepscope_stop(), it changes the environment: no other thread may be reading that. */
STEPSCOPE_API int stepscope_start(const char* path) STEPSCOPE_NOEXCEPT;
/* Why this thread's last stepscope_start() failed. */
STEPSCOPE_API const char* stepscope_start_error(void) STEPSCOPE_NOEXCEPT;
STEPSCOPE_API void stepscope_stop(void) STEPSCOPE_NOEXCEPT;
/* Waits until all that was recorded is in the capture. Returns 0 if that failed. */
STEPSCOPE_API int stepscope_flush(void) STEPSCOPE_NOEXCEPT;
STEPSCOPE_API int stepscope_enabled(void) STEPSCOPE_NOEXCEPT;
/* A word that is zero only while steps and scopes would do nothing, for callers that cannot afford
 * a call to ask. */
STEPSCOPE_API const uint32_t* stepscope_enabled_flag(void) STEPSCOPE_NOEXCEPT;
/* Copies the current run's path as snprintf would, and returns its length; 0 while off. */
STEPSCOPE_API size_t stepscope_run_path(char* buffer, size_t size) STEPSCOPE_NOEXCEPT;

STEPSCOPE_API void stepscope_tag(stepscope_text key, stepscope_text json) STEPSCOPE_NOEXCEPT;
STEPSCOPE_API void stepscope_name_thread(stepscope_text name) STEPSCOPE_NOEXCEPT;

/* An empty name is "step", except that stepscope_set_step() then takes any. */
STEPSCOPE_API stepscope_token stepscope_step_begin(stepscope_text name,
                                                   int64_t number) STEPSCOPE_NOEXCEPT;
STEPSCOPE_API void stepscope_step_end(stepscope_token step) STEPSCOPE_NOEXCEPT;
/* It was no step after all, like a fetch that found nothing. */
STEPSCOPE_API void stepscope_step_withdraw(stepscope_token step) STEPSCOPE_NOEXCEPT;
/* Ends step `number` and begins the next. */
STEPSCOPE_API void stepscope_mark_step(stepscope_text name, int64_t number) STEPSCOPE_NOEXCEPT;
/* Gives `number` to the open step, or else to the next that begins. */
STEPSCOPE_API void stepscope_set_step(stepscope_text name, int64_t number) STEPSCOPE_NOEXCEPT;

STEPSCOPE_API stepscope_token stepscope_scope_begin(const stepscope_scope_info* info)
    STEPSCOPE_NOEXCEPT;
STEPSCOPE_API void stepscope_scope_end(stepscope_token scope) STEPSCOPE_NOEXCEPT;

/* The fastest scopes: register once, also while off, and begin by number. A site lasts as long as
 * the process. When there are too many, the result is 0: use stepscope_scope_begin(). */
STEPSCOPE_API uint32_t stepscope_site_register(const stepscope_scope_info* info) STEPSCOPE_NOEXCEPT;
STEPSCOPE_API stepscope_token stepscope_site_begin(uint32_t site) STEPSCOPE_NOEXCEPT;

/* Spans may overlap, and nothing nests in them. */
STEPSCOPE_API stepscope_token stepscope_span_begin(const stepscope_scope_info* info)
    STEPSCOPE_NOEXCEPT;
STEPSCOPE_API void stepscope_span_end(stepscope_token span) STEPSCOPE_NOEXCEPT;
/* It will never end: it is stored as never closed. */
STEPSCOPE_API void stepscope_span_abandon(stepscope_token span) STEPSCOPE_NOEXCEPT;

/* What to measure beside the host's time. */
enum {
  STEPSCOPE_MEASURE_DEVICE = 1, /* the time that a CUDA stream takes from the begin to the end */
  STEPSCOPE_MEASURE_MEMORY = 2, /* the change and the peak of resident memory */
  STEPSCOPE_MEASURE_PEAK_MEMORY = 4 /* the same, made exact by resetting the kernel's mark */
};

/* End them like any other. `stream` is a cudaStream_t or CUstream that lasts until then, and NULL
 * is the legacy default stream. */
STEPSCOPE_API stepscope_token stepscope_measured_scope_begin(const stepscope_scope_info* info,
                                                             unsigned measures,
                                                             void* stream) STEPSCOPE_NOEXCEPT;
STEPSCOPE_API stepscope_token stepscope_measured_span_begin(const stepscope_scope_info* info,
                                                            unsigned measures,
                                                            void* stream) STEPSCOPE_NOEXCEPT;

STEPSCOPE_API void stepscope_metric(stepscope_text name, double value, stepscope_text unit,
                                    int reduce) STEPSCOPE_NOEXCEPT;
STEPSCOPE_API void stepscope_work(double amount, stepscope_text unit) STEPSCOPE_NOEXCEPT;
STEPSCOPE_API void stepscope_event(stepscope_text name, stepscope_text args) STEPSCOPE_NOEXCEPT;

#ifdef __cplusplus
}
#endif

#endif
