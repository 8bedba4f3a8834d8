// `inferry detect`, `classify`, and `bench` with a picture.

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/connect.h"
#include "clients/cli/commands/each_picture.h"
#include "clients/cli/commands/files.h"
#include "clients/cli/commands/load.h"
#include "clients/cli/output/draw.h"
#include "clients/cli/output/json_line.h"
#include "clients/cli/output/text.h"
#include "clients/cpp/client.h"
#include "engine/base/file.h"
#include "engine/base/status.h"
#include "engine/vision/picture.h"
#include "proto/convert/message_json.h"

namespace inferry::cli {
namespace {

// An Item is a v1::Classification or a v1::Detection.
template <typename Item>
std::string ClassOf(const Item& item) {
  return item.class_name().empty() ? absl::StrCat("class ", item.class_id())
                                   : item.class_name();
}

std::vector<std::string> Cells(const v1::Classification& item) {
  return {absl::StrFormat("%.3f", item.probability()), ClassOf(item)};
}

std::vector<std::string> Cells(const v1::Detection& item) {
  const v1::Box& box = item.box();
  return {absl::StrFormat("%.3f", item.probability()), ClassOf(item),
          absl::StrFormat("(%.0f, %.0f, %.0f, %.0f)", box.x_min(), box.y_min(),
                          box.x_max(), box.y_max())};
}

template <typename Items>
std::string AsJson(const std::string& image, absl::string_view key,
                   const Items& items) {
  JsonLine json;
  json.BeginObject();
  json.Key("image");
  json.String(image);
  json.Key(key);
  json.BeginArray();
  for (const auto& item : items) WriteMessage(item, json);
  json.EndArray();
  json.EndObject();
  return json.Take();
}

template <typename Items>
std::string AsText(const std::string& image, const Items& items) {
  Rows rows;
  for (const auto& item : items) rows.push_back(Cells(item));
  if (rows.empty()) rows.push_back({"nothing found"});
  return absl::StrCat(Printable(image), "\n", Table(rows));
}

template <typename Request>
Request RequestFor(const Options& options, const std::string& picture) {
  Request request;
  request.set_model(options.model);
  request.add_images(picture);
  request.set_top_k(options.top_k);
  return request;
}

absl::Status WriteDrawing(const std::string& encoded,
                          const v1::DetectionList& found,
                          const std::string& path) {
  std::vector<Mark> marks;
  for (const v1::Detection& item : found.detections()) {
    const v1::Box& box = item.box();
    marks.push_back(
        {{box.x_min(), box.y_min(), box.x_max(), box.y_max()},
         item.class_id(),
         absl::StrFormat("%s %.2f", ClassOf(item), item.probability())});
  }
  ASSIGN_OR_RETURN(Picture picture, DecodePicture(encoded));
  RETURN_IF_ERROR(DrawMarks(marks, picture));
  ASSIGN_OR_RETURN(std::string png, EncodePng(picture));
  return WriteFile(path, SignDrawing(std::move(png)));
}

}  // namespace

absl::Status Detect(const Options& options) {
  std::vector<std::string> drawings;
  if (!options.draw_dir.empty()) {
    RETURN_IF_ERROR(MakeFolder(options.draw_dir));
    drawings = DrawingPaths(options.images, options.draw_dir);
  }
  const Client client = Connect(options);
  const auto detect =
      [&](size_t index,
          const std::string& bytes) -> absl::StatusOr<std::string> {
    auto request = RequestFor<v1::DetectRequest>(options, bytes);
    if (options.min_score) request.set_min_score(*options.min_score);
    ASSIGN_OR_RETURN(const v1::DetectionList found,
                     OnlyResult(client.Detect(request)));
    std::string title = options.images[index];
    if (!drawings.empty()) {
      RETURN_IF_ERROR(WriteDrawing(bytes, found, drawings[index]));
      absl::StrAppend(&title, " -> ", drawings[index]);
    }
    return options.json
               ? AsJson(options.images[index], "detections", found.detections())
               : AsText(title, found.detections());
  };
  return ForEachPicture(options.images, detect);
}

absl::Status Classify(const Options& options) {
  const Client client = Connect(options);
  const auto classify =
      [&](size_t index,
          const std::string& bytes) -> absl::StatusOr<std::string> {
    const auto request = RequestFor<v1::ClassifyRequest>(options, bytes);
    ASSIGN_OR_RETURN(const v1::ClassificationList best,
                     OnlyResult(client.Classify(request)));
    const std::string& image = options.images[index];
    return options.json ? AsJson(image, "classes", best.classes())
                        : AsText(image, best.classes());
  };
  absl::Status status = ForEachPicture(options.images, classify);
  const auto is_file = [](const std::string& path) {
    return FileSize(path).ok();
  };
  if (status.ok() || std::ranges::any_of(options.images, is_file))
    return status;
  return {status.code(),
          absl::StrCat(status.message(),
                       "\nTo classify a text, put --text before it.")};
}

absl::Status BenchPicture(const Options& options) {
  const std::string& path = options.images.front();
  // No protobuf message is longer.
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadFile(path, std::numeric_limits<int32_t>::max()));
  const Client client = ConnectForBench(options);
  ASSIGN_OR_RETURN(const v1::ModelInfo model,
                   client.DescribeModel(options.model));
  if (std::ranges::count(model.tasks(), "detect") > 0) {
    const auto request = RequestFor<v1::DetectRequest>(options, bytes);
    return MeasureLoad(options, "detect " + path, [&] {
      return OnlyResult(client.Detect(request)).status();
    });
  }
  const auto request = RequestFor<v1::ClassifyRequest>(options, bytes);
  return MeasureLoad(options, "classify " + path, [&] {
    return OnlyResult(client.Classify(request)).status();
  });
}

}  // namespace inferry::cli
