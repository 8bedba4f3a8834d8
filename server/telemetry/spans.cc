#include "server/telemetry/spans.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "absl/strings/str_cat.h"
#include "boost/algorithm/hex.hpp"
#include "otlp/traces.pb.h"
#include "server/base/text.h"

namespace inferry {
namespace {

// Of decoding and computing, for one request or step.
constexpr size_t kMostWorkSpans = 64;

template <typename Owner>
otlp::Attribute::Value& AddAttribute(Owner& owner, const std::string& key) {
  otlp::Attribute& attribute = *owner.add_attributes();
  attribute.set_key(key);
  return *attribute.mutable_value();
}

class SpanWriter {
 public:
  SpanWriter(const TracedRequest& request, otlp::ScopeSpans& spans)
      : request_(request),
        trace_id_(boost::algorithm::unhex(request.trace_id)),
        spans_(spans) {}

  void Write() {
    const Timeline& timeline = request_.timeline;
    otlp::Span& root = AddRequest(
        timeline, boost::algorithm::unhex(request_.parent_id), request_.end);
    root.set_kind(otlp::Span::SERVER);
    if (!request_.request_id.empty())
      AddAttribute(root, "inferry.request_id").set_text(request_.request_id);
  }

 private:
  otlp::Span& Add(const std::string& name, const std::string& parent_id,
                  Clock::time_point start, Clock::time_point end) {
    otlp::Span& span = *spans_.add_spans();
    const uint64_t id = RandomId();
    span.set_trace_id(trace_id_);
    span.set_span_id(&id, sizeof(id));
    span.set_parent_span_id(parent_id);
    span.set_trace_state(request_.trace_state);
    span.set_name(name);
    span.set_kind(otlp::Span::INTERNAL);
    span.set_start_time_unix_nano(
        (start.time_since_epoch() + to_unix_).count());
    span.set_end_time_unix_nano((end.time_since_epoch() + to_unix_).count());
    return span;
  }

  void AddStage(const StageSpan& stage, const otlp::Span& parent) {
    otlp::Span& span =
        Add(NameOf(stage.stage), parent.span_id(), stage.start, stage.end);
    if (stage.batch.id == 0) return;
    AddAttribute(span, "inferry.batch")
        .set_number(static_cast<int64_t>(stage.batch.id));
    AddAttribute(span, "inferry.batch_size").set_number(stage.batch.size);
  }

  // A step shows its own waits.
  void AddStages(const Timeline& timeline, const otlp::Span& parent,
                 Clock::time_point end) {
    const size_t shown = std::min(timeline.spans.size(), kMostWorkSpans);
    for (size_t i = 0; i < shown; ++i) AddStage(timeline.spans[i], parent);
    const Clock::time_point first_step =
        timeline.steps.empty()
            ? end
            : std::ranges::min_element(timeline.steps, {}, &Timeline::start)
                  ->start;
    size_t waits = 0;
    for (const StageSpan& stage : StageBreakdown(timeline, end).sequence) {
      const bool is_own_wait = stage.stage == RequestStage::kQueue &&
                               stage.start < first_step &&
                               ++waits <= kMostWorkSpans;
      if (is_own_wait) {
        AddStage({stage.stage, stage.start, std::min(stage.end, first_step)},
                 parent);
      } else if (stage.stage == RequestStage::kRead ||
                 stage.stage == RequestStage::kReply) {
        AddStage(stage, parent);
      }
    }
  }

  otlp::Span& AddRequest(const Timeline& timeline, const std::string& parent_id,
                         Clock::time_point end) {
    const std::string model = ValidUtf8(timeline.model);
    otlp::Span& span =
        Add(absl::StrCat(timeline.task, model.empty() ? "" : " ", model),
            parent_id, timeline.start, end);
    AddAttribute(span, "inferry.task").set_text(timeline.task);
    if (!model.empty()) AddAttribute(span, "inferry.model").set_text(model);
    if (!timeline.version.empty())
      AddAttribute(span, "inferry.model_version").set_text(timeline.version);
    if (timeline.steps_left_out > 0) {
      AddAttribute(span, "inferry.steps_left_out")
          .set_number(static_cast<int64_t>(timeline.steps_left_out));
    }
    // The code alone, since a message may quote the request's values.
    if (timeline.code != absl::StatusCode::kOk) {
      const std::string code = absl::StatusCodeToString(timeline.code);
      AddAttribute(span, "error.type").set_text(code);
      span.mutable_status()->set_code(otlp::SpanStatus::ERROR);
      span.mutable_status()->set_message(code);
    }
    AddStages(timeline, span, end);
    for (const Timeline& step : timeline.steps)
      AddRequest(step, span.span_id(), step.answered);
    return span;
  }

  const TracedRequest& request_;
  const std::string trace_id_;
  otlp::ScopeSpans& spans_;
  const std::chrono::nanoseconds to_unix_ =
      std::chrono::system_clock::now().time_since_epoch() -
      Clock::now().time_since_epoch();
};

}  // namespace

size_t CountSpans(const Timeline& timeline) {
  const bool is_step = timeline.read == timeline.start;
  size_t count = (is_step ? 2 : 4) + timeline.spans.size();
  for (const Timeline& step : timeline.steps) count += CountSpans(step);
  return count;
}

std::string EncodeSpans(std::span<const TracedRequest> requests,
                        const std::map<std::string, std::string>& resource) {
  otlp::Export all;
  otlp::ResourceSpans& own = *all.mutable_resource_spans();
  for (const auto& [key, value] : resource)
    AddAttribute(*own.mutable_resource(), ValidUtf8(key))
        .set_text(ValidUtf8(value));
  own.mutable_scope_spans()->mutable_scope()->set_name("inferry");
  for (const TracedRequest& request : requests)
    SpanWriter(request, *own.mutable_scope_spans()).Write();
  return all.SerializeAsString();
}

uint64_t RandomId() {
  thread_local std::mt19937_64 random = [] {
    std::random_device source;
    std::seed_seq seed = {source(), source(), source(), source()};
    return std::mt19937_64(seed);
  }();
  return std::max<uint64_t>(random(), 1);
}

}  // namespace inferry
