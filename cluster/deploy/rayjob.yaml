# A sweep on Kubernetes, for KubeRay 1.6 or later. Replace IMAGE with an image of Ray 2.61 that
# has Sonder installed, and BUCKET with storage that the head pod may write to. Then:
#
#   kubectl create configmap sonder-sweep --from-file=cluster/deploy/sweep.toml
#   kubectl apply -f cluster/deploy/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sonder-sweep
spec:
  # Run again with the same --out, a sweep goes on from where it stopped.
  entrypoint: sonder sweep /sweep/sweep.toml --out s3://BUCKET/study
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: IMAGE
              env:
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: sweep, mountPath: /sweep}
          volumes:
            - name: sweep
              configMap: {name: sonder-sweep}
    workerGroupSpecs:
      - groupName: trials
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: IMAGE
                resources:
                  limits: {cpu: "4", memory: 8Gi}
