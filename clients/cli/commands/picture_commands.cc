// `inferry detect`, `classify`, and `bench` with a picture.

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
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

void AddRows(const v1::Classification& item, int /*depth*/, Rows& rows) {
  rows.push_back({absl::StrFormat("%.3f", item.probability()), ClassOf(item)});
}

// What it has besides a box.
std::string DetailsOf(const v1::Detection& item) {
  std::vector<std::string> details;
  if (item.has_text()) details.push_back(item.text());
  if (!item.has_text() && item.classes_size() > 0) {
    details.push_back(absl::StrFormat("%s %.3f", ClassOf(item.classes(0)),
                                      item.classes(0).probability()));
  }
  if (item.keypoints_size() > 0)
    details.push_back(absl::StrCat(item.keypoints_size(), " keypoints"));
  if (item.has_mask()) details.emplace_back("a mask");
  if (item.embedding_size() > 0)
    details.push_back(absl::StrCat("an embedding of ", item.embedding_size()));
  return absl::StrJoin(details, "; ");
}

void AddRows(const v1::Detection& item, int depth, Rows& rows) {
  const v1::Box& box = item.box();
  rows.push_back({absl::StrFormat("%.3f", item.probability()),
                  std::string(size_t{2} * depth, ' ') + ClassOf(item),
                  absl::StrFormat("(%.0f, %.0f, %.0f, %.0f)", box.x_min(),
                                  box.y_min(), box.x_max(), box.y_max())});
  if (std::string details = DetailsOf(item); !details.empty())
    rows.back().push_back(std::move(details));
  for (const v1::Detection& inner : item.detections())
    AddRows(inner, depth + 1, rows);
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
  for (const auto& item : items) AddRows(item, 0, rows);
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

void AddMarks(const v1::Detection& item, std::vector<Mark>& marks) {
  const v1::Box& box = item.box();
  Mark mark = {{box.x_min(), box.y_min(), box.x_max(), box.y_max()},
               item.class_id(),
               absl::StrFormat("%s %.2f", ClassOf(item), item.probability())};
  if (item.has_text()) {
    mark.caption = item.text();
  } else if (item.classes_size() > 0) {
    absl::StrAppend(&mark.caption, ": ", ClassOf(item.classes(0)));
  }
  for (const v1::Point& corner : item.polygon())
    mark.polygon.push_back({corner.x(), corner.y()});
  for (const v1::Keypoint& point : item.keypoints())
    mark.keypoints.push_back({{point.x(), point.y()}, point.score()});
  mark.mask_counts.assign(item.mask().counts().begin(),
                          item.mask().counts().end());
  marks.push_back(std::move(mark));
  for (const v1::Detection& inner : item.detections()) AddMarks(inner, marks);
}

absl::Status WriteDrawing(const std::string& encoded,
                          const v1::DetectionList& found,
                          const std::string& path) {
  std::vector<Mark> marks;
  for (const v1::Detection& item : found.detections()) AddMarks(item, marks);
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
