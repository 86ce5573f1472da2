{{- define "nodegroup-tagger.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "nodegroup-tagger.fullname" -}}
{{- $name := include "nodegroup-tagger.name" . -}}
{{- $full := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- default $full .Values.fullnameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "nodegroup-tagger.serviceAccount" -}}
{{- default (include "nodegroup-tagger.fullname" .) .Values.serviceAccount.name -}}
{{- end -}}

{{- define "nodegroup-tagger.selector" -}}
app.kubernetes.io/name: {{ include "nodegroup-tagger.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nodegroup-tagger.labels" -}}
{{ include "nodegroup-tagger.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "nodegroup-tagger.metadata" -}}
name: {{ include "nodegroup-tagger.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nodegroup-tagger.labels" . | nindent 2 }}
{{- end -}}

{{/* "true" or "false". `helm upgrade --reuse-values` from a release without the value leaves it unset. */}}
{{- define "nodegroup-tagger.watchPods" -}}
{{- ne (toString .Values.watchPods) "false" -}}
{{- end -}}
