apiVersion: apps/v1
kind: Deployment
metadata:
  name: inferry
spec:
  # A rollout must not wait for a spare GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: inferry
          env:
            # For compiled kernels, which then outlast a restart of the container.
            - {name: XDG_CACHE_HOME, value: /cache}
          # The cores decode pictures for the GPU.
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi, nvidia.com/gpu: "1"}
