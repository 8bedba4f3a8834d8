apiVersion: apps/v1
kind: Deployment
metadata:
  name: inferry
spec:
  replicas: 3
  # Clients that balance by DNS find each new pod before the next old one goes.
  minReadySeconds: 40
  progressDeadlineSeconds: 1200
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      # The exit's delay and timeout, and 3 s for work that is slow to stop.
      terminationGracePeriodSeconds: 75
      automountServiceAccountToken: false
      # Services' variables share the prefix INFERRY_ with the server's flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: inferry}
      containers:
        - name: inferry
          image: inferry
          args:
            - --model-repository=/models
            # So that a broken model halts a rollout, and the old pods go on.
            - --exit-on-error
            - --log-format=json
            # A Service balances connections, and DNS is asked again only when one ends.
            - --max-connection-secs=30
            # Longer than any connection, so every client has left before calls are refused.
            - --exit-delay-secs=40
            - --exit-timeout-secs=30
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # The server sizes its threads and its memory budget by the limits.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          # The metrics port has a thread of its own, and stays plain under TLS.
          startupProbe:
            httpGet: {path: /v2/health/ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /v2/health/live, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            # For precompiled networks, up to the image's 4 GiB, and models that are named by hf://.
            - {name: cache, mountPath: /cache}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 10Gi}
        - name: models
          persistentVolumeClaim: {claimName: inferry-models, readOnly: true}
