// Calls a launcher with arguments that arrive by address, and turns whatever goes wrong into a message.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <utility>

using pipeline_text = const char*;
using pipeline_arguments = void**;
extern "C" __attribute__((visibility("default"))) pipeline_text pipeline_launcher(pipeline_arguments);
extern "C" __attribute__((visibility("default"))) pipeline_text pipeline_setup(pipeline_arguments);

// The linker sends exit() here. The real one would first run PyCUDA's destructors, which abort and lose the message.
extern "C" void __wrap_exit(int status_) {
  fflush(nullptr);
  _Exit(status_);
}

namespace pipeline_stub {
static char message_[1024];

template <class Result_, class... Each_, size_t... Index_>
pipeline_text call(Result_ (*function_)(Each_...), void** given_, std::index_sequence<Index_...>) {
  const auto run_ = [&] { return function_(*static_cast<std::remove_reference_t<Each_>*>(given_[Index_])...); };
  if constexpr (same<Result_, cudaError_t>) {
    if (const cudaError_t status_ = run_()) return cudaGetErrorString(status_);
  } else if constexpr (std::is_enum_v<Result_>) {  // such as cutlass::Status or cublasStatus_t, where 0 is success
    if (const int status_ = int(run_())) {
      snprintf(message_, sizeof message_, "it returned the status %d", status_);
      return message_;
    }
  } else {
    run_();
  }
  const cudaError_t last_ = cudaGetLastError();
  return last_ ? cudaGetErrorString(last_) : nullptr;
}

template <class First_, class Second_, class... Each_>
std::true_type same_parameters(First_ (*)(Each_...), Second_ (*)(Each_...));
std::false_type same_parameters(...);
}  // namespace pipeline_stub

template <class Result_, class... Each_> pipeline_text pipeline_call(Result_ (*function_)(Each_...), void** given_) {
  try {
    return pipeline_stub::call(function_, given_, std::index_sequence_for<Each_...>{});
  } catch (const std::exception& error_) {
    snprintf(pipeline_stub::message_, sizeof pipeline_stub::message_, "it threw: %s", error_.what());
    return pipeline_stub::message_;
  } catch (...) {
    return "it threw an exception";
  }
}

template <class Launcher_, class Result_, class... Each_> auto pipeline_setup_of(Result_ (*setup_)(Each_...)) {
  using Same_ = decltype(pipeline_stub::same_parameters(Launcher_{}, setup_));
  static_assert(sizeof...(Each_) == 0 || Same_::value, "setup must take the launcher's arguments, or none");
  return setup_;
}
