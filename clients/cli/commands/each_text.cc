#include "clients/cli/commands/each_text.h"

#include <deque>
#include <future>
#include <iostream>

#include "clients/cli/output/progress_bar.h"
#include "engine/base/status.h"

namespace inferry::cli {
namespace {

// Enough to fill a batch, and few enough for the bar to move.
constexpr size_t kRequestTexts = 32;
constexpr size_t kRequestBytes = 8 << 10;
constexpr size_t kRequestsInFlight = 4;

size_t CountForRequest(std::span<const TextLine> texts) {
  size_t count = 0;
  for (size_t bytes = 0;
       count < std::min(texts.size(), kRequestTexts) && bytes < kRequestBytes;
       ++count)
    bytes += texts[count].text.size();
  return count;
}

// The server names a text by its place in the request.
absl::Status Blame(const absl::Status& error, std::span<const TextLine> texts,
                   const Options& options) {
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::string place = absl::StrCat("s[", i, "]: ");
    const size_t at = error.message().find(place);
    if (at == absl::string_view::npos) continue;
    return {
        error.code(),
        absl::StrCat(
            options.text_file.empty() ? "text " : options.text_file + ", line ",
            texts[i].number, ": ", error.message().substr(at + place.size()))};
  }
  return error;
}

}  // namespace

absl::StatusOr<std::vector<TextLine>> TextsOf(const Options& options) {
  std::vector<TextLine> texts;
  if (!options.text_file.empty()) {
    ASSIGN_OR_RETURN(
        texts, ReadTextLines(options.text_file == "-" ? "/dev/stdin"
                                                      : options.text_file));
    if (texts.empty()) return Invalid(options.text_file, " holds no text");
  }
  for (const std::string& text : options.texts) {
    texts.push_back({std::ssize(texts) + 1, text});
    if (!IsUtf8(text)) return Invalid("text ", texts.size(), " is not UTF-8");
  }
  if (texts.empty()) return Invalid("give some texts, or --file");
  return texts;
}

absl::Status ForEachText(std::span<const TextLine> texts,
                         const Options& options, const TextSender& send) {
  struct Sent {
    std::span<const TextLine> texts;
    std::future<absl::StatusOr<TextFinisher>> answer;
  };
  std::deque<Sent> in_flight;
  const ProgressBar bar(texts.size());
  size_t done = 0;
  while (!texts.empty() || !in_flight.empty()) {
    while (!texts.empty() && in_flight.size() < kRequestsInFlight) {
      const std::span<const TextLine> some =
          texts.first(CountForRequest(texts));
      texts = texts.subspan(some.size());
      in_flight.push_back({some, std::async(std::launch::async, send, some)});
    }
    bar.Show(done);
    const absl::StatusOr<TextFinisher> finish = in_flight.front().answer.get();
    bar.Erase();
    if (!finish.ok())
      return Blame(finish.status(), in_flight.front().texts, options);
    std::cout << (*finish)() << std::flush;
    done += in_flight.front().texts.size();
    in_flight.pop_front();
  }
  return absl::OkStatus();
}

}  // namespace inferry::cli
