// What a target does with a model.

#ifndef TESTS_FUZZ_SUPPORT_EXERCISE_H_
#define TESTS_FUZZ_SUPPORT_EXERCISE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace inferry::fuzz {

// Any refusal is fine. This aborts on an internal error, which is what a
// library's exception becomes, and on running out of memory.
void CheckNotOurFault(const absl::Status& status);

// Loads and compiles the model, and runs it within small limits: on `picture`
// or `text` if it can, and otherwise on made-up tensors.
void ExerciseModel(const std::string& path, absl::string_view picture = "",
                   const std::string& text = "");

// Aborts unless it holds.
void Require(bool holds, const char* claim);

}  // namespace inferry::fuzz

#endif  // TESTS_FUZZ_SUPPORT_EXERCISE_H_
