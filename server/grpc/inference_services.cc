#include <memory>

#include "inferry/v1/object_detector.grpc.pb.h"
#include "inferry/v1/predictor.grpc.pb.h"
#include "server/grpc/handlers.h"
#include "server/grpc/reactors.h"
#include "server/grpc/services.h"

namespace inferry {
namespace {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;
using grpc::ServerUnaryReactor;
using v1::ObjectDetector;
using v1::Predictor;

using RawPredictor = Predictor::WithRawCallbackMethod_Predict<
    Predictor::WithRawCallbackMethod_StreamPredict<
        Predictor::WithRawCallbackMethod_Classify<
            Predictor::WithRawCallbackMethod_StreamClassify<
                Predictor::Service>>>>;

using RawDetector = ObjectDetector::WithRawCallbackMethod_Detect<
    ObjectDetector::WithRawCallbackMethod_StreamDetect<
        ObjectDetector::Service>>;

class PredictorService : public RawPredictor {
 public:
  PredictorService(const Tasks& tasks, OpenCalls& calls)
      : predict_(PredictHandler(tasks)),
        classify_(ClassifyHandler(tasks)),
        calls_(calls) {}

  ServerUnaryReactor* Predict(CallbackServerContext* context,
                              const ByteBuffer* request,
                              ByteBuffer* response) override {
    return ServeUnary(context, request, response, predict_, calls_);
  }

  ByteStream* StreamPredict(CallbackServerContext* context) override {
    return ServeStream(context, predict_, calls_);
  }

  ServerUnaryReactor* Classify(CallbackServerContext* context,
                               const ByteBuffer* request,
                               ByteBuffer* response) override {
    return ServeUnary(context, request, response, classify_, calls_);
  }

  ByteStream* StreamClassify(CallbackServerContext* context) override {
    return ServeStream(context, classify_, calls_);
  }

 private:
  const MessageHandler predict_;
  const MessageHandler classify_;
  OpenCalls& calls_;
};

class DetectorService : public RawDetector {
 public:
  DetectorService(const Tasks& tasks, OpenCalls& calls)
      : detect_(DetectHandler(tasks)), calls_(calls) {}

  ServerUnaryReactor* Detect(CallbackServerContext* context,
                             const ByteBuffer* request,
                             ByteBuffer* response) override {
    return ServeUnary(context, request, response, detect_, calls_);
  }

  ByteStream* StreamDetect(CallbackServerContext* context) override {
    return ServeStream(context, detect_, calls_);
  }

 private:
  const MessageHandler detect_;
  OpenCalls& calls_;
};

}  // namespace

ServicePtr MakePredictorService(const Tasks& tasks, OpenCalls& calls) {
  return std::make_unique<PredictorService>(tasks, calls);
}

ServicePtr MakeDetectorService(const Tasks& tasks, OpenCalls& calls) {
  return std::make_unique<DetectorService>(tasks, calls);
}

}  // namespace inferry
