apiVersion: v2
name: inforce
description: Shows which policy is in force in a namespace, and whether a service account can do its job
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
