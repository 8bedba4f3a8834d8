#include "server/servables/pipeline/pipeline_run.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "engine/base/status.h"
#include "server/servables/pipeline/object_tree.h"

namespace inferry {
namespace {

// A request has so many pictures decoded at once, or else one.
constexpr size_t kPicturesAtOnce = 16;
constexpr size_t kBytesAtOnce = size_t{32} << 20;

// Takes the request's pictures through the steps, a few at a time.
class PipelineRun : public std::enable_shared_from_this<PipelineRun> {
 public:
  explicit PipelineRun(PipelineRequest request)
      : request_(std::move(request)), results_(request_.pictures.size()) {}

  const PipelineRequest& request() const { return request_; }

  void StartPictures(bool is_later);
  // Once for each picture that was started.
  void End(size_t picture, absl::StatusOr<Detections> found);

  TicketPtr NewChild(bool is_later);
  void AddTimesOf(Ticket& child) {
    const std::lock_guard lock(mutex_);
    AddTimes(child, *request_.ticket);
  }
  void AddDecodingSince(Clock::time_point start) {
    const std::lock_guard lock(mutex_);
    request_.ticket->timeline.spans.push_back(
        {RequestStage::kDecode, start, Clock::now()});
  }

 private:
  const PipelineRequest request_;
  std::atomic<bool> has_failed_ = false;

  std::mutex mutex_;
  std::vector<Detections> results_;
  size_t started_ = 0;
  size_t running_ = 0;
  size_t running_bytes_ = 0;
  absl::Status status_;
};

// Only one thread at a time works on it.
class PictureRun : public std::enable_shared_from_this<PictureRun> {
 public:
  PictureRun(std::shared_ptr<PipelineRun> run, size_t index)
      : run_(std::move(run)),
        request_(run_->request()),
        index_(index),
        memory_(request_.ticket->memory.budget()) {}

  void Begin(bool is_later) {
    Try([&] {
      const PipelinePicture& given = request_.pictures[index_];
      RETURN_IF_ERROR(memory_.Grow(given.bytes));
      const auto decode = [this, &given] {
        const Clock::time_point start = Clock::now();
        ASSIGN_OR_RETURN(picture_, given.make());
        run_->AddDecodingSince(start);
        return absl::OkStatus();
      };
      request_.decoding.Submit(
          given.bytes, run_->NewChild(is_later)->caller, decode,
          [self = shared_from_this()](const absl::Status& status) {
            self->Try([&] {
              RETURN_IF_ERROR(status);
              self->Ask(0, {Crop::Whole(self->picture_)});
              return absl::OkStatus();
            });
          });
      return absl::OkStatus();
    });
  }

 private:
  // `work` hands the picture on, or ends it, unless it fails.
  template <typename Work>
  void Try(const Work& work) {
    const absl::Status status = CatchExceptions(work);
    if (!status.ok()) End(status);
  }

  void End(absl::StatusOr<Detections> found) {
    if (has_ended_.exchange(true)) return;
    objects_.reset();
    picture_.reset();
    memory_.Set(0);
    run_->End(index_, std::move(found));
  }

  size_t KeptByFirst() const {
    const int own = request_.members[0].step->top_k;
    const int asked = request_.options.top_k;
    return own > 0 && asked > 0 ? std::min(own, asked) : std::max(own, asked);
  }

  Query QueryFor(size_t index) const {
    const PipelineMember& member = request_.members[index];
    const PipelineStep& step = *member.step;
    if (member.task == Task::kClassify) return ClassifyQuery{step.top_k};
    if (member.task == Task::kEmbed) return EmbedOptions();
    if (index > 0) return DetectOptions{step.top_k};
    const bool filters = !step.classes.empty() || step.min_size > 0;
    return DetectOptions{filters ? 0 : static_cast<int>(KeptByFirst()),
                         request_.options.min_score ? request_.options.min_score
                                                    : step.min_score};
  }

