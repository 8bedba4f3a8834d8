#include <utility>

#include "engine/base/status.h"
#include "server/tasks/per_picture.h"
#include "server/tasks/picture_source.h"
#include "server/tasks/prepared.h"

namespace inferry {

absl::StatusOr<Prepared<Classes>> PrepareClassify(const ServedModel& model,
                                                  Request& request, int top_k) {
  RETURN_IF_ERROR(model.vision().CanClassify());
  RETURN_IF_ERROR(CheckTopK(top_k));
  if (top_k == 0) top_k = kDefaultTopClasses;
  ASSIGN_OR_RETURN(Pictures pictures, TakePictures(model, request));
  const auto read = [&model, top_k](std::span<const Tensor> outputs, int64_t at,
                                    int64_t /*picture*/) {
    return model.vision().Classify(outputs, at, top_k);
  };
  return ResultPerPicture<Classes>(std::move(pictures.source),
                                   std::ssize(pictures.geometries), 1, read);
}

}  // namespace inferry
