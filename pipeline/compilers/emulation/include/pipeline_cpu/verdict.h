// Why a run was cut short. devices/cpu.py reads this after every run, and raises the matching exception.
#pragma once
#include <stdarg.h>

// Code that every kernel needs and that is not worth optimising. It keeps a small kernel quick to compile.
#define PIPELINE_COLD __attribute__((cold, noinline, optimize("O0"))) inline

namespace pipeline_cpu {

enum class Status { fine, skipped, wrong, crashed };
struct Verdict { Status status; char reason[508]; };
static Verdict verdict;

// Thrown to leave a launcher once there is a verdict.
struct Stop {};

// The first verdict stands, since later ones follow from it.
PIPELINE_COLD void conclude(Status status, const char* format, ...) {
  if (verdict.status != Status::fine) return;
  verdict.status = status;
  va_list values;
  va_start(values, format);
  vsnprintf(verdict.reason, sizeof verdict.reason, format, values);
  va_end(values);
}

}  // namespace pipeline_cpu
