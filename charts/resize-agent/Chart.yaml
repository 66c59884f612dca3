apiVersion: v2
name: resize-agent
description: Changes a running Kubernetes Pod's CPU and memory in place, safely
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.33.0-0"
