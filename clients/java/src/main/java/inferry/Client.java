package inferry;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientInterceptors;
import io.grpc.Deadline;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/**
 * The connections to inferry-server, for {@link Predictor}s, {@link Embedder}s and the like to
 * share. Thread-safe.
 *
 * <p>With several addresses, as in "a:8001,b:8001", or a name with several records, calls take
 * turns among the servers that are ready. A call that fails throws {@link InferryException}.
 */
public final class Client implements AutoCloseable {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final Metadata.Key<String> RETRY_HINT =
      Metadata.Key.of("grpc-retry-pushback-ms", Metadata.ASCII_STRING_MARSHALLER);
  // With this, a busy server can refuse an inference before it reads the request.
  private static final Metadata.Key<byte[]> MODEL =
      Metadata.Key.of("inferry-model-bin", Metadata.BINARY_BYTE_MARSHALLER);
  // As for a file. A far longer one would be past gRPC's limit on metadata.
  private static final int LONGEST_MODEL_NAME = 255;
  private static final long FIRST_PAUSE_MILLISECONDS = 100;
  private static final long LONGEST_PAUSE_MILLISECONDS = 2000;
  // MXNet's classes have no close(), so a program that was written for them calls none.
  private static final Cleaner CLEANER = Cleaner.create();

  private final Replicas replicas;
  private final Cleaner.Cleanable closer;
  private final Duration timeout;
  private final int retries;
  private final String token;
  private final boolean usesTls;
  private final Client original; // Keeps the connections open. Null in the original.
  final String modelVersion;

  /** With the defaults of {@link Builder}. */
  public Client(String address) {
    this(builder(address));
  }

  private Client(Builder settings) {
    timeout = settings.timeout;
    retries = settings.retries;
    token = settings.token;
    usesTls = settings.usesTls;
    replicas = new Replicas(settings.address,
        usesTls ? Tls.credentials(settings.ca, settings.cert, settings.key)
                : InsecureChannelCredentials.create());
    closer = CLEANER.register(this, replicas::close);
    original = null;
    modelVersion = "";
  }

  private Client(Client original, String modelVersion) {
    timeout = original.timeout;
    retries = original.retries;
    token = original.token;
    usesTls = original.usesTls;
    replicas = original.replicas;
    closer = original.closer;
    this.original = original;
    this.modelVersion = Objects.requireNonNull(modelVersion, "version");
  }

  /**
   * One that asks for this version of each model, and not for the highest that is ready. It shares
   * the connections, so closing either closes both.
   */
  public Client withModelVersion(String version) {
    return new Client(original == null ? this : original, version);
  }

  /** {@code address} is HOST:PORT, or several with commas. */
  public static Builder builder(String address) {
    return new Builder(address);
  }

  /** Ends the connections and any calls under way. */
  @Override
  public void close() {
    closer.clean();
  }

  /** A client's settings. Not thread-safe. */
  public static final class Builder {
    private final String address;
    private Duration timeout;
    private int retries = 3;
    private String token;
    private boolean usesTls;
    private Path ca;
    private Path cert;
    private Path key;

    private Builder(String address) {
      this.address = Objects.requireNonNull(address);
    }

    /** How long each call may take, with its retries. By default there is no limit. */
    public Builder timeout(Duration limit) {
      Require.that(
          limit.compareTo(Duration.ZERO) > 0, "the timeout must be positive, not %s", limit);
      timeout = limit;
      return this;
    }

    /** How often a call is repeated if its server is out of reach or busy: 3 by default. */
    public Builder retries(int count) {
      Require.that(count >= 0, "retries must be 0 or more, not %d", count);
      retries = count;
      return this;
    }

    /** Uses TLS, and trusts the JVM's authorities. */
    public Builder tls() {
      usesTls = true;
      return this;
    }

    /** Uses TLS, and trusts only the authorities in this PEM file. */
    public Builder tls(Path authorities) {
      ca = Objects.requireNonNull(authorities);
      return tls();
    }

    /** Uses mutual TLS, with these PEM files. The key is unencrypted PKCS #8. */
    public Builder identity(Path certificate, Path privateKey) {
      cert = Objects.requireNonNull(certificate);
      key = Objects.requireNonNull(privateKey);
      return tls();
    }

