{{- if .Values.prometheusRule.enabled }}
{{- $ours := printf "job=%q, namespace=%q" (include "nodegroup-tagger.fullname" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "nodegroup-tagger.metadata" . | fromYaml) (pick .Values.prometheusRule "labels") | toYaml | nindent 2 }}
spec:
  groups:
    - name: nodegroup-tagger
      rules:
        - alert: NodeGroupTagsDrifted
          expr: max(nodegroup_tagger_drift{ {{- $ours }}, mode="Enforce"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Enforced tags have differed for 30 minutes. See status.drift in kubectl get ngtp -o yaml.
        - alert: NodeGroupTaggingFails
          expr: |
            max(
              nodegroup_tagger_node_groups{ {{- $ours }}, state="Failed"}
              or nodegroup_tagger_policies{ {{- $ours }}, state="Stalled"}
            ) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A node group cannot be tagged, or a policy is invalid. See kubectl describe ngtp.
        - alert: NodeGroupTagPolicyNeedsApproval
          expr: max by (policy) (nodegroup_tagger_policy_needs_approval{ {{- $ours }}}) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A policy has been held for an hour, and repairs no tag meanwhile. See kubectl describe ngtp.
        - alert: NodeGroupTaggerStale
          expr: |
            time() - max(nodegroup_tagger_last_good_pass_timestamp_seconds{ {{- $ours }}}) > {{ int64 .Values.prometheusRule.staleAfterSeconds }}
            or max(absent(nodegroup_tagger_last_good_pass_timestamp_seconds{ {{- $ours }}}))
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: No replica reads the node groups. See the pods of nodegroup-tagger and their logs.
        - alert: NodeGroupNotCompliant
          expr: max by (node_group, key) (nodegroup_tagger_required_tags{ {{- $ours }}, verdict=~"Missing|NotAllowed"}) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A required tag has had no allowed value for an hour. See nodegroup-tagger report.
        - alert: NodeGroupMayStayAtZero
          expr: |
            max by (node_group, reason) (
              nodegroup_tagger_findings{ {{- $ours }}, reason=~"NotDiscovered|MaxSizeZero|Degraded|StaleTemplateTag|LowAmount|StartupTaint|UnknownDisk|UnknownWindowsBuild|NoRoomForLabel"}
            ) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Cluster Autoscaler may not scale a node group up from zero. See status.findings in kubectl get ngtp -o yaml.
{{- end }}
