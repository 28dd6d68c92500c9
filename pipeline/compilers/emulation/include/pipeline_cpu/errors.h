// The runtime's error codes, and the last error.
#pragma once
#include <stdarg.h>

#define PIPELINE_ERRORS(X)                                                         \
  X(cudaSuccess, 0, "no error")                                                    \
  X(cudaErrorInvalidValue, 1, "invalid argument")                                  \
  X(cudaErrorMemoryAllocation, 2, "out of memory")                                 \
  X(cudaErrorInitializationError, 3, "initialization error")                       \
  X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")            \
  X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected")                  \
  X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                         \
  X(cudaErrorNotReady, 600, "device not ready")                                    \
  X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch") \
  X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                     \
  X(cudaErrorNotSupported, 801, "operation not supported")                         \
  X(cudaErrorUnknown, 999, "unknown error")

#define PIPELINE_CODE(name, code, text) name = code,
#define PIPELINE_NAME(name, code, text) case name: return #name;
#define PIPELINE_TEXT(name, code, text) case name: return text;
typedef enum cudaError { PIPELINE_ERRORS(PIPELINE_CODE) } cudaError_t;

namespace pipeline_cpu {

static cudaError_t last_error, explained_error;
static char explanation[400];

inline const char* error_text(cudaError_t error) {
  switch (error) { PIPELINE_ERRORS(PIPELINE_TEXT) }
  return "unrecognized error code";
}

// Fails a call as CUDA would, and keeps the particulars for cudaGetErrorString().
inline cudaError_t refuse(cudaError_t error, const char* format, ...) {
  const int length = snprintf(explanation, sizeof explanation, "%s: ", error_text(error));
  va_list values;
  va_start(values, format);
  vsnprintf(explanation + length, sizeof explanation - length, format, values);
  va_end(values);
  return last_error = explained_error = error;
}

}  // namespace pipeline_cpu

inline const char* cudaGetErrorName(cudaError_t error) {
  switch (error) { PIPELINE_ERRORS(PIPELINE_NAME) }
  return "unrecognized error code";
}
inline const char* cudaGetErrorString(cudaError_t error) {
  return error && error == pipeline_cpu::explained_error ? pipeline_cpu::explanation : pipeline_cpu::error_text(error);
}
inline cudaError_t cudaPeekAtLastError() { return pipeline_cpu::last_error; }
inline cudaError_t cudaGetLastError() {
  const cudaError_t error = pipeline_cpu::last_error;
  pipeline_cpu::last_error = cudaSuccess;
  return error;
}
