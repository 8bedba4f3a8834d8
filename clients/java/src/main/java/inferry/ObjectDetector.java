package inferry;

import static inferry.RemoteModel.map;

import com.google.protobuf.ByteString;
import inferry.v1.ObjectDetectorOuterClass.Box;
import inferry.v1.ObjectDetectorOuterClass.DetectRequest;
import inferry.v1.ObjectDetectorOuterClass.DetectionList;
import java.awt.Graphics2D;
import java.awt.image.BufferedImage;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Finds objects in pictures with one of a server's models. Thread-safe.
 *
 * <p>Each method gives a list for each picture: its {@code topK} best objects, best first. With a
 * descriptor, a {@link BufferedImage} is first stretched to its size, as MXNet does.
 */
public final class ObjectDetector implements AutoCloseable {
  // A longer batch goes as several requests, to stay inside the server's default limits.
  private static final int PICTURES_IN_A_REQUEST = 32;
  private static final int BYTES_IN_A_REQUEST = 32 << 20;

  private final RemoteModel model;
  private final DataDesc stated;

  /** {@code address} is as for {@link Client}. Each constructor asks the server about the model. */
  public ObjectDetector(String address, String model) {
    this(address, model, null);
  }

  public ObjectDetector(String address, String model, List<DataDesc> inputDescriptors) {
    this(pictureIn(inputDescriptors), new Client(address), true, model);
  }

  public ObjectDetector(Client client, String model) {
    this(client, model, null);
  }

  public ObjectDetector(Client client, String model, List<DataDesc> inputDescriptors) {
    this(pictureIn(inputDescriptors), client, false, model);
  }

  private ObjectDetector(DataDesc stated, Client client, boolean ownsClient, String name) {
    this.stated = stated;
    model = new RemoteModel(client, ownsClient, name, stated == null ? null : List.of(stated));
  }

  public List<List<ObjectDetectorOutput>> imageObjectDetect(BufferedImage image, int topK) {
    return imageBatchObjectDetect(List.of(image), topK);
  }

  /** Sends a picture file as it is, which costs less than decoding it here. */
  public List<List<ObjectDetectorOutput>> imageObjectDetect(Path file, int topK) {
    return detect(
        DetectRequest.newBuilder().addImages(ByteString.copyFrom(Pictures.read(file))), topK);
  }

  public List<List<ObjectDetectorOutput>> imageBatchObjectDetect(
      List<BufferedImage> images, int topK) {
    List<List<ObjectDetectorOutput>> results = new ArrayList<>();
    DetectRequest.Builder request = DetectRequest.newBuilder();
    long bytes = 0;
    for (BufferedImage image : images) {
      ByteString file =
          Pictures.toPng(stated == null ? image : reshapeImage(image, sizeOf('W'), sizeOf('H')));
      int count = request.getImagesCount();
      if (count == PICTURES_IN_A_REQUEST
          || (count > 0 && bytes + file.size() > BYTES_IN_A_REQUEST)) {
        results.addAll(detect(request, topK));
        request.clear();
        bytes = 0;
      }
      request.addImages(file);
      bytes += file.size();
    }
    if (request.getImagesCount() > 0) {
      results.addAll(detect(request, topK));
    }
    return results;
  }

  /** Takes one array: the model's picture input, resized and normalised, with a row for each. */
  public List<List<ObjectDetectorOutput>> objectDetectWithNDArray(List<NDArray> input, int topK) {
    Require.that(input.size() == 1, "a detector takes one array of pictures, not %d", input.size());
    if (stated != null) {
      RemoteModel.checkShape(stated, input.get(0).shape());
    }
    DataDesc picture = model.inputs.stream()
                           .filter(each -> each.layout().contains("H"))
                           .findFirst()
                           .orElse(model.inputs.get(0));
    return detect(
        DetectRequest.newBuilder().addInputs(model.tensorFor(picture, input.get(0))), topK);
  }

  /** Ends the connections, unless they are those of a {@link Client} that you gave. */
  @Override
  public void close() {
    model.close();
  }

  /** As RGB, turned upright by its orientation. */
  public static BufferedImage loadImageFromFile(String path) {
    return Pictures.decode(Pictures.read(Path.of(path)), path);
  }

  public static List<BufferedImage> loadInputBatch(List<String> paths) {
    return map(paths, ObjectDetector::loadImageFromFile);
  }

  /** Stretches with Java2D's default filter, which takes the nearest pixel. */
  public static BufferedImage reshapeImage(BufferedImage image, int width, int height) {
    BufferedImage result = new BufferedImage(width, height, BufferedImage.TYPE_INT_RGB);
    Graphics2D graphics = result.createGraphics();
    graphics.drawImage(Pictures.toRgb(image), 0, 0, width, height, null);
    graphics.dispose();
    return result;
  }

  /** The planes of red, green and blue, as float32 from 0 to 255, in {@code shape}. */
  public static NDArray bufferedImageToPixels(BufferedImage image, Shape shape) {
    Require.that(
        shape.drop(shape.length() - 3).equals(new Shape(3, image.getHeight(), image.getWidth()))
            && shape.product() == 3 * image.getHeight() * image.getWidth(),
        "a picture %d wide and %d high does not have the shape %s", image.getWidth(),
        image.getHeight(), shape);
    int[] pixels = Pictures.pixelsOf(image);
    return new NDArray(shape, DType.FLOAT32)
        .fill(i -> Pictures.channel(pixels[i % pixels.length], i / pixels.length));
  }

  private static DataDesc pictureIn(List<DataDesc> descriptors) {
    if (descriptors == null) {
      return null;
    }
    Require.that(descriptors.size() == 1 && descriptors.get(0).layout().matches(".*H.*W.*"),
        "a detector takes one descriptor, with a layout such as NCHW, not %s", descriptors);
    return descriptors.get(0);
  }

  private int sizeOf(char axis) {
    return stated.shape().get(stated.layout().indexOf(axis));
  }

  private List<List<ObjectDetectorOutput>> detect(DetectRequest.Builder request, int topK) {
    // To the server 0 means all, and to MXNet none.
    request.setModel(model.name).setTopK(Math.max(topK, 1));
    return map(model.call(Rpcs.DETECT, request.build()).getResultsList(),
        picture -> topK > 0 ? outputsOf(picture) : new ArrayList<>());
  }

  private static List<ObjectDetectorOutput> outputsOf(DetectionList picture) {
    float width = picture.getWidth();
    float height = picture.getHeight();
    return map(picture.getDetectionsList(), found -> {
      Box box = found.getBox();
      float[] values = {found.getProbability(), box.getXMin() / width, box.getYMin() / height,
          box.getXMax() / width, box.getYMax() / height};
      return new ObjectDetectorOutput(found.getClassName(), values, found);
    });
  }
}
