package inferry;

import com.google.protobuf.Empty;
import com.google.protobuf.Int32Value;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import com.google.protobuf.Parser;
import inferry.v1.ModelsOuterClass.DescribeModelRequest;
import inferry.v1.ModelsOuterClass.ModelInfo;
import inferry.v1.ObjectDetectorOuterClass.DetectRequest;
import inferry.v1.ObjectDetectorOuterClass.DetectResponse;
import inferry.v1.PredictorOuterClass.ClassifyRequest;
import inferry.v1.PredictorOuterClass.ClassifyResponse;
import inferry.v1.PredictorOuterClass.EmbedRequest;
import inferry.v1.PredictorOuterClass.EmbedResponse;
import inferry.v1.PredictorOuterClass.PredictRequest;
import inferry.v1.PredictorOuterClass.PredictResponse;
import inferry.v1.PredictorOuterClass.RerankRequest;
import inferry.v1.PredictorOuterClass.RerankResponse;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Status;
import java.io.ByteArrayInputStream;
import java.io.InputStream;

/** The server's methods that this client calls. With so few, a build needs no protoc plug-in. */
final class Rpcs {
  static final MethodDescriptor<DescribeModelRequest, ModelInfo> DESCRIBE =
      unary("Models/Describe", DescribeModelRequest.parser(), ModelInfo.parser());
  static final MethodDescriptor<PredictRequest, PredictResponse> PREDICT =
      unary("Predictor/Predict", PredictRequest.parser(), PredictResponse.parser());
  static final MethodDescriptor<ClassifyRequest, ClassifyResponse> CLASSIFY =
      unary("Predictor/Classify", ClassifyRequest.parser(), ClassifyResponse.parser());
  static final MethodDescriptor<EmbedRequest, EmbedResponse> EMBED =
      unary("Predictor/Embed", EmbedRequest.parser(), EmbedResponse.parser());
  static final MethodDescriptor<RerankRequest, RerankResponse> RERANK =
      unary("Predictor/Rerank", RerankRequest.parser(), RerankResponse.parser());
  static final MethodDescriptor<DetectRequest, DetectResponse> DETECT =
      unary("ObjectDetector/Detect", DetectRequest.parser(), DetectResponse.parser());

  /** On the wire, a question about the whole server is empty, and its answer is one number. */
  static final MethodDescriptor<Empty, Int32Value> WATCH_HEALTH =
      method(MethodType.SERVER_STREAMING, "grpc.health.v1.Health/Watch", Empty.parser(),
          Int32Value.parser());

  static final int SERVING = 1;

  private Rpcs() {}

  private static <Q extends Message, A extends Message> MethodDescriptor<Q, A> unary(
      String name, Parser<Q> request, Parser<A> response) {
    return method(MethodType.UNARY, "inferry.v1." + name, request, response);
  }

  private static <Q extends Message, A extends Message> MethodDescriptor<Q, A> method(
      MethodType type, String name, Parser<Q> request, Parser<A> response) {
    return MethodDescriptor.newBuilder(marshaller(request), marshaller(response))
        .setType(type)
        .setFullMethodName(name)
        .build();
  }

  private static <M extends Message> MethodDescriptor.Marshaller<M> marshaller(Parser<M> parser) {
    return new MethodDescriptor.Marshaller<>() {
      @Override
      public InputStream stream(M message) {
        return new ByteArrayInputStream(message.toByteArray());
      }

      @Override
      public M parse(InputStream bytes) {
        try {
          return parser.parseFrom(bytes);
        } catch (InvalidProtocolBufferException error) {
          throw Status.INTERNAL.withDescription("unreadable reply")
              .withCause(error)
              .asRuntimeException();
        }
      }
    };
  }
}
