apiVersion: v2
name: podledger
description: A Kubernetes cluster's scheduling history as a log in Kafka, with latencies and capacity advice
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
