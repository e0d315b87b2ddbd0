import { merge, type Observable } from 'rxjs';
import type { Operator, OperatorOptions } from 'rxkube';
import { waitFor } from 'rxkube/testing';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import type { RbacRule } from '../../lib/resources/rbac.js';
import type { Cluster } from '../support/cluster.js';
import { freePort } from '../support/free-port.js';
import { defer } from '../support/suite.js';

export type Build = (options?: Partial<OperatorOptions>) => {
  op: Operator;
  pipelines: Observable<unknown>[];
  rules?: RbacRule[];
};

/**
 * Applies an operator's manifests, and starts it here in the place of its Pod: with its ServiceAccount's token, and
 * behind its Service. `edit` may change the objects before they are applied.
 */
export async function deploy(cluster: Cluster, build: Build, edit?: (objects: any[]) => void) {
  const [namespace, port] = await Promise.all([cluster.namespace('home'), freePort()]);
  const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
  await cluster.api('PATCH', `/api/v1/namespaces/${namespace}`, { metadata: { labels } });

  const logged: string[] = [];
  const note = (_: object, message: string) => void logged.push(message);
  const logger = { debug() {}, info() {}, warn: note, error: note };
  const declared = build({ logger, webhooks: { service: { port } } });
  const yaml = declared.op.manifests({ image: 'example:1', namespace, rules: declared.rules });
  const objects: any[] = parseAllDocuments(yaml).map(document => document.toJS());
  const ofKind = (kind: RegExp) => objects.filter(object => kind.test(object.kind));
  edit?.(objects);
  const input = edit ? objects.map(object => JSON.stringify(object)).join('\n') : yaml;
  defer(async () => {
    for (const { apiVersion, kind, metadata } of ofKind(/WebhookConfiguration$/)) {
      await cluster.api('DELETE', `/apis/${apiVersion}/${kind.toLowerCase()}s/${metadata.name}`);
    }
  });
  const { exitCode, stderr } = await cluster.tryKubectl('apply', '-f', '-', { input });
  assert.equal({ exitCode, stderr }, { exitCode: 0, stderr: '' });

  // There is no kube-proxy, so the Service becomes a name for this machine.
  for (const { metadata } of ofKind(/^Service$/)) {
    const spec = { type: 'ExternalName', externalName: 'localhost', selector: null, clusterIP: null, clusterIPs: null };
    const { status } = await cluster.api('PATCH', `/api/v1/namespaces/${namespace}/services/${metadata.name}`, {
      spec,
    });
    assert.is(status, 200);
  }

  const account = ofKind(/^ServiceAccount$/)[0].metadata.name;
  await Promise.all(
    ofKind(/Role$/).map(role => inForce(cluster, `system:serviceaccount:${namespace}:${account}`, role)),
  );
  const tokens = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
  const { kubeConfig } = cluster.kubeConfigFor({
    token: (await cluster.api('POST', tokens, { spec: {} })).body.status.token,
  });
  kubeConfig.contexts = kubeConfig.contexts.map(context => ({ ...context, namespace }));

  const { op, pipelines } = build({ kubeConfig, logger, webhooks: { host: '127.0.0.1', service: { port } } });
  defer(() => op.close());
  merge(...pipelines).subscribe({ error: error => logged.push(error.message) });
  return { op, logged, objects, port };
}

function inForce(cluster: Cluster, user: string, { metadata: { namespace }, rules: [rule] }: any) {
  const [resource, subresource] = rule.resources[0].split('/');
  const [group, verb, name] = [rule.apiGroups[0], rule.verbs[0], rule.resourceNames?.[0]];
  const spec = { user, resourceAttributes: { namespace, group, resource, subresource, verb, name } };
  return waitFor(async () => {
    const { body } = await cluster.api('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec });
    return body.status.allowed;
  });
}
