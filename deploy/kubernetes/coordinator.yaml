# docs/guides/kubernetes.md says what to change, and in which order to apply these.
apiVersion: v1
kind: ConfigMap
metadata:
  name: agb
data:
  agb.toml: |
    [coordinator]
    listen = "0.0.0.0:7433"
    advertise = "agb-coordinator:7433"
    health = "0.0.0.0:7434"
    dashboard = "0.0.0.0:7435"
    dashboard_hosts = ["agb-coordinator"]

    [agent]
    slots = 2

    [guards]
    min_disk_gb = 2

    # [projects.shop]
    # repo = "acme/shop"
    # dispatch = true
---
apiVersion: v1
kind: Service
metadata:
  name: agb-coordinator
spec:
  clusterIP: None
  selector: { app: agb-coordinator }
  ports:
    - { name: fleet, port: 7433 }
    - { name: dashboard, port: 7435 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agb-coordinator
spec:
  serviceName: agb-coordinator
  replicas: 1
  selector:
    matchLabels: { app: agb-coordinator }
  template:
    metadata:
      labels: { app: agb-coordinator }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # A link, so that a changed ConfigMap is taken up without a restart.
        - name: settings
          image: agb
          imagePullPolicy: IfNotPresent
          args: [sh, -c, 'mkdir -p "$AGB_HOME" && ln -sf "$0" "$AGB_HOME/agb.toml"', /etc/agb/agb.toml]
          securityContext: &confined
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: &mounts
            - { name: state, mountPath: /var/lib/agb }
            - { name: settings, mountPath: /etc/agb }
      containers:
        - name: coordinator
          image: agb
          imagePullPolicy: IfNotPresent
          args: [agb-coordinator]
          env:
            - { name: AGB_LOG_FORMAT, value: json }
          envFrom:
            - secretRef: { name: agb-forge }
          startupProbe: { grpc: { port: 7434 }, periodSeconds: 2, failureThreshold: 150 }
          readinessProbe: { grpc: { port: 7434 } }
          livenessProbe: { grpc: { port: 7434 }, periodSeconds: 30, failureThreshold: 10 }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - name: settings
          configMap: { name: agb }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
