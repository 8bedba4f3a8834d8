package inferry;

import io.grpc.Status;
import java.time.Duration;
import java.util.Optional;

/** A call failed. The code says how, and the message says what to change. */
public final class InferryException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;
  private final Duration retryAfter;

  InferryException(Status.Code code, String message, Duration retryAfter, Throwable cause) {
    super(code + ": " + message, cause);
    this.code = code;
    this.retryAfter = retryAfter;
  }

  public Status.Code getCode() {
    return code;
  }

  /** How long a server that was too busy asks you to wait. */
  public Optional<Duration> getRetryAfter() {
    return Optional.ofNullable(retryAfter);
  }

  InferryException withNote(String note) {
    String message = getMessage().substring((code + ": ").length());
    return new InferryException(code, message + " (" + note + ")", retryAfter, getCause());
  }
}
