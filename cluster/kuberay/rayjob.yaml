# One sweep on a cluster that is deleted when the sweep ends. Put the config and its tables on the volume first.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: leadtime-sweep
spec:
  entrypoint: /opt/leadtime/cluster/sweep.sh /data/sweep.toml /data/results --address auto
  backoffLimit: 3  # Each retry resumes from the checkpoints.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token  # KubeRay creates a secret that is named after the cluster.
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 120
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # The head runs the driver, and no tasks.
        disable-usage-stats: "true"
      template:
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          # By default, Kubernetes does not apply fsGroup to a ReadWriteMany volume.
          initContainers:
            - name: own-volume
              image: leadtime:0.1.0
              command: [sh, -c, "chown 1000:1000 /data || echo 'The volume must be writable by user 1000.'"]
              securityContext:
                runAsNonRoot: false
                runAsUser: 0
                capabilities: {drop: [ALL], add: [CHOWN]}
              volumeMounts:
                - {name: data, mountPath: /data}
          containers:
            - name: head
              image: leadtime:0.1.0
              env:
                - {name: RAY_idle_worker_killing_time_threshold_ms, value: "120000"}
              resources:
                requests: {cpu: "2", memory: 12Gi}
                limits: {cpu: "2", memory: 12Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: leadtime}
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            securityContext: {runAsNonRoot: true}
            containers:
              - name: worker
                image: leadtime:0.1.0
                env:
                  - {name: RAY_idle_worker_killing_time_threshold_ms, value: "120000"}
                resources:
                  requests: {cpu: "8", memory: 16Gi}
                  limits: {cpu: "8", memory: 16Gi}
