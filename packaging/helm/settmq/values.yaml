image:
  # Both are required: the place to which you have pushed the image, and its tag.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# 1 is a single node. 3 or 5 form a cluster.
replicas: 1

auth:
  # The administrator that the first start creates.
  user: admin
  # A Secret with the keys password and cluster-secret. Without one the chart makes both, and keeps
  # them across upgrades. Tools that only render the chart cannot keep them, and need this.
  existingSecret: ""

# The text of rabbitmq.conf, and the plugins.
rabbitmqConf: ""
plugins: [rabbitmq_management, rabbitmq_prometheus]

# The ports of the pods and the Service, by name. They must agree with the configuration.
ports:
  amqp: 5672
  http: 15672
  prometheus: 15692

service:
  type: ClusterIP

persistence:
  size: 8Gi
  storageClass: ""

# The broker keeps to 60% of the memory limit.
resources:
  requests: { cpu: 250m, memory: 1Gi }
  limits: { memory: 1Gi }

# For further settings, definitions and certificates.
env: []
volumes: []
volumeMounts: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
