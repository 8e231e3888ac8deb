# docs/guides/kubernetes.md says what to change, and in which order to apply these.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agb-agent
spec:
  selector:
    matchLabels: { app: agb-agent }
  template:
    metadata:
      labels: { app: agb-agent }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A minute more than --drain, to hand in what is unfinished then.
      terminationGracePeriodSeconds: 1860
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: agent
          image: agb-agent
          imagePullPolicy: IfNotPresent
          args: [agb-agent, --drain, 30m]
          env:
            - { name: AGB_LOG_FORMAT, value: json }
          envFrom:
            - secretRef: { name: agb-agent }
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/agb }
      volumes:
        - name: state
          emptyDir: {}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: agb-agent
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: agb-agent }
  minReplicas: 1
  maxReplicas: 20
  metrics:
    # From deploy/alerts.yml: what could start, and what is running. The target is `agent.slots`.
    - type: External
      external:
        metric: { name: "agb:wanted_slots" }
        target: { type: AverageValue, averageValue: "2" }
