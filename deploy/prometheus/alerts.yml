# Tested by tests/deploy/alerts_test.yml. Outside Kubernetes, `namespace` is empty.
groups:
  - name: inferry
    rules:
      - alert: InferryAbsent
        expr: absent(up{job="inferry"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica answers Prometheus

      - alert: InferryReplicaDown
        expr: up{job="inferry"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus"

      - alert: InferryRestarting
        expr: changes(process_start_time_seconds{job="inferry"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 30 minutes"

      - alert: InferryModelLoadFailed
        expr: max by (namespace, model, version) (inferry_model_load_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} version {{ $labels.version }} did not load; `inferry models` says why"

      # Bad requests are their callers' faults, and overload has alerts of its own.
      - alert: InferryFailing
        expr: |
          sum by (namespace, model) (rate(inferry_requests_total{code=~"INTERNAL|UNKNOWN|DATA_LOSS|UNAVAILABLE"}[5m]))
            / sum by (namespace, model) (rate(inferry_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} fails {{ $value | humanizePercentage }} of its requests"

      - alert: InferryRefusing
        expr: |
          sum by (namespace) (rate(inferry_refused_requests_total[5m]))
            / sum by (namespace) (rate(inferry_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused for overload"

      - alert: InferryLate
        expr: |
          sum by (namespace) (rate(inferry_late_requests_total[5m]))
            / sum by (namespace) (rate(inferry_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are admitted and miss their deadline"

      - alert: InferrySaturated
        expr: avg by (namespace) (avg_over_time(inferry_saturation[5m])) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Saturation is {{ $value | humanizePercentage }}; add replicas or cores"

      - alert: InferryMemoryNearLimit
        expr: process_resident_memory_bytes / inferry_memory_limit_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory limit"

      # Idle arenas and plans give way to work.
      - alert: InferryLedgerFull
        expr: |
          sum without (kind) (inferry_memory_used_bytes{kind!~"idle_arenas|plans"}) / inferry_memory_capacity_bytes > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of its memory ledger, so work waits for memory"

      - alert: InferryEvicting
        expr: rate(inferry_model_evictions_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps evicting models; give it more memory"

      - alert: InferryTruncatingTexts
        expr: |
          sum by (namespace, model) (rate(inferry_truncated_texts_total[15m]))
            / sum by (namespace, model) (rate(inferry_batch_size_sum[15m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the texts for {{ $labels.model }} have more tokens than it reads"

      # A replica keeps 10,000 at most.
      - alert: InferrySequencesNearLimit
        expr: inferry_open_sequences > 9000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} open sequences; check that clients end theirs"
