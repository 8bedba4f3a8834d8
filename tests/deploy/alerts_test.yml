# For `promtool test rules`. Each alert is shown to fire, and not to.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: one replica goes down, and later the other
    interval: 1m
    input_series:
      - {series: 'up{job="inferry", instance="a"}', values: 1 0x20}
      - {series: 'up{job="inferry", instance="b"}', values: 1x9 0x10}
      - {series: 'up{job="other", instance="c"}', values: 0x9 1x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: InferryReplicaDown}
      - eval_time: 6m
        alertname: InferryReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: inferry, instance: a}
            exp_annotations: {summary: a does not answer Prometheus}
      - {eval_time: 11m, alertname: InferryAbsent}
      - eval_time: 12m
        alertname: InferryAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica answers Prometheus}

  - name: a crash loop
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="inferry", instance="a"}', values: 1 2 3 4x40}
      - {series: 'process_start_time_seconds{job="other", instance="c"}', values: 1+1x40}
    alert_rule_test:
      - {eval_time: 2m, alertname: InferryRestarting}
      - eval_time: 3m
        alertname: InferryRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: inferry, instance: a}
            exp_annotations: {summary: a restarted 3 times in 30 minutes}
      - {eval_time: 35m, alertname: InferryRestarting}

  - name: a broken version alerts once for all replicas, and a half-copied one not at all
    interval: 1m
    input_series:
      - {series: 'inferry_model_load_failed{instance="a", model="m", version="1"}', values: 0x9}
      - {series: 'inferry_model_load_failed{instance="a", model="m", version="2", reason="x"}', values: 1x9}
      - {series: 'inferry_model_load_failed{instance="b", model="m", version="2", reason="y"}', values: 1x9}
      - {series: 'inferry_model_load_failed{instance="a", model="n", version="1", reason="x"}', values: 1 1 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: InferryModelLoadFailed}
      - eval_time: 5m
        alertname: InferryModelLoadFailed
        exp_alerts:
          - exp_labels: {severity: warning, model: m, version: "2"}
            exp_annotations: {summary: m version 2 did not load; `inferry models` says why}

  - name: the server's faults count, and not its callers'
    interval: 1m
    input_series:
      - {series: 'inferry_requests_total{model="broken", code="OK"}', values: 0+950x20}
      - {series: 'inferry_requests_total{model="broken", code="INTERNAL"}', values: 0+50x20}
      - {series: 'inferry_requests_total{model="flaky", code="OK"}', values: 0+995x20}
      - {series: 'inferry_requests_total{model="flaky", code="INTERNAL"}', values: 0+5x20}
      - {series: 'inferry_requests_total{model="misused", code="INVALID_ARGUMENT"}', values: 0+500x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: InferryFailing}
      - eval_time: 15m
        alertname: InferryFailing
        exp_alerts:
          - exp_labels: {severity: critical, model: broken}
            exp_annotations: {summary: broken fails 5% of its requests}

  - name: overload in one namespace of two
    interval: 1m
    input_series:
      - {series: 'inferry_requests_total{namespace="busy"}', values: 0+1000x30}
      - {series: 'inferry_refused_requests_total{namespace="busy", reason="deadline"}', values: 0+150x30}
      - {series: 'inferry_refused_requests_total{namespace="busy", reason="memory"}', values: 0+50x30}
      - {series: 'inferry_late_requests_total{namespace="busy"}', values: 0+20x30}
      - {series: 'inferry_saturation{namespace="busy", instance="a"}', values: 1.0x30}
      - {series: 'inferry_saturation{namespace="busy", instance="b"}', values: 1.4x30}
      - {series: 'inferry_requests_total{namespace="calm"}', values: 0+1000x30}
      - {series: 'inferry_refused_requests_total{namespace="calm", reason="deadline"}', values: 0+5x30}
      - {series: 'inferry_late_requests_total{namespace="calm"}', values: 0+5x30}
      - {series: 'inferry_saturation{namespace="calm", instance="c"}', values: 1.0x30}
      - {series: 'inferry_saturation{namespace="calm", instance="d"}', values: 0.6x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: InferryRefusing}
      - {eval_time: 9m, alertname: InferryLate}
      - {eval_time: 14m, alertname: InferrySaturated}
      - eval_time: 20m
        alertname: InferryRefusing
        exp_alerts:
          - exp_labels: {severity: critical, namespace: busy}
            exp_annotations: {summary: 20% of requests are refused for overload}
      - eval_time: 20m
        alertname: InferryLate
        exp_alerts:
          - exp_labels: {severity: warning, namespace: busy}
            exp_annotations: {summary: 2% of requests are admitted and miss their deadline}
      - eval_time: 20m
        alertname: InferrySaturated
        exp_alerts:
          - exp_labels: {severity: warning, namespace: busy}
            exp_annotations: {summary: Saturation is 120%; add replicas or cores}

  - name: memory that stays near the limit
    interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{instance="a"}', values: 850x9 950x10}
      - {series: 'inferry_memory_limit_bytes{instance="a"}', values: 1000x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: InferryMemoryNearLimit}
      - eval_time: 15m
        alertname: InferryMemoryNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a uses 95% of its memory limit}

  - name: a ledger that is full of work, and one that is full of what gives way
    interval: 1m
    input_series:
      - {series: 'inferry_memory_used_bytes{instance="a", kind="weights"}', values: 60x20}
      - {series: 'inferry_memory_used_bytes{instance="a", kind="arenas"}', values: 38x20}
      - {series: 'inferry_memory_used_bytes{instance="b", kind="weights"}', values: 60x20}
      - {series: 'inferry_memory_used_bytes{instance="b", kind="idle_arenas"}', values: 38x20}
      - {series: 'inferry_memory_capacity_bytes{instance="a"}', values: 100x20}
      - {series: 'inferry_memory_capacity_bytes{instance="b"}', values: 100x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: InferryLedgerFull}
      - eval_time: 15m
        alertname: InferryLedgerFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a holds 98% of its memory ledger, so work waits for memory"}

  - name: steady evictions, and a few
    interval: 1m
    input_series:
      - {series: 'inferry_model_evictions_total{instance="a"}', values: 0+30x30}
      - {series: 'inferry_model_evictions_total{instance="b"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: InferryEvicting}
      - eval_time: 25m
        alertname: InferryEvicting
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a keeps evicting models; give it more memory}

  - name: a model that cuts half its texts, and one that cuts few
    interval: 1m
    input_series:
      - {series: 'inferry_truncated_texts_total{model="m"}', values: 0+50x60}
      - {series: 'inferry_truncated_texts_total{model="n"}', values: 0+5x60}
      - {series: 'inferry_batch_size_sum{model="m"}', values: 0+100x60}
      - {series: 'inferry_batch_size_sum{model="n"}', values: 0+100x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: InferryTruncatingTexts}
      - eval_time: 50m
        alertname: InferryTruncatingTexts
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations: {summary: 50% of the texts for m have more tokens than it reads}

  - name: sequences that pile up
    interval: 1m
    input_series:
      - {series: 'inferry_open_sequences{instance="a"}', values: 9500x10}
      - {series: 'inferry_open_sequences{instance="b"}', values: 500x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: InferrySequencesNearLimit}
      - eval_time: 5m
        alertname: InferrySequencesNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has 9500 open sequences; check that clients end theirs}
