# Example alerts. Every replica of the API reports the whole installation, so each rule first takes
# the max across replicas.
groups:
  - name: modelyard
    rules:
      - alert: ModelyardDown
        expr: absent(modelyard_redis_up)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica of the API can be scraped. It or its database is down, or the token is wrong.

      - alert: ModelyardRedisDown
        expr: max without (instance, pod) (modelyard_redis_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Redis does not answer. Runs are accepted, but their steps wait.

      - alert: ModelyardNoWorkers
        expr: max without (instance, pod) (modelyard_workers) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is alive, so steps stay queued.

      - alert: ModelyardQueueStalled
        expr: max without (instance, pod) (modelyard_queue_age_seconds) > 600
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A step for {{ $labels.provider }} has waited {{ $value | humanizeDuration }} for a worker.

      - alert: ModelyardBreakerOpen
        expr: max without (instance, pod) (modelyard_breaker_open) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.breaker }} keeps failing, so its calls go to other models."

      - alert: ModelyardKeyRefused
        # Not increase(), which misses the first refusal: that one starts the series.
        expr: >-
          max without (instance, pod) (modelyard_attempts_total{outcome=~"auth_error|no_balance"})
          unless
          max without (instance, pod) (modelyard_attempts_total)
          == max without (instance, pod) (max_over_time(modelyard_attempts_total[1d] offset 30m))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.provider }} refuses {{ $labels.model }} with {{ $labels.outcome }}. Check its key and balance."

      - alert: ModelyardModelFailing
        expr: >-
          sum without (outcome) (max without (instance, pod)
          (increase(modelyard_attempts_total{outcome!~"ok|cancelled"}[15m])))
          /
          (sum without (outcome) (max without (instance, pod)
          (increase(modelyard_attempts_total[15m]))) >= 10)
          > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.provider }}:{{ $labels.model }} fail."

      - alert: ModelyardModelSlow
        # An agent CLI's jobs are meant to take minutes.
        expr: >-
          histogram_quantile(0.95, max without (instance, pod)
          (rate(modelyard_attempt_duration_seconds_bucket{provider!~"codex|.*-cli"}[15m]))) > 160
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One call in twenty to {{ $labels.provider }}:{{ $labels.model }} takes over 160 s.

      - alert: ModelyardSpendingFast
        expr: >-
          sum without (provider, model) (max without (instance, pod)
          (increase(modelyard_cost_usd_total[1h]))) > 20
        labels: { severity: warning }
        annotations:
          summary: The last hour cost {{ $value | printf "%.0f" }} USD. `modelyard stats` shows who spent it.
