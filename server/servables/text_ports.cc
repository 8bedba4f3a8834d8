#include "server/servables/text_ports.h"

#include <utility>

#include "engine/base/status.h"
#include "engine/tensor/convert.h"
#include "server/base/text.h"
#include "server/servables/text_batches.h"

namespace inferry {
namespace {

constexpr const char* kScoresOutput = "scores";
constexpr const char* kTruncatedOutput = "truncated";
constexpr int64_t kEntityColumns = 5;

WirePort FirstOutputOf(const TextModel& model) {
  if (model.CanEmbed().ok())
    return {.name = "embedding", .shape = {kOpenSize, model.dimensions()}};
  if (model.spec()->head == TextHead::kTokenClasses)
    return {.name = "entities", .shape = {kOpenSize, kEntityColumns}};
  return {.name = kScoresOutput,
          .shape = {kOpenSize, model.spec()->result_size}};
}

}  // namespace

Signature WithTextPorts(Signature signature, const TextModel& model,
                        const std::vector<std::string>& labels) {
  const Shape column = {kOpenSize, 1};
  const TextHead head = model.spec()->head;
  signature.has_text_ports = true;
  signature.limits_batch = signature.limits_shapes =
      signature.output_ranks_vary = false;
  // Entities have no row for each text.
  signature.max_batch_size = head == TextHead::kTokenClasses ? 0 : kMaxTexts;
  signature.inputs = {{.name = kTextInput, .is_bytes = true, .shape = column}};
  if (model.CanRerank().ok())
    signature.inputs.push_back(
        {.name = kTextPairInput, .is_bytes = true, .shape = column});
  signature.outputs = {
      FirstOutputOf(model),
      {.name = kTruncatedOutput, .dtype = DType::kBool, .shape = column}};
  if (head == TextHead::kTextClasses) signature.outputs.front().labels = labels;
  return signature;
}

absl::StatusOr<TextBatch> ReadTextPorts(const Signature& signature,
                                        std::vector<WireTensor> given) {
  std::optional<std::vector<std::string>> texts;
  std::optional<std::vector<std::string>> pairs;
  for (WireTensor& input : given) {
    auto* const strings = std::get_if<Strings>(&input.value);
    if (strings == nullptr ||
        (input.name != kTextInput && input.name != kTextPairInput)) {
      return Invalid("unexpected input ", Quoted(input.name), " of ",
                     DatatypeName(TypeOf(input.value)),
                     "; texts go in \"text\", and any second ones in "
                     "\"text_pair\", as BYTES");
    }
    if (signature.FindOutput(kScoresOutput) == nullptr)
      RETURN_IF_ERROR(signature.CheckInput(input.name));
    if (!Fits(strings->shape, {kOpenSize}) &&
        !Fits(strings->shape, {kOpenSize, 1})) {
      return Invalid("input ", Quoted(input.name), " has shape ",
                     ToString(strings->shape),
                     ", but must be [N, 1], with one text in each row");
    }
    auto& place = input.name == kTextInput ? texts : pairs;
    if (place) return Invalid("input ", Quoted(input.name), " is given twice");
    place = std::move(strings->elements);
  }
  if (!texts) return Invalid("input \"text\" is missing");
  if (pairs ? pairs->empty() : signature.FindInput(kTextPairInput) != nullptr)
    return Invalid("input \"text_pair\" must have a text for each of \"text\"");
  RETURN_IF_ERROR(signature.CheckBatchSize(std::ssize(*texts)));
  ASSIGN_OR_RETURN(
      TextBatch batch,
      BatchOfTexts(*std::move(texts),
                   std::move(pairs).value_or(std::vector<std::string>())));
  batch.field = kTextInput;
  return batch;
}

absl::StatusOr<TextOutputRows> ReadTextOutput(const TextModel& model,
                                              const TextModel::Row& row,
                                              const TextBatch& batch,
                                              size_t index) {
  const TextInput& item = batch.items[index];
  TextOutputRows rows = {.extent = row.text.extent()};
  if (model.spec()->head == TextHead::kEmbedding) {
    ASSIGN_OR_RETURN(Embedding embedding, model.Embed(row));
    rows.values = std::move(embedding.values);
  } else if (item.pair && model.CanRerank().ok()) {
    ASSIGN_OR_RETURN(const TextScore scored, model.Score(row));
    rows.values = {scored.score};
  } else if (model.spec()->head == TextHead::kTextClasses) {
    ASSIGN_OR_RETURN(rows.values, model.Probabilities(row));
  } else {
    ASSIGN_OR_RETURN(const TextClasses found, model.Classify(row, item.text));
    for (const TextEntity& entity : found.entities) {
      rows.values.insert(
          rows.values.end(),
          {static_cast<float>(index), static_cast<float>(entity.type.class_id),
           static_cast<float>(entity.start), static_cast<float>(entity.end),
           entity.type.probability});
    }
  }
  return rows;
}

absl::StatusOr<std::vector<NamedTensor>> JoinTextOutputs(
    const TextModel& model, std::span<const TextOutputRows> by_text) {
  std::vector<float> values;
  std::vector<int64_t> cut;
  for (const TextOutputRows& rows : by_text) {
    values.insert(values.end(), rows.values.begin(), rows.values.end());
    cut.push_back(rows.extent.is_truncated ? 1 : 0);
  }
  const WirePort port = FirstOutputOf(model);
  const int64_t columns = port.shape.back();
  ASSIGN_OR_RETURN(
      Tensor first,
      MakeTensor(DType::kF32, {std::ssize(values) / columns, columns}, values));
  ASSIGN_OR_RETURN(Tensor truncated,
                   MakeTensor(DType::kBool, {std::ssize(cut), 1}, cut));
  return std::vector<NamedTensor>{{port.name, std::move(first)},
                                  {kTruncatedOutput, std::move(truncated)}};
}

}  // namespace inferry
