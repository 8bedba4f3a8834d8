// What a file may ask of domains other than the standard one. Thread-safe.

#ifndef ENGINE_IMPORT_ONNX_DOMAINS_H_
#define ENGINE_IMPORT_ONNX_DOMAINS_H_

#include "absl/status/status.h"
#include "engine/import/onnx/definition.h"

namespace inferry::onnx_import {

// Refuses a future opset of ai.onnx.ml, and a file that ONNX Runtime has
// rewritten for the processor that it ran on.
absl::Status CheckDomains(const ModelDef& model);

// Whether all its work is done by ai.onnx.ml, so that it does not matter how
// old its standard opset is, or that it has none.
bool IsAllClassical(const ModelDef& model);

}  // namespace inferry::onnx_import

#endif  // ENGINE_IMPORT_ONNX_DOMAINS_H_
