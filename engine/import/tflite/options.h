// The options of built-in operators, for their lowerings. Not thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_OPTIONS_H_
#define ENGINE_IMPORT_TFLITE_OPTIONS_H_

#include <vector>

#include "engine/import/tflite/budget.h"
#include "engine/import/tflite/flat_buffer.h"
#include "engine/import/tflite/node_view.h"
#include "engine/import/tflite/schema_generated.h"

namespace inferry::tflite_import {

// As in LiteRT, options of another type count as none, and so give defaults.
template <typename Options>
const Options& OptionsOf(const schema::Operator& node) {
  return OrEmpty(node.builtin_options_as<Options>());
}

template <typename Options>
const Options& OptionsOf(const NodeView& n) {
  return OptionsOf<Options>(n.table());
}

// Many operators may share one list, so each pays for reading it.
template <typename As, typename T>
std::vector<As> ReadList(Builder& b, const flatbuffers::Vector<T>* list) {
  b.Fail(Budget::SpendElements(OrEmpty(list).size()));
  return NumbersOf<As>(list);
}

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_OPTIONS_H_