  void Ask(size_t step, std::vector<Crop> crops) {
    const Servable& model = *request_.members[step].model;
    const TicketPtr child = run_->NewChild(/*is_later=*/true);
    Inputs inputs = {.crops = std::move(crops)};
    inputs.tensors.resize(model.signature().model_inputs.size());
    model.Ask(QueryFor(step), std::move(inputs), child,
              [self = shared_from_this(), step,
               child](absl::StatusOr<Results> results) {
                self->run_->AddTimesOf(*child);
                child->memory.Set(0);  // Its outputs pass to the picture.
                self->Try([&] {
                  RETURN_IF_ERROR(results.status());
                  return self->GoOn(step, *std::move(results));
                });
              });
  }

  absl::Status GoOn(size_t step, Results results) {
    const std::vector<PipelineMember>& members = request_.members;
    if (objects_ == nullptr) objects_ = std::make_unique<ObjectTree>(picture_);
    const size_t before = objects_->bytes();
    RETURN_IF_ERROR(
        step > 0 ? objects_->Add(members[step], std::move(results))
                 : objects_->Start(
                       members[0],
                       std::move(std::get<std::vector<Detections>>(results)
                                     .at(0)
                                     .detections),
                       KeptByFirst()));
    RETURN_IF_ERROR(memory_.Grow(objects_->bytes() - before));
    while (++step < members.size()) {
      std::vector<Crop> crops = objects_->Choose(members[step]);
      if (crops.empty()) continue;
      Ask(step, std::move(crops));
      return absl::OkStatus();
    }
    End(Detections{picture_->size, std::move(*objects_).Finish()});
    return absl::OkStatus();
  }

  const std::shared_ptr<PipelineRun> run_;
  const PipelineRequest& request_;
  const size_t index_;
  MemoryCharge memory_;
  Crop::Source picture_;
  std::unique_ptr<ObjectTree> objects_;
  std::atomic<bool> has_ended_ = false;
};

TicketPtr PipelineRun::NewChild(bool is_later) {
  TicketPtr child = NewChildTicket(request_.ticket);
  const Caller& parent = request_.ticket->caller;
  child->caller.is_later_step |= is_later;
  child->caller.has_siblings |= request_.pictures.size() > 1;
  child->caller.cancelled = [this, &parent] {
    return has_failed_ || (parent.cancelled && parent.cancelled());
  };
  return child;
}

void PipelineRun::StartPictures(bool is_later) {
  std::vector<std::shared_ptr<PictureRun>> starting;
  std::unique_lock lock(mutex_);
  for (;
       status_.ok() && started_ < results_.size() && running_ < kPicturesAtOnce;
       ++started_) {
    const size_t bytes = request_.pictures[started_].bytes;
    if (running_ > 0 && running_bytes_ + bytes > kBytesAtOnce) break;
    starting.push_back(
        std::make_shared<PictureRun>(shared_from_this(), started_));
    running_bytes_ += bytes;
    ++running_;
  }
  lock.unlock();
  for (const auto& picture : starting) picture->Begin(is_later);
}

void PipelineRun::End(size_t picture, absl::StatusOr<Detections> found) {
  std::unique_lock lock(mutex_);
  if (found.ok()) {
    if (status_.ok())
      status_ = request_.ticket->HoldOutput(BytesOf(found->detections));
    results_[picture] = *std::move(found);
  } else {
    status_.Update(
        Annotate(found.status(), absl::StrCat("images[", picture, "]")));
  }
  has_failed_ = !status_.ok();
  running_bytes_ -= request_.pictures[picture].bytes;
  const bool is_last =
      --running_ == 0 && (has_failed_ || started_ == results_.size());
  lock.unlock();
  if (!is_last) return StartPictures(/*is_later=*/true);
  if (has_failed_) return request_.done(status_);
  request_.done(Results(std::move(results_)));
}

}  // namespace

void RunPipeline(PipelineRequest request) {
  std::make_shared<PipelineRun>(std::move(request))
      ->StartPictures(/*is_later=*/false);
}

}  // namespace inferry
