# Prometheus alerts for the metrics on `--admin`. They expect a job whose name starts with "receipts", scraped at least
# once a minute. Test them with `promtool test rules monitoring/alerts.test.yml`.
groups:
  # One of these is enough to alert for 15 minutes. A counter is absent until it first rises, and `increase` does not see
  # that rise, so each rule also fires for a series that is new. `last_over_time` keeps a missed scrape from making an old
  # series look new.
  - name: receipts-events
    rules:
      - alert: ReceiptsStoreFailing
        expr: |
          increase(receipts_store_errors_total[15m]) > 0
          or (receipts_store_errors_total > 0
            unless last_over_time(receipts_store_errors_total[2m] offset 15m))
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} could not write to its store."
          description: >-
            Check the database, its disk and /readyz. Unless the gate is in shadow or fails open, it refuses writes
            until the store is back. Do not restart it, since waiting ledger entries are in memory.

      - alert: ReceiptsLedgerEntriesLost
        expr: |
          increase(receipts_ledger_entries_lost_total[15m]) > 0
          or (receipts_ledger_entries_lost_total > 0
            unless last_over_time(receipts_ledger_entries_lost_total[2m] offset 15m))
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} dropped ledger entries."
          description: "Bring the store back, run `receipts ledger verify`, and note the gap for your auditors."

      - alert: ReceiptsClaimContradicted
        expr: |
          increase(receipts_contradictions_total[15m]) > 0
          or (receipts_contradictions_total > 0
            unless last_over_time(receipts_contradictions_total[2m] offset 15m))
        labels: { severity: warning }
        annotations:
          summary: "A settlement on {{ $labels.instance }} contradicts a reply that was already sent."
          description: >-
            Find the reply with `receipts ledger list --since 1h`, and tell its user what really happened.

      - alert: ReceiptsPolicyNotReloaded
        expr: |
          increase(receipts_reload_errors_total[15m]) > 0
          or (receipts_reload_errors_total > 0
            unless last_over_time(receipts_reload_errors_total[2m] offset 15m))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused a changed policy and keeps the old one."
          description: "The log gives the cause. Correct the file, and the gate reads it again by itself."

      - alert: ReceiptsPacketsLost
        expr: |
          increase(receipts_packets_lost_total[15m]) > 0
          or (receipts_packets_lost_total > 0
            unless last_over_time(receipts_packets_lost_total[2m] offset 15m))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} dropped failure packets."
          description: >-
            Check that the packet folder or sink takes writes. `receipts ledger show ID --packet` prints a lost one.

      - alert: ReceiptsLogLinesLost
        expr: |
          increase(receipts_log_lines_lost_total[15m]) > 0
          or (receipts_log_lines_lost_total > 0
            unless last_over_time(receipts_log_lines_lost_total[2m] offset 15m))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} dropped log lines."
          description: "Whatever reads the gate's log is too slow or has stopped. The ledger still has the decisions."

      - alert: ReceiptsWebhookFailing
        expr: |
          increase(receipts_webhook_errors_total[15m]) > 0
          or (receipts_webhook_errors_total > 0
            unless last_over_time(receipts_webhook_errors_total[2m] offset 15m))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not deliver a webhook, so a hold may wait unseen."
          description: "Check the receiver, and look for waiting holds with `receipts review list`."

      - alert: ReceiptsOverloaded
        expr: |
          increase(receipts_overload_refusals_total[15m]) > 0
          or (receipts_overload_refusals_total > 0
            unless last_over_time(receipts_overload_refusals_total[2m] offset 15m))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused requests because it was at a limit."
          description: "Add a replica, or raise max_connections or in_flight_bytes."

      - alert: ReceiptsInvalidReceipt
        expr: |
          increase(receipts_findings_total{code="invalid_receipt"}[15m]) > 0
          or (receipts_findings_total{code="invalid_receipt"} > 0
            unless last_over_time(receipts_findings_total{code="invalid_receipt"}[2m] offset 15m))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} saw a receipt that is malformed, altered, foreign or expired."
          description: >-
            See who sent it with `receipts ledger list --since 1h`. After a key rotation, check that the gate has the
            new public key.

  # The thresholds are starting points. Shares also need a least count, so that a quiet hour does not alert.
  - name: receipts-health
    rules:
      - alert: ReceiptsGateDown
        expr: up{job=~"receipts.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: >-
            Check the process and its --admin address. Agents that depend on it cannot act while it is down.

      - alert: ReceiptsUpstreamFailing
        expr: rate(receipts_upstream_errors_total[5m]) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The upstream of {{ $labels.instance }} fails more than three times a minute."
          description: >-
            Check the agent or the model API. After a 424 the agent may have acted, so look before you retry.

      - alert: ReceiptsManyRepliesStopped
        expr: |
          sum by (job) (increase(receipts_verdicts_total{stage="reply",decision!="allow",mode!="shadow"}[15m]))
            / sum by (job) (increase(receipts_verdicts_total{stage="reply",mode!="shadow"}[15m])) > 0.1
          and sum by (job) (increase(receipts_verdicts_total{stage="reply",mode!="shadow"}[15m])) >= 20
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} stops more than 10% of replies."
          description: >-
            Read some with `receipts ledger list --since 1h`. Undo a recent change of prompt, model or policy, or mark
            the false alarms.

      - alert: ReceiptsRepairsFailing
        expr: |
          sum by (job) (increase(receipts_repairs_total{outcome="failed"}[15m]))
            / sum by (job) (increase(receipts_repairs_total[15m])) > 0.5
          and sum by (job) (increase(receipts_repairs_total[15m])) >= 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Most repairs in {{ $labels.job }} fail, so users get the stock reply."
          description: >-
            Read the drafts with `receipts ledger show ID`. If they are true, the gate is not seeing the tools'
            results.

      - alert: ReceiptsOutcomesUnknown
        expr: |
          sum by (job) (increase(receipts_calls_total{outcome="unknown"}[15m]))
            / sum by (job) (increase(receipts_calls_total[15m])) > 0.05
          and sum by (job) (increase(receipts_calls_total[15m])) >= 20
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "More than 5% of calls in {{ $labels.job }} may or may not have taken effect."
          description: >-
            List them with `receipts ledger list --outcome unknown`. Look for a tool that times out, or whose results
            need a tool map.

      - alert: ReceiptsJudgingSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(receipts_judge_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} takes over 250 ms to judge its slowest 1% of replies."
          description: "Look for a lack of CPU, very long conversations, or a rule that was just added."
