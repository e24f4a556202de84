apiVersion: v2
name: settmq
description: A message broker for RabbitMQ's clients, as one node or a cluster
type: application
version: 0.2.0
