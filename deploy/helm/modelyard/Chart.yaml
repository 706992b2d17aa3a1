apiVersion: v2
name: modelyard
description: One endpoint for a team's coding agents, with pools of workers behind it.
type: application
version: 0.2.0
appVersion: 0.2.0
# For sidecar containers.
kubeVersion: ">=1.29.0-0"
