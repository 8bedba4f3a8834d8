// `inferry embed`, `rerank`, and `classify` of texts.

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/connect.h"
#include "clients/cli/commands/each_picture.h"
#include "clients/cli/commands/each_text.h"
#include "clients/cli/output/json_line.h"
#include "clients/cli/output/text.h"
#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/npy.h"
#include "proto/convert/message_json.h"

namespace inferry::cli {
namespace {

constexpr size_t kShownBytes = 72;
constexpr int kShownValues = 4;

using TextLines = std::span<const TextLine>;

std::string StartOf(absl::string_view text) {
  if (text.size() <= kShownBytes) return std::string(text);
  while (text.size() > kShownBytes || !IsUtf8(text))
    text = text.substr(0, std::min(text.size() - 1, kShownBytes));
  return absl::StrCat(text, "...");
}

template <typename Request>
Request RequestFor(const Options& options, TextLines texts) {
  Request request;
  request.set_model(options.model);
  request.set_refuse_long_texts(options.refuses_long_texts);
  for (const TextLine& line : texts) {
    if constexpr (std::is_same_v<Request, v1::RerankRequest>) {
      request.add_documents(line.text);
    } else {
      request.add_texts(line.text);
    }
  }
  return request;
}

template <typename Response>
absl::StatusOr<Response> WithResultForEach(absl::StatusOr<Response> response,
                                           TextLines texts) {
  if (!response.ok() || response->results_size() == std::ssize(texts))
    return response;
  return absl::InternalError(
      absl::StrCat("the server gave ", response->results_size(),
                   " results for ", texts.size(), " texts"));
}

std::string AsJson(const char* key, const std::string& text,
                   const google::protobuf::Message& result) {
  JsonLine json;
  json.BeginObject();
  json.Key(key);
  json.String(text);
  WriteMembers(result, json);
  json.EndObject();
  return json.Take();
}

void WarnOfCutTexts(int count) {
  if (count > 0)
    Warn(absl::StrCat(count, count == 1 ? " text was" : " texts were",
                      " truncated to the model's maximum length"));
}

std::string AsText(const std::string& text, const v1::Embedding& embedding) {
  const auto& values = embedding.values();
  const std::string first = absl::StrJoin(
      values.begin(), values.begin() + std::min(values.size(), kShownValues),
      " ", [](std::string* out, float value) {
        absl::StrAppendFormat(out, "%.4f", value);
      });
  const int tokens = embedding.tokens();
  return absl::StrCat(
      Printable(StartOf(text)), "\n  ", first,
      values.size() > kShownValues ? " ..." : "", " (", values.size(),
      " values", tokens > 0 ? absl::StrCat(", from ", tokens, " tokens") : "",
      ")\n");
}

std::string AsText(const std::string& text,
                   const v1::ClassificationList& found) {
  Rows rows;
  for (const v1::Classification& one : found.classes())
    rows.push_back(
        {absl::StrFormat("%.3f", one.probability()), one.class_name()});
  for (const v1::Entity& one : found.text().entities()) {
    rows.push_back({absl::StrFormat("%.3f", one.probability()),
                    one.class_name(), one.text(),
                    absl::StrCat("(", one.start(), ", ", one.end(), ")")});
  }
  if (rows.empty()) rows.push_back({"nothing found"});
  return absl::StrCat(Printable(StartOf(text)), "\n", Table(rows));
}

template <typename Results>
std::string Shown(TextLines texts, const Results& results,
                  const Options& options) {
  std::string shown;
  for (int i = 0; i < results.size(); ++i)
    shown += options.json ? AsJson("input", texts[i].text, results[i])
                          : AsText(texts[i].text, results[i]);
  return shown;
}

void SetEmbedOptions(const Options& options, v1::EmbedRequest& request) {
  if (options.prompt_name) request.set_prompt_name(*options.prompt_name);
  if (options.normalize) request.set_normalize(*options.normalize);
  request.set_dimensions(options.dimensions);
}

absl::Status SaveRows(const std::vector<float>& values, int64_t count,
                      const std::string& path) {
  ASSIGN_OR_RETURN(
      const Tensor rows,
      MakeTensor(DType::kF32, {count, std::ssize(values) / count}, values));
  RETURN_IF_ERROR(WriteNpy(path, rows));
  std::cout << Printable(path) << "  " << TypeString(rows) << "\n";
  return absl::OkStatus();
}

// A bad picture leaves no file, whose rows would not match the pictures.
absl::Status EmbedPictures(const Options& options) {
  const bool saves = !options.output_file.empty();
  const Client client = Connect(options);
  std::vector<v1::Embedding> kept(options.images.size());
  RETURN_IF_ERROR(ForEachPicture(
      options.images,
      [&](size_t index,
          const std::string& bytes) -> absl::StatusOr<std::string> {
        auto request = RequestFor<v1::EmbedRequest>(options, {});
        request.add_images(bytes);
        SetEmbedOptions(options, request);
        ASSIGN_OR_RETURN(v1::Embedding embedding,
                         OnlyResult(client.Embed(request)));
        const std::string& image = options.images[index];
        if (!saves)
          return options.json ? AsJson("image", image, embedding)
                              : AsText(image, embedding);
        kept[index] = std::move(embedding);
        return "";
      }));
  std::vector<float> values;
  for (const v1::Embedding& row : kept)
    values.insert(values.end(), row.values().begin(), row.values().end());
  return saves ? SaveRows(values, std::ssize(kept), options.output_file)
               : absl::OkStatus();
}

}  // namespace

absl::Status Embed(const Options& options) {
  if (!options.images.empty()) return EmbedPictures(options);
  ASSIGN_OR_RETURN(const std::vector<TextLine> all, TextsOf(options));
  const bool saves = !options.output_file.empty();
  if (saves && all.back().number != std::ssize(all))
    Warn(
        "blank lines are left out, so rows of the output do not match line "
        "numbers");
  const Client client = Connect(options);
  std::vector<float> values;
  int cut = 0;
  RETURN_IF_ERROR(ForEachText(
      all, options, [&](TextLines texts) -> absl::StatusOr<TextFinisher> {
        auto request = RequestFor<v1::EmbedRequest>(options, texts);
        SetEmbedOptions(options, request);
        ASSIGN_OR_RETURN(v1::EmbedResponse response,
                         WithResultForEach(client.Embed(request), texts));
        return [&, texts, response = std::move(response)] {
          for (const v1::Embedding& embedding : response.results()) {
            cut += embedding.truncated() ? 1 : 0;
            if (saves)
              values.insert(values.end(), embedding.values().begin(),
                            embedding.values().end());
          }
          return saves ? "" : Shown(texts, response.results(), options);
        };
      }));
  WarnOfCutTexts(cut);
  return saves ? SaveRows(values, std::ssize(all), options.output_file)
               : absl::OkStatus();
}

absl::Status ClassifyTexts(const Options& options) {
  ASSIGN_OR_RETURN(const std::vector<TextLine> all, TextsOf(options));
  const Client client = Connect(options);
  int cut = 0;
  RETURN_IF_ERROR(ForEachText(
      all, options, [&](TextLines texts) -> absl::StatusOr<TextFinisher> {
        auto request = RequestFor<v1::ClassifyRequest>(options, texts);
        request.set_top_k(options.top_k);
        ASSIGN_OR_RETURN(v1::ClassifyResponse response,
                         WithResultForEach(client.Classify(request), texts));
        return [&, texts, response = std::move(response)] {
          for (const v1::ClassificationList& found : response.results())
            cut += found.text().truncated() ? 1 : 0;
          return Shown(texts, response.results(), options);
        };
      }));
  WarnOfCutTexts(cut);
  return absl::OkStatus();
}

absl::Status Rerank(const Options& options) {
  if (!IsUtf8(options.query)) return Invalid("the query is not UTF-8");
  ASSIGN_OR_RETURN(const std::vector<TextLine> all, TextsOf(options));
  const Client client = Connect(options);
  std::vector<v1::RankedDocument> ranked;
  int cut = 0;
  RETURN_IF_ERROR(ForEachText(
      all, options, [&](TextLines texts) -> absl::StatusOr<TextFinisher> {
        auto request = RequestFor<v1::RerankRequest>(options, texts);
        request.set_query(options.query);
        ASSIGN_OR_RETURN(v1::RerankResponse response,
                         WithResultForEach(client.Rerank(request), texts));
        return [&, first = static_cast<int>(texts.data() - all.data()),
                response = std::move(response)] {
          cut += response.truncated_documents();
          for (const v1::RankedDocument& document : response.results())
            ranked.emplace_back(document).set_index(first + document.index());
          return std::string();
        };
      }));
  std::ranges::sort(ranked, {}, [](const v1::RankedDocument& document) {
    return std::pair(-document.score(), document.index());
  });
  if (options.top_k > 0 && options.top_k < std::ssize(ranked))
    ranked.resize(options.top_k);
  Rows rows;
  for (const v1::RankedDocument& document : ranked) {
    const std::string& text = all.at(document.index()).text;
    if (options.json) std::cout << AsJson("document", text, document);
    rows.push_back({absl::StrFormat("%.3f", document.score()), StartOf(text)});
  }
  if (!options.json) std::cout << Table(rows);
  WarnOfCutTexts(cut);
  return absl::OkStatus();
}

}  // namespace inferry::cli
