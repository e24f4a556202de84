apiVersion: v1
kind: Service
metadata:
  name: {{ include "settmq.name" . }}
  labels: {{- include "settmq.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "settmq.labels" . | nindent 4 }}
  ports:
    {{- /* That port has no login, so it stays off a Service that may be public. */}}
    {{- range $name, $port := omit .Values.ports "prometheus" }}
    - { name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }} }
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "settmq.name" . }}-nodes
  labels: {{- include "settmq.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # No member is ready until the members have found each other.
  publishNotReadyAddresses: true
  selector: {{- include "settmq.labels" . | nindent 4 }}
  ports:
    - { name: cluster, port: 25672 }
    {{- with .Values.ports.prometheus }}
    - { name: prometheus, port: {{ . }} }
    {{- end }}
