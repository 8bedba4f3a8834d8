#include "engine/tensor/data_desc.h"

#include <array>

#include "absl/strings/str_cat.h"

namespace inferry {

absl::string_view NameOf(Layout layout) {
  constexpr std::array kNames = {"", "NCHW", "NHWC", "CHW", "HWC"};
  return kNames[static_cast<size_t>(layout)];
}

std::string TypeString(const DataDesc& desc) {
  std::string text = absl::StrCat(NameOf(desc.dtype), "[");
  for (size_t i = 0; i < desc.shape.size(); ++i) {
    if (i > 0) text += ", ";
    if (desc.shape[i] != kOpenSize) {
      absl::StrAppend(&text, desc.shape[i]);
    } else if (i < desc.size_names.size() && !desc.size_names[i].empty()) {
      text += desc.size_names[i];
    } else {
      text += "?";
    }
  }
  return text + "]";
}

}  // namespace inferry
