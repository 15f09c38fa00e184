{{- define "wayside.redis" -}}
command: [redis-server, /member/redis.conf, --dir, /member/state, --save, ""]
args: [--appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
ports: [{name: redis, containerPort: 6379}]
# The pod has only the password's hash, so being refused is the sign of life.
{{- $check := `exec: {command: [sh, -c, "redis-cli ping | grep -q NOAUTH"]}, timeoutSeconds: 5` }}
startupProbe: { {{- $check }}, periodSeconds: 2, failureThreshold: 300}
readinessProbe: { {{- $check }}, periodSeconds: 5}
livenessProbe: { {{- $check }}, periodSeconds: 30}
{{- end }}

{{- $member := dict "root" $ "role" "redis" "name" "redis" "image" .Values.images.redis }}
{{ include "wayside.statefulSet" (merge (dict
  "container" (include "wayside.redis" .)
  "memory" (dict "mebibytes" 128 "models" 6)
  "disk" (dict "mebibytes" 1024 "models" 16)) $member) }}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
  labels: { {{- include "wayside.member" $member -}} }
spec:
  selector: { {{- include "wayside.member" $member -}} }
  ports: [{name: redis, port: 6379, targetPort: redis}]
