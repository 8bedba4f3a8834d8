package inferry;

import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import inferry.v1.Common.Tensor;
import inferry.v1.ModelsOuterClass.DescribeModelRequest;
import inferry.v1.ModelsOuterClass.ModelInfo;
import inferry.v1.ModelsOuterClass.TensorInfo;
import inferry.v1.ModelsOuterClass.TextModelInfo;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Collectors;

/** A server's model, with its inputs in the order that the caller gives arrays. Thread-safe. */
final class RemoteModel {
  final String name;
  final List<DataDesc> inputs;
  final List<String> labels;
  final TextModelInfo text;
  private final List<DataDesc> served;
  private final Client client;
  private final boolean ownsClient;

  /** Checks {@code stated} against the server's inputs, which apply if it is null. */
  RemoteModel(Client client, boolean ownsClient, String name, List<DataDesc> stated) {
    this.client = client;
    this.ownsClient = ownsClient;
    this.name = name;
    try {
      ModelInfo info =
          call(Rpcs.DESCRIBE, DescribeModelRequest.newBuilder().setModel(name).build());
      if (!info.getReady()) {
        throw new InferryException(Status.Code.FAILED_PRECONDITION,
            "model \"" + name + "\" is not ready: " + info.getError(), null, null);
      }
      labels = List.copyOf(info.getLabelsList());
      text = info.getText();
      served = map(info.getInputsList(), RemoteModel::describe);
      inputs = stated == null ? served : List.copyOf(stated);
      if (stated != null) {
        inputs.forEach(this::check);
      }
    } catch (RuntimeException error) {
      close();
      throw error;
    }
  }

  @SuppressWarnings("unchecked") // A builder builds its own message's type.
  <Q extends Message, A> A call(MethodDescriptor<Q, A> method, Q request) {
    if (!client.modelVersion.isEmpty()) {
      FieldDescriptor version = request.getDescriptorForType().findFieldByName("model_version");
      request = (Q) request.toBuilder().setField(version, client.modelVersion).build();
    }
    return client.call(method, name, request);
  }

  /** Converts {@code array} to the type of the server's input, as MXNet does. */
  Tensor tensorFor(DataDesc input, NDArray array) {
    DType type = servedInput(input.name()).dtype();
    if (array.dtype() == type) {
      return array.toTensor(input.name());
    }
    NDArray converted = array.asType(type);
    for (int i = 0; !type.isFloat() && i < array.size(); ++i) {
      if (converted.get(i) != array.get(i)) {
        throw new IllegalArgumentException(
            "input \"" + input.name() + "\" is " + type + ", which cannot hold " + array.get(i));
      }
    }
    return converted.toTensor(input.name());
  }

  /** Refuses an array that differs from {@code input} in more than its batch. */
  static void checkShape(DataDesc input, Shape shape) {
    Require.that(fits(shape, input.shape(), DataDesc.batchAxisOrNone(input.layout())),
        "input \"%s\" has the shape %s, not %s", input.name(), input.shape(), shape);
  }

  void close() {
    if (ownsClient) {
      client.close();
    }
  }

  static <A, B> List<B> map(List<A> items, Function<A, B> function) {
    return items.stream().map(function).collect(Collectors.toList());
  }

  private void check(DataDesc stated) {
    Shape actual = servedInput(stated.name()).shape();
    // An MXNet symbol with no stated shape may take other ranks than the likeliest, which is shown.
    boolean isOpen = actual.length() != stated.shape().length() && actual.toVector().contains(-1);
    Require.that(isOpen || fits(stated.shape(), actual, DataDesc.batchAxisOrNone(stated.layout())),
        "input \"%s\" of model \"%s\" has the shape %s, not %s", stated.name(), name, actual,
        stated.shape());
  }

  private DataDesc servedInput(String input) {
    return served.stream()
        .filter(each -> each.name().equals(input))
        .findFirst()
        .orElseThrow(()
                         -> new IllegalArgumentException("model \"" + name + "\" has no input \""
                             + input + "\", only " + served));
  }

  private static boolean fits(Shape shape, Shape pattern, int batchAxis) {
    boolean fits = shape.length() == pattern.length();
    for (int axis = 0; fits && axis < shape.length(); ++axis) {
      fits = axis == batchAxis || pattern.get(axis) < 0 || pattern.get(axis) == shape.get(axis);
    }
    return fits;
  }

  /** With no layout of its own, an input's batch is the size of that name, or else the first. */
  private static DataDesc describe(TensorInfo input) {
    Shape shape = new Shape(input.getShapeList().stream().mapToInt(Math::toIntExact).toArray());
    String layout = input.getLayout();
    if (layout.isEmpty()) {
      int batch = input.getSizeNamesList().indexOf("batch");
      layout = batch > 0 ? "?".repeat(batch) + "N"
              + "?".repeat(shape.length() - batch - 1)
                         : Layout.UNDEFINED();
    }
    return new DataDesc(input.getName(), shape, DType.of(input.getDtype()), layout);
  }
}
