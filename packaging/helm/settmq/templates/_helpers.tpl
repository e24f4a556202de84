{{/* A StatefulSet's name has to leave room for what Kubernetes adds to it in a label. */}}
{{- define "settmq.name" -}}
{{- ternary .Release.Name (printf "%s-settmq" .Release.Name) (contains "settmq" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "settmq.labels" -}}
app.kubernetes.io/name: settmq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "settmq.secret" -}}
{{- .Values.auth.existingSecret | default (include "settmq.name" .) -}}
{{- end -}}

{{- define "settmq.peers" -}}
{{- $name := include "settmq.name" . -}}
{{- $peers := list -}}
{{- range until (int .Values.replicas) -}}
{{- $peers = append $peers (printf "%s-%d=%s-%d.%s-nodes.%s.svc:25672" $name . $name . $name $.Release.Namespace) -}}
{{- end -}}
{{- join "," $peers -}}
{{- end -}}
