# The services of compose.yaml. Choose the secrets as its first lines do, push the image, put its
# name in place of lupi:0.3.0, and then:
#   kubectl create configmap lupi-settings --from-file=deploy/lupi.toml
#   kubectl create secret generic lupi-database --from-file=password=<(printf %s "$POSTGRES_PASSWORD")
#   kubectl create secret generic lupi-prefect --from-file=auth=<(printf %s "$PREFECT_API_AUTH_STRING")
#   kubectl create secret generic lupi-dask --from-file=dask.pem=<(echo "$LUPI_DASK_PEM")
#   kubectl apply -f deploy/kubernetes.yaml
#   kubectl port-forward service/prefect-server 4200
#
# Service links are off since they define PREFECT_* and DASK_* variables, which are settings.

# A second barrier, behind the secrets: admit lupi's own pods only.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: lupi}
spec:
  podSelector:
    matchLabels: {app: lupi}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: lupi}
---
# Shared by the Prefect worker and the Dask workers. Its file system must support locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: lupi-data}
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: lupi-database}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: lupi, role: postgres}
  ports:
    - port: 5432
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: postgres}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: lupi, role: postgres}
  template:
    metadata:
      labels: {app: lupi, role: postgres}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: postgres
          image: postgres:15.13-bookworm
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/prefect}
            - {name: POSTGRES_USER, value: prefect}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: lupi-database, key: password}
          ports:
            - containerPort: 5432
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, prefect]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: database, mountPath: /var/lib/postgresql/data}
      volumes:
        - name: database
          persistentVolumeClaim: {claimName: lupi-database}
---
apiVersion: v1
kind: Service
metadata: {name: prefect-server}
spec:
  selector: {app: lupi, role: prefect-server}
  ports:
    - port: 4200
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect-server}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: lupi, role: prefect-server}
  template:
    metadata:
      labels: {app: lupi, role: prefect-server}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: prefect-server
          image: lupi:0.3.0
          command: [prefect, server, start, --host, 0.0.0.0]
          env:
            - {name: PREFECT_SERVER_DATABASE_DRIVER, value: postgresql+asyncpg}
            - {name: PREFECT_SERVER_DATABASE_HOST, value: postgres}
            - {name: PREFECT_SERVER_DATABASE_PORT, value: "5432"}
            - {name: PREFECT_SERVER_DATABASE_NAME, value: prefect}
            - {name: PREFECT_SERVER_DATABASE_USER, value: prefect}
            - name: PREFECT_SERVER_DATABASE_PASSWORD
              valueFrom:
                secretKeyRef: {name: lupi-database, key: password}
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: lupi-prefect, key: auth}
            - {name: PREFECT_UI_API_URL, value: /api}
          ports:
            - containerPort: 4200
          readinessProbe:
            httpGet: {path: /api/health, port: 4200}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect-worker}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: lupi, role: prefect-worker}
  template:
    metadata:
      labels: {app: lupi, role: prefect-worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: prefect-worker
          image: lupi:0.3.0
          command: [prefect, worker, start, --pool, lupi, --type, process, --install-policy, never]
          env:
            - {name: PREFECT_API_URL, value: "http://prefect-server:4200/api"}
            - name: PREFECT_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: lupi-prefect, key: auth}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/dask-tls}
            - {name: settings, mountPath: /etc/lupi}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: lupi-data}
        - name: tls
          secret: {secretName: lupi-dask}
        - name: settings
          configMap: {name: lupi-settings}
---
# Fails, and is restarted, until the worker has created its pool.
apiVersion: batch/v1
kind: Job
metadata: {name: lupi-deploy}
spec:
  backoffLimit: 20
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app: lupi, role: deploy}
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: deploy
          image: lupi:0.3.0
          command:
            - sh
            - -c
            - lupi deployments /etc/lupi/lupi.toml > prefect.yaml && prefect --no-prompt deploy --all
          env:
            - {name: PREFECT_API_URL, value: "http://prefect-server:4200/api"}
            - name: PREFECT_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: lupi-prefect, key: auth}
          volumeMounts:
            - {name: settings, mountPath: /etc/lupi}
      volumes:
        - name: settings
          configMap: {name: lupi-settings}
---
apiVersion: v1
kind: Service
metadata: {name: dask-scheduler}
spec:
  selector: {app: lupi, role: dask-scheduler}
  ports:
    - port: 8786
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dask-scheduler}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: lupi, role: dask-scheduler}
  template:
    metadata:
      labels: {app: lupi, role: dask-scheduler}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: dask-scheduler
          image: lupi:0.3.0
          command: [dask, scheduler, --port, "8786", --protocol, tls, --dashboard-address, "127.0.0.1:0"]
          args: [--tls-ca-file, /etc/dask-tls/dask.pem, --tls-cert, /etc/dask-tls/dask.pem]
          ports:
            - containerPort: 8786
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          volumeMounts:
            - {name: tls, mountPath: /etc/dask-tls}
      volumes:
        - name: tls
          secret: {secretName: lupi-dask}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dask-worker}
spec:
  replicas: 4
  selector:
    matchLabels: {app: lupi, role: dask-worker}
  template:
    metadata:
      labels: {app: lupi, role: dask-worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: dask-worker
          image: lupi:0.3.0
          command: [dask, worker, "tls://dask-scheduler:8786", --nthreads, "1", --memory-limit, 2GB,
                    --dashboard-address, "127.0.0.1:0"]
          args: [--tls-ca-file, /etc/dask-tls/dask.pem, --tls-cert, /etc/dask-tls/dask.pem]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/dask-tls}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: lupi-data}
        - name: tls
          secret: {secretName: lupi-dask}
