// Does what `inferry run` does for one job after another, since starting the
// program takes longer than most test models. runner.py drives it.
//
// A job, on standard input, is the model, the context, the output folder, each
// NAME=FILE.npy and an empty field. Its answer is one field: the error message,
// or nothing. Every field ends with a zero byte.

#include <iostream>
#include <ostream>
#include <sstream>
#include <string>

#include "clients/cli/commands/commands.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"

namespace {

bool Read(std::string& field) {
  return std::getline(std::cin, field, '\0') && !field.empty();
}

}  // namespace

int main() {
  std::ostringstream printed;
  std::ostream answers(std::cout.rdbuf(printed.rdbuf()));
  inferry::cli::Options job;
  while (Read(job.model) && Read(job.context) && Read(job.output_dir)) {
    job.inputs.clear();
    for (std::string input; Read(input);) job.inputs.push_back(input);
    const absl::Status status =
        inferry::CatchExceptions([&] { return inferry::cli::Run(job); });
    if (!status.ok()) answers << inferry::cli::ErrorLines(status.message());
    answers << '\0' << std::flush;
    printed.str("");
  }
  std::cout.rdbuf(answers.rdbuf());
}
