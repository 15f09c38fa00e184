{{- define "wayside.vehicle" -}}
command: [wayside, serve, vehicle, /member, --part, {{ quote . }}]
# It is ready while it is attached to an RSU. A restart would mend nothing, so there is no liveness probe.
readinessProbe: { {{- include "wayside.check" (list "vehicle" "/member") }}, periodSeconds: 10}
{{- end }}

{{- range $index, $name := .Values.fleet.vehicles }}
---
{{ include "wayside.statefulSet" (dict
  "root" $ "role" "vehicle" "name" $name "image" $.Values.images.learn
  "container" (include "wayside.vehicle" (printf "%d/%d" (add1 $index) (len $.Values.fleet.vehicles)))
  "memory" (dict "mebibytes" 512 "models" 8)
  "disk" (dict "mebibytes" 1024 "models" 4)) }}
{{- end }}
