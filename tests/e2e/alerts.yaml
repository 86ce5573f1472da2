# For `promtool test rules`, beside the chart's rendered rules. A value is one minute.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: passing trouble, Audit drift and a standby raise nothing
    interval: 1m
    input_series:
      - series: nodegroup_tagger_drift{job="it-nodegroup-tagger", namespace="ops", mode="Enforce"}
        values: 3x20 0x40
      - series: nodegroup_tagger_drift{job="it-nodegroup-tagger", namespace="ops", mode="Audit"}
        values: 9x60
      - series: nodegroup_tagger_node_groups{job="it-nodegroup-tagger", namespace="ops", state="Failed"}
        values: 1x10 0x50
      - series: nodegroup_tagger_last_good_pass_timestamp_seconds{job="it-nodegroup-tagger", namespace="ops", pod="leader"}
        values: 0+60x60
      - series: nodegroup_tagger_last_good_pass_timestamp_seconds{job="it-nodegroup-tagger", namespace="ops", pod="standby"}
        values: 0x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: lasting drift, a failing group and passes that stop
    interval: 1m
    input_series:
      - series: nodegroup_tagger_drift{job="it-nodegroup-tagger", namespace="ops", mode="Enforce"}
        values: 3x60
      - series: nodegroup_tagger_node_groups{job="it-nodegroup-tagger", namespace="ops", state="Failed"}
        values: 1x60
      - series: nodegroup_tagger_last_good_pass_timestamp_seconds{job="it-nodegroup-tagger", namespace="ops"}
        values: 60x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="NodeGroupTagsDrifted"}', value: 1}
          - {labels: '{alertname="NodeGroupTaggingFails"}', value: 1}
          - {labels: '{alertname="NodeGroupTaggerStale"}', value: 1}

  - name: a stalled policy, and no replica that reports passes
    interval: 1m
    input_series:
      - series: nodegroup_tagger_node_groups{job="it-nodegroup-tagger", namespace="ops", state="Failed"}
        values: 0x60
      - series: nodegroup_tagger_policies{job="it-nodegroup-tagger", namespace="ops", state="Stalled"}
        values: 1x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="NodeGroupTaggingFails"}', value: 1}
          - {labels: '{alertname="NodeGroupTaggerStale"}', value: 1}

  - name: only lasting non-compliance and lasting warnings, each with its group
    interval: 1m
    input_series:
      - series: nodegroup_tagger_last_good_pass_timestamp_seconds{job="it-nodegroup-tagger", namespace="ops"}
        values: 0+60x70
      - series: nodegroup_tagger_required_tags{job="it-nodegroup-tagger", namespace="ops", node_group="bare", key="Team", verdict="Missing"}
        values: 1x70
      - series: nodegroup_tagger_required_tags{job="it-nodegroup-tagger", namespace="ops", node_group="wrong", key="Team", verdict="NotAllowed"}
        values: 1x70
      - series: nodegroup_tagger_required_tags{job="it-nodegroup-tagger", namespace="ops", node_group="good", key="Team", verdict="OK"}
        values: 1x70
      - series: nodegroup_tagger_required_tags{job="it-nodegroup-tagger", namespace="ops", node_group="defaulted", key="Team", verdict="Defaulted"}
        values: 1x70
      - series: nodegroup_tagger_required_tags{job="it-nodegroup-tagger", namespace="ops", node_group="mended", key="Team", verdict="Missing"}
        values: 1x50 stale
      - series: nodegroup_tagger_findings{job="it-nodegroup-tagger", namespace="ops", node_group="capped", reason="MaxSizeZero"}
        values: 1x70
      - series: nodegroup_tagger_findings{job="it-nodegroup-tagger", namespace="ops", node_group="advised", reason="Overridden"}
        values: 1x70
      - series: nodegroup_tagger_findings{job="it-nodegroup-tagger", namespace="ops", node_group="mended", reason="Degraded"}
        values: 1x20 stale
    promql_expr_test:
      - expr: count by (alertname, node_group) (count_over_time(ALERTS{alertstate="firing"}[70m]))
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="NodeGroupNotCompliant", node_group="bare"}', value: 1}
          - {labels: '{alertname="NodeGroupNotCompliant", node_group="wrong"}', value: 1}
          - {labels: '{alertname="NodeGroupMayStayAtZero", node_group="capped"}', value: 1}

  - name: only a policy that has been held for an hour
    interval: 1m
    input_series:
      - series: nodegroup_tagger_last_good_pass_timestamp_seconds{job="it-nodegroup-tagger", namespace="ops"}
        values: 0+60x70
      - series: nodegroup_tagger_policy_needs_approval{job="it-nodegroup-tagger", namespace="ops", policy="forgotten"}
        values: 1x70
      - series: nodegroup_tagger_policy_needs_approval{job="it-nodegroup-tagger", namespace="ops", policy="approved"}
        values: 1x50 stale
    promql_expr_test:
      - expr: count by (alertname, policy) (count_over_time(ALERTS{alertstate="firing"}[70m]))
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="NodeGroupTagPolicyNeedsApproval", policy="forgotten"}', value: 1}