    /** The bearer token of every call. A BOM, # lines and surrounding space are ignored. */
    public Builder token(String text) {
      String bare = text.replaceFirst("^\\x{FEFF}", "").strip();
      if (bare.contains("\n")) { // A file's text, which may have comments.
        bare = bare.replaceAll("(?m)^[ \\t]*#.*", "").strip();
      }
      Require.that(bare.matches("[ -~]+"), "the token must be one line of printable ASCII");
      token = bare;
      return this;
    }

    public Client build() {
      return new Client(this);
    }
  }

  /**
   * gRPC's retry policy goes by the status code alone, so it would also repeat a request that is
   * past a limit, which differs from a busy server's refusal only in having no hint.
   */
  <Q, A> A call(MethodDescriptor<Q, A> method, String model, Q request) {
    Deadline deadline = timeout == null
        ? null
        : Deadline.after(TimeUnit.NANOSECONDS.convert(timeout), TimeUnit.NANOSECONDS);
    long backOff = FIRST_PAUSE_MILLISECONDS;
    Replica replica = null;
    try {
      for (int retriesLeft = retries;; --retriesLeft) {
        try {
          replica = replicas.pick(deadline, replica);
          return attempt(replica, method, model, request, deadline);
        } catch (InferryException error) {
          long pause;
          // A server cancels the calls that reach it as it shuts down.
          boolean isDropped =
              error.getCode() == Status.Code.CANCELLED && !io.grpc.Context.current().isCancelled();
          if (isDropped || error.getCode() == Status.Code.UNAVAILABLE) {
            pause = backOff;
          } else if (error.getCode() == Status.Code.RESOURCE_EXHAUSTED) {
            pause = error.getRetryAfter().orElseThrow(() -> error).toMillis();
          } else {
            throw error;
          }
          // Calls that failed together must not come back together.
          pause += ThreadLocalRandom.current().nextLong(pause / 4 + 1);
          if (retriesLeft == 0
              || (deadline != null && pause >= deadline.timeRemaining(TimeUnit.MILLISECONDS))) {
            throw error;
          }
          Thread.sleep(pause);
          backOff = Math.min(2 * backOff, LONGEST_PAUSE_MILLISECONDS);
        }
      }
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
      throw new InferryException(Status.Code.CANCELLED, "the thread was interrupted", null, error);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  private <Q, A> A attempt(
      Replica replica, MethodDescriptor<Q, A> method, String model, Q request, Deadline deadline) {
    Metadata headers = new Metadata();
    if (token != null) {
      headers.put(AUTHORIZATION, "Bearer " + token);
    }
    byte[] name = model.getBytes(StandardCharsets.UTF_8);
    if (method != Rpcs.DESCRIBE && name.length <= LONGEST_MODEL_NAME) {
      headers.put(MODEL, name);
    }
    Channel channel = ClientInterceptors.intercept(
        replica.channel, MetadataUtils.newAttachHeadersInterceptor(headers));
    try {
      return ClientCalls.blockingUnaryCall(
          channel, method, CallOptions.DEFAULT.withDeadline(deadline), request);
    } catch (StatusRuntimeException error) {
      throw translated(error, replica);
    }
  }

  private static Throwable rootOf(Throwable error) {
    return error.getCause() == null ? error : rootOf(error.getCause());
  }

  private InferryException translated(StatusRuntimeException error, Replica replica) {
    Status status = Replica.statusOf(error);
    String message = Objects.toString(status.getDescription(), "");
    if (status.getCode() == Status.Code.UNAVAILABLE) {
      message = "is inferry-server running at " + replica.address.getAuthority()
          + (usesTls ? ", with TLS and these certificates? " : ", without TLS? ")
          + message.lines().findFirst().orElse("")
          + (status.getCause() == null ? "" : ": " + rootOf(status.getCause()).getMessage());
    }
    String hint = error.getTrailers() == null ? null : error.getTrailers().get(RETRY_HINT);
    Duration retryAfter =
        hint != null && hint.matches("[0-9]{1,9}") ? Duration.ofMillis(Long.parseLong(hint)) : null;
    return new InferryException(status.getCode(), message, retryAfter, error);
  }
}
