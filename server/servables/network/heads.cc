#include "server/servables/network/heads.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "server/servables/network/output_joiner.h"
#include "server/servables/network/text_heads.h"

namespace inferry {
namespace {

using MadeReader = absl::StatusOr<std::unique_ptr<OutputReader>>;

// read(outputs, at, geometry) gives one picture's result from row `at`.
template <typename Result, typename Reader>
class PerPicture final : public OutputReader {
 public:
  PerPicture(Ticket& ticket, RowLayout layout, Reader read)
      : ticket_(ticket),
        layout_(std::move(layout)),
        read_(std::move(read)),
        results_(layout_.geometries.size()) {}

  absl::Status Read(RowRange rows, std::span<const Tensor> outputs,
                    int64_t at) override {
    const int64_t first = rows.begin * layout_.pictures_per_row;
    const int64_t count = std::min(rows.count * layout_.pictures_per_row,
                                   std::ssize(results_) - first);
    for (int64_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(results_[first + i],
                       read_(outputs, at + i, layout_.geometries[first + i]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Results> Collect() override {
    if constexpr (std::is_same_v<Result, Detections>) {
      for (const Detections& found : results_)
        RETURN_IF_ERROR(ticket_.HoldOutput(BytesOf(found.detections)));
    }
    return Results(std::move(results_));
  }

 private:
  Ticket& ticket_;
  const RowLayout layout_;
  const Reader read_;
  std::vector<Result> results_;
};

MadeReader MakePredictor(const NetworkCall& call, const Query& query,
                         RowLayout layout) {
  if (const auto& placements = std::get<PredictQuery>(query).placements)
    *placements = layout.geometries;
  return std::make_unique<OutputJoiner>(call, std::move(layout));
}

MadeReader MakeClassifier(const NetworkCall& call, const Query& query,
                          RowLayout layout) {
  const int asked = std::get<ClassifyQuery>(query).top_k;
  RETURN_IF_ERROR(CheckTopK(asked));
  const auto read = [&vision = call.model.vision(),
                     top_k = asked > 0 ? asked : ClassifyQuery::kDefaultTopK](
                        std::span<const Tensor> outputs, int64_t at,
                        const Geometry& /*geometry*/) {
    return vision.Classify(outputs, at, top_k);
  };
  return std::make_unique<PerPicture<Classes, decltype(read)>>(
      call.ticket, std::move(layout), read);
}

MadeReader MakeDetector(const NetworkCall& call, const Query& query,
                        RowLayout layout) {
  const auto& options = std::get<DetectOptions>(query);
  RETURN_IF_ERROR(CheckOptions(options));
  const auto read =
      [&vision = call.model.vision(), options](
          std::span<const Tensor> outputs, int64_t at,
          const Geometry& geometry) -> absl::StatusOr<Detections> {
    ASSIGN_OR_RETURN(std::vector<Detection> found,
                     vision.Detect(outputs, at, geometry, options));
    return Detections{geometry.picture, std::move(found)};
  };
  return std::make_unique<PerPicture<Detections, decltype(read)>>(
      call.ticket, std::move(layout), read);
}

MadeReader MakeEmbedder(const NetworkCall& call, const Query& query,
                        RowLayout layout) {
  const auto read =
      [&vision = call.model.vision(), options = std::get<EmbedOptions>(query)](
          std::span<const Tensor> outputs, int64_t at,
          const Geometry& /*geometry*/) -> absl::StatusOr<Embedding> {
    ASSIGN_OR_RETURN(std::vector<float> values,
                     vision.Embed(outputs, at, options));
    return Embedding{std::move(values)};
  };
  return std::make_unique<PerPicture<Embedding, decltype(read)>>(
      call.ticket, std::move(layout), read);
}

struct TaskHead {
  absl::Status (*check)(const LoadedNetwork&);
  // For any rows but texts. Null for a task that takes only those.
  MadeReader (*make)(const NetworkCall&, const Query&, RowLayout);
};

// By Task.
constexpr TaskHead kTaskHeads[] = {
    {[](const LoadedNetwork&) { return absl::OkStatus(); }, MakePredictor},
    {[](const LoadedNetwork& model) {
       const absl::Status of_pictures = model.vision().CanClassify();
       return of_pictures.ok() || model.text().spec() == nullptr
                  ? of_pictures
                  : model.text().CanClassify();
     },
     MakeClassifier},
    {[](const LoadedNetwork& model) { return model.vision().CanDetect(); },
     MakeDetector},
    {[](const LoadedNetwork& model) {
       return model.vision().model().image ? model.vision().CanEmbed()
                                           : model.text().CanEmbed();
     },
     MakeEmbedder},
    {[](const LoadedNetwork& model) { return model.text().CanRerank(); },
     nullptr},
    {[](const LoadedNetwork& model) { return model.text().CanTakeTexts(); },
     nullptr},
};
static_assert(std::size(kTaskHeads) == std::variant_size_v<Query>);

}  // namespace

absl::Status CheckHasHead(const LoadedNetwork& model, Task task) {
  return kTaskHeads[static_cast<int>(task)].check(model);
}

MadeReader StartHead(const NetworkCall& call, const Query& query,
                     RowLayout layout) {
  if (layout.texts != nullptr) return StartTextHead(call, query, layout.texts);
  const auto make = kTaskHeads[query.index()].make;
  if (make == nullptr) return Invalid("this task takes only texts");
  return make(call, query, std::move(layout));
}

}  // namespace inferry
