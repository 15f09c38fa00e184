{{- define "wayside.reputation" -}}
command: [wayside, serve, reputation, /member, --config, /member/store.toml, --host, 0.0.0.0, --port, "8080"]
{{- if gt (int .replicas) 1 }}
args: [--standby, "$(POD_IP):8080"]
{{- end }}
ports: [{name: http, containerPort: 8080}]
startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 300}
# A standby is ready too: it hands each call on to the leader.
readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 2}
livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 10}
{{- end }}

{{- $member := dict "root" $ "role" "reputation" "name" "reputation" "image" .Values.images.learn }}
{{ include "wayside.statefulSet" (merge (dict
  "container" (include "wayside.reputation" .Values.reputation)
  "spread" (include "wayside.spread" (dict "role" "reputation" "over" "kubernetes.io/hostname" "otherwise" "DoNotSchedule"))
  "memory" (dict "mebibytes" 512 "models" 12)
  "disk" (dict "mebibytes" 1024 "models" 24)) $member) }}
---
apiVersion: v1
kind: Service
metadata:
  name: reputation
  labels: { {{- include "wayside.member" $member -}} }
spec:
  selector: { {{- include "wayside.member" $member -}} }
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reputation
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { {{- include "wayside.member" $member -}} }
