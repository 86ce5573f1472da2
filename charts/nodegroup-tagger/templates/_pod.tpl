{{/* The parts of a pod that the controller shares with `helm test`, which must run just as the controller does. */}}
{{- define "nodegroup-tagger.podSettings" -}}
serviceAccountName: {{ include "nodegroup-tagger.serviceAccount" . | quote }}
# A Service of this name would add variables that start like the controller's own.
enableServiceLinks: false
{{- $settings := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- range $name, $value := merge $settings (dict "securityContext" .Values.podSecurityContext "volumes" .Values.extraVolumes) }}
{{- if $value }}
{{- dict $name $value | toYaml | nindent 0 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "nodegroup-tagger.containerSettings" -}}
{{- $image := .Values.image }}
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository (default .Chart.AppVersion $image.tag) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
env:
  - name: NODEGROUP_TAGGER_CLUSTER_NAME
    value: {{ required "clusterName is required: add --set clusterName=<your EKS cluster's name>" .Values.clusterName | quote }}
  - name: NODEGROUP_TAGGER_NAMESPACE
    {{- with .Values.leaseNamespace }}
    value: {{ . | quote }}
    {{- else }}
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
    {{- end }}
  {{- range list "autoscalerNamespace" "pollInterval" "resyncInterval" "httpAddress" "logFormat" }}
  - name: NODEGROUP_TAGGER_{{ snakecase . | upper }}
    value: {{ required (print . " is required") (index $.Values .) | quote }}
  {{- end }}
  {{- range list "awsRate" "awsBurst" }}
  - name: NODEGROUP_TAGGER_{{ snakecase . | upper }}
    value: {{ required (print . " is required") (index $.Values .) | int64 | quote }}
  {{- end }}
  {{- if not (kindIs "invalid" .Values.maxChangedGroups) }}
  - name: NODEGROUP_TAGGER_MAX_CHANGED_GROUPS
    value: {{ .Values.maxChangedGroups | int64 | quote }}
  {{- end }}
  - name: NODEGROUP_TAGGER_ALLOW_OTHER_CLUSTER
    value: {{ .Values.allowOtherCluster | default false | quote }}
  - name: NODEGROUP_TAGGER_WATCH_PODS
    value: {{ include "nodegroup-tagger.watchPods" . | quote }}
  - name: POD_NAME
    valueFrom:
      fieldRef:
        fieldPath: metadata.name
  # Without this, a pod that lacks a role of its own would use the node's.
  - name: AWS_EC2_METADATA_DISABLED
    value: "true"
  {{- /* Even an empty AWS_REGION would keep IRSA from setting it. */}}
  {{- with .Values.region }}
  - name: AWS_REGION
    value: {{ . | quote }}
  {{- end }}
  {{- range .Values.extraEnv }}
  {{- if eq .name "AWS_EC2_METADATA_DISABLED" }}
  {{- fail "extraEnv may not set AWS_EC2_METADATA_DISABLED: give the pod its own role, with IRSA or Pod Identity" }}
  {{- end }}
  {{- list . | toYaml | nindent 2 }}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- range $name, $value := dict "resources" .Values.resources "securityContext" .Values.securityContext "volumeMounts" .Values.extraVolumeMounts }}
{{- if $value }}
{{- dict $name $value | toYaml | nindent 0 }}
{{- end }}
{{- end }}
{{- end -}}
