{{/* The labels that select every pod of a role. */}}
{{- define "wayside.role" -}}
app.kubernetes.io/name: wayside, app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The labels that select one member's pods. Takes `role` and `name`. */}}
{{- define "wayside.member" -}}
{{ include "wayside.role" .role }}, wayside/member: {{ quote .name }}
{{- end }}

{{/* A quantity: `mebibytes` and so many `models`. Takes `root` too. */}}
{{- define "wayside.size" -}}
{{ add .mebibytes (div (mul .models (int64 .root.Values.fleet.modelBytes)) 1048576) }}Mi
{{- end }}

{{/*
One member's StatefulSet. A StatefulSet gives all its pods the same Secrets, so each member needs its own.
Takes `root`, `role`, `name`, `image`, `container` (YAML), `memory` and `disk` (for wayside.size), and perhaps
`spread` (YAML).
*/}}
{{- define "wayside.statefulSet" -}}
{{- $all := .root.Values -}}
{{- $own := get $all .role -}}
{{- $memory := include "wayside.size" (merge (dict "root" .root) .memory) -}}
{{- $resources := merge (deepCopy $own.resources) (dict "requests" (dict "memory" $memory)) -}}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ quote .name }}
  labels: { {{- include "wayside.member" . -}} }
spec:
  serviceName: {{ quote .name }}
  replicas: {{ $own.replicas | default 1 }}
  podManagementPolicy: Parallel  # Else a pod that is not ready is never replaced by its mended version.
  updateStrategy: {type: {{ $own.updateStrategy | default "RollingUpdate" }}}
  selector:
    matchLabels: { {{- include "wayside.member" . -}} }
  template:
    metadata:
      labels: { {{- include "wayside.member" . -}} }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # Their variables could begin with WAYSIDE_, and be refused as unknown.
      shareProcessNamespace: true  # Services handle no signals, and as PID 1 they would ignore SIGTERM.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with $all.images.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with $own.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $own.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .spread }}
      topologySpreadConstraints: {{- nindent 8 . }}
      {{- end }}
      {{- if ne .role "redis" }}
      initContainers:
        - name: kernels  # Numba reads its compiled kernels only from a folder that it can write.
          image: {{ quote .image }}
          imagePullPolicy: {{ quote $all.images.pullPolicy }}
          command: [cp, -r, /home/wayside/numba, /tmp/]
          resources: {{ toJson $resources }}
          securityContext: {{ toJson $security }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      {{- end }}
      containers:
        - name: {{ .role }}
          image: {{ quote .image }}
          imagePullPolicy: {{ quote $all.images.pullPolicy }}
          {{- nindent 10 .container }}
          {{- if ne .role "redis" }}
          env: {{- include "wayside.environment" $own | nindent 12 }}
          {{- end }}
          resources: {{ toJson $resources }}
          securityContext: {{ toJson $security }}
          volumeMounts:
            - {name: credentials, mountPath: /member, readOnly: true}
            - {name: state, mountPath: /member/state}
            - {name: scratch, mountPath: /tmp}
            {{- if $own.data }}
            - {name: data, mountPath: /data, readOnly: true}
            {{- end }}
      volumes:
        - name: credentials
          secret: {secretName: {{ printf "wayside-%s" .name | quote }}, defaultMode: 0440}
        - {name: scratch, emptyDir: {}}
        {{- with $own.data }}
        - {{ merge (dict "name" "data") . | toJson }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $all.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $own.storage | default (include "wayside.size" (merge (dict "root" .root) .disk)) | quote }}
{{- end }}

{{/* Takes a role's values. Kubernetes expands $(NAME) in a value, and reads $$ as a dollar sign. */}}
{{- define "wayside.environment" -}}
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: HOME, value: /tmp}
- {name: NUMBA_CACHE_DIR, value: /tmp/numba}
- {name: OMP_NUM_THREADS, value: {{ .threads | default 1 | quote }}}
{{- if .data }}
- {name: WAYSIDE_DATA, value: /data}
{{- end }}
{{- range $key, $value := .settings }}
- name: {{ printf "WAYSIDE_%s" (upper $key | replace "-" "_") | quote }}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" | toJson }}
{{- end }}
{{- end }}

{{/* One entry of topologySpreadConstraints. Takes `role`, `over`, `otherwise`, and perhaps `domains`. */}}
{{- define "wayside.spread" -}}
- maxSkew: 1
  topologyKey: {{ .over }}
  whenUnsatisfiable: {{ .otherwise }}
  nodeTaintsPolicy: Honor  # A node that takes no pods must not count as an empty one.
  {{- with .domains }}
  minDomains: {{ . }}
  {{- end }}
  labelSelector:
    matchLabels: { {{- include "wayside.role" .role -}} }
{{- end }}

{{/* Takes the arguments of a check in wayside_services.testbed.health. */}}
{{- define "wayside.check" -}}
exec: {command: {{ concat (list "python" "-m" "wayside_services.testbed.health") . | toJson }}}, timeoutSeconds: 10
{{- end }}
