apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "settmq.name" . }}
  labels: {{- include "settmq.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "settmq.name" . }}-nodes
  replicas: {{ .Values.replicas }}
  # The first member is not ready until the others run, so they cannot wait for it.
  podManagementPolicy: Parallel
  # A rolling update gives a member this long to catch up before it stops the next.
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "settmq.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "settmq.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      # A Service named settmq or rabbitmq would set variables that look like settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "settmq.labels" . | nindent 20 }}
      containers:
        - name: settmq
          image: "{{ required "set image.repository" .Values.image.repository }}:{{ required "set image.tag" .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          env:
            - { name: SETTMQ_DATA_DIR, value: /var/lib/rabbitmq/mnesia/settmq }
            - { name: SETTMQ_DEFAULT_USER, value: {{ .Values.auth.user | quote }} }
            - { name: SETTMQ_DEFAULT_PASS_FILE, value: /etc/settmq/password }
            {{- if gt (int .Values.replicas) 1 }}
            - { name: SETTMQ_NODE_ID, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: SETTMQ_PEERS, value: {{ include "settmq.peers" . | quote }} }
            - { name: SETTMQ_CLUSTER_ADDR, value: ":25672" }
            - { name: SETTMQ_CLUSTER_SECRET_FILE, value: /etc/settmq/cluster-secret }
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - { name: cluster, containerPort: 25672 }
            {{- range $name, $port := .Values.ports }}
            - { name: {{ $name }}, containerPort: {{ $port }} }
            {{- end }}
          # Every member fails the health check during an election, so only readiness may use it.
          readinessProbe:
            exec: { command: [settmq, health] }
            periodSeconds: 5
            timeoutSeconds: 5
          startupProbe:
            exec: { command: [rabbitmq-diagnostics, -q, ping] }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          livenessProbe:
            exec: { command: [rabbitmq-diagnostics, -q, ping] }
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/rabbitmq }
            - { name: config, mountPath: /etc/rabbitmq, readOnly: true }
            - { name: secret, mountPath: /etc/settmq, readOnly: true }
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          secret: { secretName: {{ include "settmq.name" . }}-config }
        - name: secret
          secret: { secretName: {{ include "settmq.secret" . }} }
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.persistence.size }} }
