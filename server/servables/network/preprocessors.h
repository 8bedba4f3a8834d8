// From a request's inputs to rows for a network. Only headers are read here;
// the rows are made on the pool, when their batch runs. Thread-safe.

#ifndef SERVER_SERVABLES_NETWORK_PREPROCESSORS_H_
#define SERVER_SERVABLES_NETWORK_PREPROCESSORS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/vision/geometry.h"
#include "server/base/ticket.h"
#include "server/metrics/metrics.h"
#include "server/scheduling/job.h"
#include "server/servables/network/loaded_network.h"
#include "server/servables/query.h"
#include "server/servables/signature.h"

namespace inferry {

// One request to a network. Each of these outlives the request's job.
struct NetworkCall {
  const LoadedNetwork& model;
  const Signature& signature;
  const ModelMetrics& metrics;
  Ticket& ticket;
  const TextMetrics* text_metrics = nullptr;  // Of a text model.
};

// A request's texts, in its order, and the place among them of each row.
struct TextRows {
  TextBatch batch;
  std::vector<PreparedText> prepared;
  std::vector<size_t> order;
};

// What a head needs to know of a request's rows.
struct RowLayout {
  // Which part of a run's outputs is the request's.
  enum class Share : uint8_t {
    kWhole,      // All: the request is one run. They need have no rows.
    kRows,       // Its rows of a batch.
    kFixedRows,  // Its rows of a fixed batch, if the outputs prove to have
                 // rows.
  };

  Share share = Share::kRows;
  std::vector<Geometry> geometries;  // For each picture.
  int64_t pictures_per_row = 1;      // The last row may hold fewer.
  // Set if the inputs came as flat arrays of this type, as the outputs then go.
  std::optional<DType> flat_type;
  std::shared_ptr<const TextRows> texts;  // Null for other inputs.
};

struct Rows {
  std::unique_ptr<RowSource> source;
  RowLayout layout;
};

// With the first preprocessor in the table that takes such inputs.
absl::StatusOr<Rows> Preprocess(const NetworkCall& call, Task task,
                                Inputs inputs);

}  // namespace inferry

#endif  // SERVER_SERVABLES_NETWORK_PREPROCESSORS_H_
