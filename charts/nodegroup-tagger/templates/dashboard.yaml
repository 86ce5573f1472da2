{{- /* After `helm upgrade --reuse-values` from a chart without a dashboard, any of these values can be absent. */}}
{{- $values := .Values.grafanaDashboard | default dict }}
{{- if $values.enabled }}
{{- $metadata := include "nodegroup-tagger.metadata" . | fromYaml }}
{{- $_ := set $metadata "namespace" ($values.namespace | default .Release.Namespace) }}
{{- $sidecar := dict "labels" (dict "grafana_dashboard" "1") }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge $metadata (pick $values "labels" "annotations") $sidecar | toYaml | nindent 2 }}
data:
  nodegroup-tagger.json: |
    {{- .Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}
