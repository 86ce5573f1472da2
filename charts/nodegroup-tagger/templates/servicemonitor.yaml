{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "nodegroup-tagger.metadata" . | fromYaml) (pick .Values.serviceMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodegroup-tagger.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
