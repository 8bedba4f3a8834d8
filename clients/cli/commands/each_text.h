// Sends many texts to a server, in several requests at a time.

#ifndef CLIENTS_CLI_COMMANDS_EACH_TEXT_H_
#define CLIENTS_CLI_COMMANDS_EACH_TEXT_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/commands/commands.h"
#include "engine/base/text_file.h"

namespace inferry::cli {

// The command line's, numbered from 1, or the lines of --file. At least one.
absl::StatusOr<std::vector<TextLine>> TextsOf(const Options& options);

// Takes in the answer to one request, and gives the text to print for it.
using TextFinisher = std::function<std::string()>;
// Asks about some texts, on any thread.
using TextSender =
    std::function<absl::StatusOr<TextFinisher>(std::span<const TextLine>)>;

// Calls the finishers in the order of `texts`, on the calling thread, over a
// progress bar. The first error ends it, and names the text's line.
absl::Status ForEachText(std::span<const TextLine> texts,
                         const Options& options, const TextSender& send);

}  // namespace inferry::cli

#endif  // CLIENTS_CLI_COMMANDS_EACH_TEXT_H_
