{{- define "wayside.pods" -}}
{podSelector: {matchLabels: { {{- include "wayside.role" . -}} }}}
{{- end }}

{{- $rsu := include "wayside.pods" "rsu" }}
{{- $vehicle := include "wayside.pods" "vehicle" }}
{{- $reputation := include "wayside.pods" "reputation" }}
{{- $outside := list }}
{{- range .Values.fleet.rsus }}
{{- if .external }}
{{- $outside = append $outside (dict "port" .port) | uniq }}
{{- end }}
{{- end }}
{{- range $role := list "rsu" "vehicle" "reputation" "redis" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $role }}
spec:
  podSelector:
    matchLabels: { {{- include "wayside.role" $role -}} }
  policyTypes: [Ingress, Egress]

  {{- if eq $role "rsu" }}
  ingress:
    - ports: [{port: 7001}]
      from:
        - {{ $rsu }}
        - {{ $vehicle }}
        - {{ $reputation }}
        {{- range ternary $.Values.rsu.allowFrom list (not (empty $outside)) }}
        - {{ toJson . }}
        {{- end }}
  {{- else if eq $role "reputation" }}
  ingress:
    - ports: [{port: 8080}]
      from:
        - {{ $reputation }}
        {{- range $.Values.reputation.allowFrom }}
        - {{ toJson . }}
        {{- end }}
  {{- else if eq $role "redis" }}
  ingress:
    - {ports: [{port: 6379}], from: [{{ $reputation }}]}
  {{- end }}

  {{- if ne $role "redis" }}
  egress:
    - {ports: [{port: 7001}], to: [{{ $rsu }}]}
    {{- with $.Values.dnsPeers }}
    - {ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}], to: {{ toJson . }}}
    {{- end }}
    {{- with $outside }}
    # An RSU has one address, so members inside the cluster dial the outside one too.
    - {ports: {{ toJson . }}, to: [{ipBlock: {cidr: 0.0.0.0/0}}]}
    {{- end }}
    {{- if eq $role "reputation" }}
    - {ports: [{port: 8080}], to: [{{ $reputation }}]}
    - {ports: [{port: 6379}], to: [{{ include "wayside.pods" "redis" }}]}
    {{- end }}
  {{- end }}
{{- end }}
