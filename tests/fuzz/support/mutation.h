// Changes that keep an input well formed, which random bytes seldom do.

#ifndef TESTS_FUZZ_SUPPORT_MUTATION_H_
#define TESTS_FUZZ_SUPPORT_MUTATION_H_

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>

#include "absl/functional/function_ref.h"

namespace inferry::fuzz {

using Random = std::minstd_rand;

// Mostly small, else at the edge of some type.
int64_t AwkwardInteger(Random& random);
double AwkwardReal(Random& random);

// Replaces one number that is written out in `text`. False if there is none.
bool ReplaceNumber(std::string& text, Random& random);

// Replaces one JSON value in `text` with another of its values, or with an
// awkward one. False if there is none.
bool ReplaceJsonValue(std::string& text, Random& random);

// Changes a number, a JSON value or some bytes of `text`.
void ChangeText(std::string& text, Random& random);

// The same for one file of a bundle, where a small file is as likely as a large
// one. False if there is none.
bool ChangeOneFile(std::string& bundle, Random& random);

// A custom mutator that mostly tries `change`, and otherwise libFuzzer's own.
size_t Mutate(uint8_t* data, size_t size, size_t max_size, unsigned int seed,
              absl::FunctionRef<bool(std::string&, Random&)> change);

}  // namespace inferry::fuzz

#endif  // TESTS_FUZZ_SUPPORT_MUTATION_H_
