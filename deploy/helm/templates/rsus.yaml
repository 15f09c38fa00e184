{{- $rsus := required "the chart needs the values that `wayside kubernetes` writes: add -f OUT/values.json" .Values.fleet.rsus }}

{{- define "wayside.rsu" -}}
{{- $check := include "wayside.check" (list "rsu" "/member" "127.0.0.1:7001" .certifiedName) -}}
command: [wayside, serve, rsu, /member, --bind, "0.0.0.0:7001"]
ports: [{name: grpc, containerPort: 7001}]
startupProbe: { {{- $check }}, periodSeconds: 2, failureThreshold: 150}
readinessProbe: { {{- $check }}, periodSeconds: 10}
livenessProbe: { {{- $check }}, periodSeconds: 30}
{{- end }}

{{- $domains := ternary (len $rsus) 0 .Values.rsu.onePerNode }}
{{- $nodes := include "wayside.spread" (dict "role" "rsu" "over" "kubernetes.io/hostname" "otherwise" "DoNotSchedule" "domains" $domains) }}
{{- $zones := include "wayside.spread" (dict "role" "rsu" "over" "topology.kubernetes.io/zone" "otherwise" "ScheduleAnyway") }}
{{- range $rsus }}
{{- $member := dict "root" $ "role" "rsu" "name" .name "image" $.Values.images.rsu }}
---
{{ include "wayside.statefulSet" (merge (dict
  "container" (include "wayside.rsu" .)
  "spread" (printf "%s\n%s" $nodes $zones)
  "memory" (dict "mebibytes" 192 "models" 4)
  "disk" (dict "mebibytes" 1024 "models" 110)) $member) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ quote .service }}
  labels: { {{- include "wayside.member" $member -}} }
  {{- if .external }}
  annotations: {{ toJson $.Values.rsu.service.annotations }}
  {{- end }}
spec:
  {{- $type := ternary $.Values.rsu.service.type "ClusterIP" .external }}
  type: {{ $type }}
  selector: { {{- include "wayside.member" $member -}} }
  ports:
    - name: grpc
      port: {{ .port }}
      targetPort: grpc
      {{- if eq $type "NodePort" }}
      nodePort: {{ .port }}
      {{- end }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rsus
spec:
  minAvailable: {{ .Values.fleet.quorum }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { {{- include "wayside.role" "rsu" -}} }
