// An input is a model's folder: an MXNet checkpoint or archive, safetensors
// with their configs and tokenizer, inferry.json and labels, a picture or a
// text, an .npy file.

#include "engine/tensor/npy.h"
#include "tests/fuzz/support/exercise.h"
#include "tests/fuzz/support/folder.h"
#include "tests/fuzz/support/libfuzzer.h"
#include "tests/fuzz/support/mutation.h"

using inferry::fuzz::Files;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Files files =
      inferry::fuzz::Unbundle({reinterpret_cast<const char*>(data), size});
  const inferry::fuzz::Folder folder(files);
  if (files.contains("tensor.npy"))
    inferry::fuzz::CheckNotOurFault(
        inferry::ReadNpy(folder.path() / "tensor.npy").status());
  inferry::fuzz::ExerciseModel(folder.path(), files["picture"], files["text"]);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned int seed) {
  return inferry::fuzz::Mutate(
      data, size, max_size, seed,
      [](std::string& input, inferry::fuzz::Random& random) {
        return random() % 4 == 0 ? inferry::fuzz::ReplaceNumber(input, random)
                                 : inferry::fuzz::ChangeOneFile(input, random);
      });
}
