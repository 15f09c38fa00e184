apiVersion: v2
name: wayside
description: One Wayside fleet in one namespace. docs/kubernetes.md is its manual.
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
