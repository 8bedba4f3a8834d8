package inferry;

import com.google.protobuf.Empty;
import com.google.protobuf.Int32Value;
import io.grpc.CallOptions;
import io.grpc.ChannelCredentials;
import io.grpc.ClientCall;
import io.grpc.ConnectivityState;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.Status;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.StreamObserver;
import java.net.InetAddress;
import java.net.URI;
import java.nio.channels.ClosedChannelException;
import java.util.concurrent.TimeUnit;

/** The connection to one server, and what that server last said of its health. Thread-safe. */
final class Replica {
  /** From the best to send a call to, to the worst. */
  enum Health {
    READY,
    /** Not heard from yet, and worth waiting for. */
    UNKNOWN,
    /** Loading or stopping. One that is about to stop still answers, which beats failing. */
    NOT_READY,
    DOWN
  }

  /** As the user wrote it, and as its certificate must have it. */
  final URI address;

  final ManagedChannel channel;
  private final Runnable onChange;
  private ClientCall<Empty, Int32Value> watch;
  private volatile Health health = Health.UNKNOWN;
  private volatile boolean isWatched;

  Replica(URI address, InetAddress host, ChannelCredentials credentials, Runnable onChange) {
    this.address = address;
    this.onChange = onChange;
    channel =
        Grpc.newChannelBuilderForAddress(host.getHostAddress(), address.getPort(), credentials)
            .overrideAuthority(address.getAuthority())
            // gRPC's own limit of 4 MiB is less than many a model's output.
            .maxInboundMessageSize(Integer.MAX_VALUE)
            // A machine that vanishes closes no connection.
            .keepAliveTime(10, TimeUnit.SECONDS)
            .build();
  }

  Health health() {
    return health;
  }

  /** Connects again and watches again, where needed. One thread at a time may call it. */
  void maintain() {
    // Left alone, gRPC may take two minutes to notice that a server is back.
    if (channel.getState(false) == ConnectivityState.TRANSIENT_FAILURE) {
      channel.resetConnectBackoff();
    }
    if (isWatched) {
      return;
    }
    isWatched = true;
    CallOptions options =
        health == Health.DOWN ? CallOptions.DEFAULT.withWaitForReady() : CallOptions.DEFAULT;
    watch = channel.newCall(Rpcs.WATCH_HEALTH, options);
    ClientCalls.asyncServerStreamingCall(watch, Empty.getDefaultInstance(), new Watcher());
  }

  /** Disconnects once the calls under way are answered. It follows a {@link #maintain}. */
  void retire() {
    watch.cancel("its name no longer has this record", null);
    channel.shutdown();
  }

  private final class Watcher implements StreamObserver<Int32Value> {
    @Override
    public void onNext(Int32Value status) {
      become(status.getValue() == Rpcs.SERVING ? Health.READY : Health.NOT_READY);
    }

    @Override
    public void onError(Throwable error) {
      boolean isDown = statusOf(error).getCode() == Status.Code.UNAVAILABLE;
      become(isDown ? Health.DOWN : Health.NOT_READY);
      isWatched = false;
    }

    @Override
    public void onCompleted() {
      become(Health.NOT_READY);
      isWatched = false;
    }

    private void become(Health next) {
      health = next;
      onChange.run();
    }
  }

  /** gRPC gives UNKNOWN for a write to a connection that has just closed. */
  static Status statusOf(Throwable error) {
    Status status = Status.fromThrowable(error);
    return status.getCode() == Status.Code.UNKNOWN
            && status.getCause() instanceof ClosedChannelException
        ? Status.UNAVAILABLE.withDescription(status.getDescription())
        : status;
  }
}
