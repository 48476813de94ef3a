apiVersion: v2
name: jobdeck
description: A portal for compute jobs on Kubernetes
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
