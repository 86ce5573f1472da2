{{- /* `helm upgrade --reuse-values` from a release without the value leaves it unset. */}}
{{- $check := default dict .Values.check }}
{{- /* With the controller's name label, the Service and the disruption budget would count this pod too. */}}
{{- $name := include "nodegroup-tagger.name" . | trunc 57 | trimSuffix "-" | printf "%s-check" }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ print (include "nodegroup-tagger.fullname" .) "-check" | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict "app.kubernetes.io/name" $name) (include "nodegroup-tagger.labels" . | fromYaml) (default dict .Values.podLabels) | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation") (default dict .Values.podAnnotations) | toYaml | nindent 4 }}
spec:
  restartPolicy: Never
  {{- include "nodegroup-tagger.podSettings" . | nindent 2 }}
  containers:
    - name: check
      args: {{ prepend (default list $check.args) "check" | toJson }}
      {{- include "nodegroup-tagger.containerSettings" . | trim | nindent 6 }}
