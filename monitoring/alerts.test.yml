# The instance or job of each series is named for its case. Each check lists all that fire, so the rest must be quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: ReceiptsStoreFailing
    interval: 1m
    input_series:
      - { series: 'receipts_store_errors_total{job="receipts",instance="first"}', values: _x30 1x30 }
      - { series: 'receipts_store_errors_total{job="receipts",instance="again"}', values: 1x29 2x30 }
      - { series: 'receipts_store_errors_total{job="receipts",instance="missed-scrape"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_store_errors_total{job="receipts",instance="zero"}', values: _x30 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsStoreFailing",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsStoreFailing",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsLedgerEntriesLost
    interval: 1m
    input_series:
      - { series: 'receipts_ledger_entries_lost_total{job="receipts",instance="first"}', values: _x30 1x30 }
      - { series: 'receipts_ledger_entries_lost_total{job="receipts",instance="again"}', values: 1x29 2x30 }
      - { series: 'receipts_ledger_entries_lost_total{job="receipts",instance="missed-scrape"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_ledger_entries_lost_total{job="receipts",instance="zero"}', values: _x30 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsLedgerEntriesLost",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsLedgerEntriesLost",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsClaimContradicted
    interval: 1m
    input_series:
      - { series: 'receipts_contradictions_total{job="receipts",instance="first"}', values: _x30 1x30 }
      - { series: 'receipts_contradictions_total{job="receipts",instance="again"}', values: 1x29 2x30 }
      - { series: 'receipts_contradictions_total{job="receipts",instance="missed-scrape"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_contradictions_total{job="receipts",instance="zero"}', values: _x30 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsClaimContradicted",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsClaimContradicted",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsPolicyNotReloaded
    interval: 1m
    input_series:
      - { series: 'receipts_reload_errors_total{job="receipts",instance="first"}', values: _x30 1x30 }
      - { series: 'receipts_reload_errors_total{job="receipts",instance="again"}', values: 1x29 2x30 }
      - { series: 'receipts_reload_errors_total{job="receipts",instance="missed-scrape"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_reload_errors_total{job="receipts",instance="zero"}', values: _x30 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsPolicyNotReloaded",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsPolicyNotReloaded",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsPacketsLost
    interval: 1m
    input_series:
      - { series: 'receipts_packets_lost_total{job="receipts",instance="first"}', values: _x30 1x30 }
      - { series: 'receipts_packets_lost_total{job="receipts",instance="again"}', values: 1x29 2x30 }
      - { series: 'receipts_packets_lost_total{job="receipts",instance="missed-scrape"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_packets_lost_total{job="receipts",instance="zero"}', values: _x30 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsPacketsLost",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsPacketsLost",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsLogLinesLost
    interval: 1m
    input_series:
      - { series: 'receipts_log_lines_lost_total{job="receipts",instance="first"}', values: _x30 1x30 }
      - { series: 'receipts_log_lines_lost_total{job="receipts",instance="again"}', values: 1x29 2x30 }
      - { series: 'receipts_log_lines_lost_total{job="receipts",instance="missed-scrape"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_log_lines_lost_total{job="receipts",instance="zero"}', values: _x30 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsLogLinesLost",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsLogLinesLost",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsWebhookFailing
    interval: 1m
    input_series:
      - { series: 'receipts_webhook_errors_total{job="receipts",instance="first"}', values: _x30 1x30 }
      - { series: 'receipts_webhook_errors_total{job="receipts",instance="again"}', values: 1x29 2x30 }
      - { series: 'receipts_webhook_errors_total{job="receipts",instance="missed-scrape"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_webhook_errors_total{job="receipts",instance="zero"}', values: _x30 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsWebhookFailing",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsWebhookFailing",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsOverloaded
    interval: 1m
    input_series:
      - { series: 'receipts_overload_refusals_total{job="receipts",instance="first"}', values: _x30 1x30 }
      - { series: 'receipts_overload_refusals_total{job="receipts",instance="again"}', values: 1x29 2x30 }
      - { series: 'receipts_overload_refusals_total{job="receipts",instance="missed-scrape"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_overload_refusals_total{job="receipts",instance="zero"}', values: _x30 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsOverloaded",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsOverloaded",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsInvalidReceipt
    interval: 1m
    input_series:
      - { series: 'receipts_findings_total{job="receipts",instance="first",code="invalid_receipt"}', values: _x30 1x30 }
      - { series: 'receipts_findings_total{job="receipts",instance="again",code="invalid_receipt"}', values: 1x29 2x30 }
      - { series: 'receipts_findings_total{job="receipts",instance="missed-scrape",code="invalid_receipt"}', values: 1x14 stale 1x45 }
      - { series: 'receipts_findings_total{job="receipts",instance="zero",code="invalid_receipt"}', values: _x30 0x30 }
      - { series: 'receipts_findings_total{job="receipts",instance="other-code",code="failed_action"}', values: 0+1x60 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsInvalidReceipt",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{instance="first"}', value: 1 }, { labels: '{instance="again"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="ReceiptsInvalidReceipt",alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: ReceiptsGateDown
    interval: 1m
    input_series:
      - { series: 'up{job="receipts",instance="down"}', values: 1x5 0x5 }
      - { series: 'up{job="receipts",instance="restarting"}', values: 1x8 0 0 }
      - { series: 'up{job="node",instance="not-ours"}', values: 0x10 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsGateDown",alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{instance="down"}', value: 1 }]

  - name: ReceiptsUpstreamFailing
    interval: 1m
    input_series:
      - { series: 'receipts_upstream_errors_total{job="receipts",instance="often"}', values: 1+4x20 }
      - { series: 'receipts_upstream_errors_total{job="receipts",instance="seldom"}', values: 1+2x20 }
      - { series: 'receipts_upstream_errors_total{job="receipts",instance="burst"}', values: 1x17 50x2 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ReceiptsUpstreamFailing",alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="often"}', value: 1 }]

  - name: ReceiptsManyRepliesStopped
    interval: 1m
    input_series:
      - { series: 'receipts_verdicts_total{job="over",instance="a",stage="reply",mode="enforce",decision="reject"}', values: 0+11x30 }
      - { series: 'receipts_verdicts_total{job="over",instance="a",stage="reply",mode="enforce",decision="allow"}', values: 0+89x30 }
      - { series: 'receipts_verdicts_total{job="under",instance="a",stage="reply",mode="enforce",decision="reject"}', values: 0+9x30 }
      - { series: 'receipts_verdicts_total{job="under",instance="a",stage="reply",mode="enforce",decision="allow"}', values: 0+91x30 }
      - { series: 'receipts_verdicts_total{job="few",instance="a",stage="reply",mode="enforce",decision="reject"}', values: 0+1x30 }
      - { series: 'receipts_verdicts_total{job="few",instance="a",stage="reply",mode="enforce",decision="allow"}', values: 1x30 }
      - { series: 'receipts_verdicts_total{job="shadow",instance="a",stage="reply",mode="shadow",decision="reject"}', values: 0+50x30 }
      - { series: 'receipts_verdicts_total{job="calls",instance="a",stage="call",mode="enforce",decision="reject"}', values: 0+50x30 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ReceiptsManyRepliesStopped",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{job="over"}', value: 1 }]

  - name: ReceiptsRepairsFailing
    interval: 1m
    input_series:
      - { series: 'receipts_repairs_total{job="over",instance="a",outcome="failed"}', values: 0+3x30 }
      - { series: 'receipts_repairs_total{job="over",instance="a",outcome="repaired"}', values: 0+2x30 }
      - { series: 'receipts_repairs_total{job="under",instance="a",outcome="failed"}', values: 0+2x30 }
      - { series: 'receipts_repairs_total{job="under",instance="a",outcome="repaired"}', values: 0+3x30 }
      - { series: 'receipts_repairs_total{job="few",instance="a",outcome="failed"}', values: 1x17 3x12 }
      - { series: 'receipts_repairs_total{job="few",instance="a",outcome="repaired"}', values: 1x30 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ReceiptsRepairsFailing",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{job="over"}', value: 1 }]

  - name: ReceiptsOutcomesUnknown
    interval: 1m
    input_series:
      - { series: 'receipts_calls_total{job="over",instance="a",outcome="unknown"}', values: 0+6x30 }
      - { series: 'receipts_calls_total{job="over",instance="a",outcome="success"}', values: 0+94x30 }
      - { series: 'receipts_calls_total{job="under",instance="a",outcome="unknown"}', values: 0+4x30 }
      - { series: 'receipts_calls_total{job="under",instance="a",outcome="success"}', values: 0+96x30 }
      - { series: 'receipts_calls_total{job="few",instance="a",outcome="unknown"}', values: 0+1x30 }
      - { series: 'receipts_calls_total{job="few",instance="a",outcome="success"}', values: 1x30 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ReceiptsOutcomesUnknown",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{job="over"}', value: 1 }]

  - name: ReceiptsJudgingSlow
    interval: 1m
    input_series:
      - { series: 'receipts_judge_seconds_bucket{job="over",instance="a",le="0.25"}', values: 0+980x30 }
      - { series: 'receipts_judge_seconds_bucket{job="over",instance="a",le="1"}', values: 0+1000x30 }
      - { series: 'receipts_judge_seconds_bucket{job="over",instance="a",le="+Inf"}', values: 0+1000x30 }
      - { series: 'receipts_judge_seconds_bucket{job="under",instance="a",le="0.25"}', values: 0+995x30 }
      - { series: 'receipts_judge_seconds_bucket{job="under",instance="a",le="1"}', values: 0+1000x30 }
      - { series: 'receipts_judge_seconds_bucket{job="under",instance="a",le="+Inf"}', values: 0+1000x30 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ReceiptsJudgingSlow",alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{job="over"}', value: 1 }]

  - name: an alert says where it is and what to do
    interval: 1m
    input_series:
      - { series: 'receipts_reload_errors_total{job="receipts",instance="gate-1"}', values: _ 1 }
    alert_rule_test:
      - alertname: ReceiptsPolicyNotReloaded
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, job: receipts, instance: gate-1 }
            exp_annotations:
              summary: gate-1 refused a changed policy and keeps the old one.
              description: The log gives the cause. Correct the file, and the gate reads it again by itself.
