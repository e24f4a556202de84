# A Secret, since rabbitmq.conf may hold a password.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "settmq.name" . }}-config
  labels: {{- include "settmq.labels" . | nindent 4 }}
stringData:
  rabbitmq.conf: {{ .Values.rabbitmqConf | quote }}
  enabled_plugins: {{ printf "[%s].\n" (join "," .Values.plugins) | quote }}
