{{- if not .Values.auth.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "settmq.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "settmq.name" . }}
  labels: {{- include "settmq.labels" . | nindent 4 }}
  annotations:
    # The volumes outlast an uninstall, and their administrator has this password.
    helm.sh/resource-policy: keep
data:
  password: {{ get $kept "password" | default (randAlphaNum 32 | b64enc) }}
  cluster-secret: {{ get $kept "cluster-secret" | default (randAlphaNum 64 | b64enc) }}
{{- end }}
