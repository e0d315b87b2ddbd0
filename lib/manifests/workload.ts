import { HEALTH_PORT_VARIABLE } from '../health/options.js';
import type { Manifest } from '../resources/object.js';
import { applyMergePatch } from '../support/json.js';
import type { ManifestOptions } from './options.js';

/** How the operator is to run. */
export interface Workload extends Pick<ManifestOptions, 'image' | 'container' | 'env' | 'pod'> {
  readonly name: string;
  readonly namespace: string;
  readonly labels: Record<string, string>;
  readonly replicas: number;
  /** Whether an old and a new Pod must never run together. */
  readonly exclusive: boolean;
  /** The longest that a clean stop takes. */
  readonly stopMs: number;
  readonly healthPort?: number;
  readonly webhook?: { readonly service: string; readonly port: number; readonly containerPort: number };
  /** A Secret to mount, and where. */
  readonly tls?: { readonly secret: string; readonly directory: string };
}

/** Time for every node to take a terminating Pod out of the Service, while the Pod still answers. */
const PRE_STOP_SECONDS = 5;
const NON_ROOT = 65_532;

export function deploymentFor(workload: Workload): Manifest {
  const { name, namespace, labels, replicas, exclusive, stopMs, tls, pod = {} } = workload;
  const selector = { matchLabels: labels };
  const spec = {
    serviceAccountName: name,
    terminationGracePeriodSeconds: Math.max(30, PRE_STOP_SECONDS + Math.ceil(stopMs / 1000)),
    securityContext: {
      runAsNonRoot: true,
      runAsUser: NON_ROOT,
      runAsGroup: NON_ROOT,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: 'kubernetes.io/hostname',
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: selector,
      },
    ],
    containers: [containerFor(workload)],
    volumes: [{ name: 'tmp', emptyDir: {} }, ...(tls ? [{ name: 'tls', secret: { secretName: tls.secret } }] : [])],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace, labels },
    spec: {
      replicas,
      selector,
      strategy: exclusive
        ? { type: 'Recreate' }
        : { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } },
      template: { metadata: { labels }, spec: applyMergePatch(spec, pod) },
    },
  };
}

function containerFor({ image, healthPort, webhook, tls, env, container = {} }: Workload): unknown {
  const probe = (path: string, timing: object): object | undefined => {
    if (healthPort) return { httpGet: { path, port: 'health' }, timeoutSeconds: 5, ...timing };
    return webhook && { tcpSocket: { port: 'webhooks' }, ...timing };
  };
  const variables = { ...(healthPort && { [HEALTH_PORT_VARIABLE]: String(healthPort) }), ...env };
  const generated = {
    name: 'operator',
    image,
    env: Object.entries(variables).map(([name, value]) => ({ name, value })),
    ports: [
      ...(webhook ? [{ name: 'webhooks', containerPort: webhook.containerPort }] : []),
      ...(healthPort ? [{ name: 'health', containerPort: healthPort }] : []),
    ],
    startupProbe: probe('/healthz', { periodSeconds: 1, failureThreshold: 120 }),
    livenessProbe: probe('/healthz', { periodSeconds: 10, failureThreshold: 6 }),
    readinessProbe: probe('/readyz', { periodSeconds: 2 }),
    lifecycle: webhook && { preStop: { sleep: { seconds: PRE_STOP_SECONDS } } },
    resources: { requests: { cpu: '50m', memory: '128Mi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: [
      { name: 'tmp', mountPath: '/tmp' },
      ...(tls ? [{ name: 'tls', mountPath: tls.directory, readOnly: true }] : []),
    ],
  };
  return applyMergePatch(generated, container);
}

/** None if the operator has no port. */
export function servicesFor({ name, namespace, labels, healthPort, webhook }: Workload): Manifest[] {
  const ports = [
    ...(webhook ? [{ name: 'webhooks', port: webhook.port, targetPort: 'webhooks' }] : []),
    ...(healthPort && healthPort !== webhook?.port ? [{ name: 'health', port: healthPort, targetPort: 'health' }] : []),
  ];
  const metadata = { name: webhook?.service ?? name, namespace, labels };
  return ports.length > 0 ? [{ apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: labels, ports } }] : [];
}

/** It never blocks the draining of a node for good, not even with one replica or a broken one. */
export function disruptionBudgetFor({ name, namespace, labels }: Workload): Manifest {
  return {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { name, namespace, labels },
    spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow', selector: { matchLabels: labels } },
  };
}
