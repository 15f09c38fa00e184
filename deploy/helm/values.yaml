# `wayside kubernetes` writes this part.
fleet: {}

images:
  rsu: wayside-rsu:0.1.0
  learn: wayside-learn:0.1.0
  redis: redis:7-bookworm
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names.

storageClass: ""  # The cluster's default.

# Where pods may look names up, as NetworkPolicy peers.
dnsPeers:
  - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}

# Each of the four below also takes `nodeSelector`, `tolerations` and `storage`, such as 20Gi.
# Unless they are given, `storage` and the memory request grow with the model.

rsu:
  resources: {requests: {cpu: 500m}}
  onePerNode: false  # Else a node takes a second RSU once every node has one.
  updateStrategy: RollingUpdate  # OnDelete lets you replace them one by one.
  # For RSUs whose address lies outside the cluster.
  service: {type: LoadBalancer, annotations: {}}
  allowFrom:
    - ipBlock: {cidr: 0.0.0.0/0}

reputation:
  replicas: 2  # One leads and the rest stand by.
  resources: {requests: {cpu: 500m}}
  threads: 1
  settings: {}  # Options of `wayside serve reputation`, such as `rounds: 50`.
  data: {}  # A volume source with held-out data. Without it, generated road scenes.
  allowFrom: []  # Who may call the REST API, as NetworkPolicy peers.

vehicle:
  resources: {requests: {cpu: "1"}}
  threads: 1
  settings: {}  # Options of `wayside serve vehicle`, such as `split: weather`.
  data: {}  # A volume source with one data set, which the vehicles divide.

redis:
  resources: {requests: {cpu: 100m}}
