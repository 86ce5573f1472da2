apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nodegroup-tagger.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "nodegroup-tagger.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "nodegroup-tagger.labels" . | fromYaml) (default dict .Values.podLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "nodegroup-tagger.podSettings" . | nindent 6 }}
      containers:
        - name: controller
          args: [run]
          ports:
            - name: http
              containerPort: {{ splitList ":" .Values.httpAddress | last }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "nodegroup-tagger.containerSettings" . | trim | nindent 10 }}
