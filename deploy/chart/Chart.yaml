apiVersion: v2
name: textcnn-serve
description: A text classifier behind HTTP, autoscaled and monitored.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
