#include "server/servables/network/text_heads.h"

#include <functional>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "server/servables/text_ports.h"

namespace inferry {
namespace {

// A value of the results, and then of the reply, which may be text.
constexpr size_t kBytesPerValue = 20;

template <typename Result>
class PerText final : public OutputReader {
 public:
  // It gets the text's index in the request too.
  using Reader =
      std::function<absl::StatusOr<Result>(const TextModel::Row&, size_t)>;

  PerText(const NetworkCall& call, std::shared_ptr<const TextRows> texts,
          Reader read)
      : model_(call.model.text()),
        metrics_(*call.text_metrics),
        texts_(std::move(texts)),
        read_(std::move(read)),
        results_(texts_->order.size()) {}

  absl::Status Read(RowRange rows, std::span<const Tensor> outputs,
                    int64_t at) override {
    for (int64_t i = 0; i < rows.count; ++i) {
      const size_t index = texts_->order[rows.begin + i];
      const PreparedText& text = texts_->prepared[index];
      ASSIGN_OR_RETURN(results_[index], read_({outputs, at + i, text}, index));
      metrics_.CountText(text.extent().tokens, text.extent().is_truncated);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Results> Collect() override {
    if constexpr (std::is_same_v<Result, TextOutputRows>) {
      ASSIGN_OR_RETURN(std::vector<NamedTensor> outputs,
                       JoinTextOutputs(model_, results_));
      return Results(std::move(outputs));
    } else {
      return Results(std::move(results_));
    }
  }

 private:
  const TextModel& model_;
  const TextMetrics& metrics_;
  const std::shared_ptr<const TextRows> texts_;
  const Reader read_;
  std::vector<Result> results_;
};

}  // namespace

absl::Status CheckTextQuery(const TextModel& model, const Query& query) {
  if (const auto* options = std::get_if<EmbedOptions>(&query))
    return model.Check(*options);
  if (const auto* classify = std::get_if<ClassifyQuery>(&query)) {
    RETURN_IF_ERROR(model.CanClassify());
    if (classify->top_k < 0)
      return Invalid("`top_k` must be 0 or more, not ", classify->top_k);
  }
  if (TaskOf(query) == Task::kDetect)
    return Invalid("a text has no objects to detect");
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<OutputReader>> StartTextHead(
    const NetworkCall& call, const Query& query,
    const std::shared_ptr<const TextRows>& texts) {
  const TextModel& model = call.model.text();
  const TextBatch& batch = texts->batch;
  RETURN_IF_ERROR(call.ticket.HoldOutput(
      batch.items.size() * model.spec()->result_size * kBytesPerValue));
  if (const auto* options = std::get_if<EmbedOptions>(&query)) {
    return std::make_unique<PerText<Embedding>>(
        call, texts,
        [&model, options = *options](const TextModel::Row& row, size_t) {
          return model.Embed(row, options);
        });
  }
  if (const auto* rerank = std::get_if<RerankQuery>(&query)) {
    return std::make_unique<PerText<TextScore>>(
        call, texts,
        [&model, scoring = rerank->scoring](const TextModel::Row& row, size_t) {
          return model.Score(row, scoring);
        });
  }
  if (const auto* classify = std::get_if<ClassifyQuery>(&query)) {
    const int top_k =
        classify->top_k > 0 ? classify->top_k : ClassifyQuery::kDefaultTopK;
    return std::make_unique<PerText<TextClasses>>(
        call, texts,
        [&model, &batch, top_k, scoring = classify->scoring](
            const TextModel::Row& row, size_t index) {
          return model.Classify(row, batch.items[index].text, top_k, scoring);
        });
  }
  return std::make_unique<PerText<TextOutputRows>>(
      call, texts, [&model, &batch](const TextModel::Row& row, size_t index) {
        return ReadTextOutput(model, row, batch, index);
      });
}

}  // namespace inferry
