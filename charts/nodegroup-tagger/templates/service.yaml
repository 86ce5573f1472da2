apiVersion: v1
kind: Service
metadata:
  {{- include "nodegroup-tagger.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "nodegroup-tagger.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ splitList ":" .Values.httpAddress | last }}
      targetPort: http
