// Every task, whatever the protocol: from the name of a model
// to a servable, and from its results to a typed answer.

#ifndef SERVER_TASKS_TASKS_H_
#define SERVER_TASKS_TASKS_H_

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/ticket.h"
#include "server/metrics/metrics.h"
#include "server/repository/repository.h"
#include "server/servables/query.h"
#include "server/tasks/sequences.h"

namespace inferry {

// What all requests have.
struct Request {
  std::string model;
  std::string version;  // Empty for the highest that is ready.
  std::vector<NamedTensor> inputs;
  std::vector<std::string> images;  // Encoded.
  std::optional<TextBatch> texts;
  TicketPtr ticket;
  // Set by a protocol that could not read the request. It becomes the answer,
  // and is counted like any other.
  absl::Status fault;
};

template <typename Result>
struct Answer {
  std::string model;
  std::string model_version;
  std::vector<Result> results;
};

// Called exactly once: at once, or later on a worker.
template <typename Result>
using Reply = std::function<void(absl::StatusOr<Answer<Result>>)>;

// Thread-safe, and never waits for a request to run.
class Tasks {
 public:
  Tasks(const Repository& repository, Sequences& sequences, Metrics& metrics)
      : repository_(repository), sequences_(sequences), metrics_(metrics) {}

  Sequences& sequences() const { return sequences_; }

  // For a request that has not been read yet, and whose `model` may be unknown
  // and empty: Overloaded if it is sure to be refused. That is then its answer,
  // and has been counted.
  absl::Status Screen(Task task, const std::string& model,
                      const TicketPtr& ticket) const;

  // As Repository::WhenLoaded. The tasks below call it themselves.
  bool loads_on_demand() const { return repository_.loads_on_demand(); }
  void WhenLoaded(const std::string& model, const TicketPtr& ticket,
                  Repository::Done done) const {
    ticket->timeline.MarkRead();
    repository_.WhenLoaded(model, ticket, std::move(done));
  }

  // The servable to ask. An error is the request's answer, and has been
  // counted. A step of an open sequence may name a version that has gone.
  absl::StatusOr<ModelPtr> Find(Task task, const Request& request,
                                const SequenceMark& mark = {}) const;

  // Answers with the model's outputs, in its order. For a model with state, the
  // requests of a stream are the steps of one sequence.
  void Predict(Request request, PredictQuery query,
               Reply<NamedTensor> reply) const;
  // These answer with a result for each picture.
  void Classify(Request request, int top_k, Reply<Classes> reply) const;
  void Detect(Request request, const DetectOptions& options,
              Reply<Detections> reply) const;
  // These answer with one for each text, or for Embed each picture, in the
  // request's order.
  void ClassifyTexts(Request request, const ClassifyQuery& query,
                     Reply<TextClasses> reply) const;
  void Embed(Request request, const EmbedOptions& options,
             Reply<Embedding> reply) const;
  void Rerank(Request request, const RerankQuery& query,
              Reply<TextScore> reply) const;
  void Tokenize(Request request, const TokenizeQuery& query,
                Reply<SpelledTokens> reply) const;

  // For an API whose requests need name no model: the one of `name`, or if that
  // is empty, the only one that does `task` on texts. Nothing is counted.
  absl::StatusOr<ModelPtr> FindTextModel(Task task,
                                         const std::string& name) const;
  // The models that answer, in order.
  absl::StatusOr<std::set<std::string>> ListNames() const;

 private:
  template <typename Result>
  void Ask(Query query, Request request, Reply<Result> reply) const;
  template <typename Result>
  void AskLoaded(Query query, Request request, Reply<Result> reply) const;

  const Repository& repository_;
  Sequences& sequences_;
  Metrics& metrics_;
};

}  // namespace inferry

#endif  // SERVER_TASKS_TASKS_H_
