// Every kind of pipeline in one operator. It must compile under `strict` with no annotation at a call site.
import * as t from 'io-ts';
import { merge } from 'rxjs';
import { createOperator, customResource, resource, deny, Deployment, Pod } from 'rxkube';
import { filter, handle, reconcile, toOwner, validate, mutate, convert } from 'rxkube/operators';

declare function deploymentFor(site: {
  spec: { host: string; port: number };
}): import('@kubernetes/client-node').V1Deployment;
declare function revoke(certificate: { metadata: { name: string } }, signal: AbortSignal): Promise<unknown>;
declare function splitHostPort(site: { spec: { hostPort: string } }): { spec: { host: string; port: number } };
declare function joinHostPort(site: { spec: { host: string; port: number } }): { spec: { hostPort: string } };

const status = t.partial({ status: t.partial({ url: t.string }) });
const Site = customResource({
  group: 'example.com',
  kind: 'Site',
  plural: 'sites',
  scope: 'Namespaced',
  storage: 'v2',
  versions: {
    v1: t.intersection([t.type({ spec: t.type({ hostPort: t.string }) }), status]),
    v2: t.intersection([t.type({ spec: t.type({ host: t.string, port: t.number }) }), status]),
  },
});

const op = createOperator({ name: 'sites.example.com' });
const sites = op.watch(Site);

await op.run(
  op.install(Site),

  merge(sites, op.watch(Deployment).pipe(toOwner(sites))).pipe(
    reconcile('deploy', async ({ object, apply }) => {
      await apply(deploymentFor(object));
      return { status: { url: `https://${object.spec.host}` } };
    }),
  ),

  op
    .watch(resource('certificates.cert-manager.io'))
    .pipe(
      filter({ fields: { 'spec.issuerRef.name': 'external' } }),
      handle('revoke', { delete: ({ object, signal }) => revoke(object, signal) }),
    ),

  op.validating('ports', Site, { operations: ['CREATE', 'UPDATE'] }, request$ =>
    request$.pipe(
      validate(
        ({ object }) => object.spec.port < 1024 && deny('must be 1024 or above', { field: 'spec.port' }),
        ({ object }) => object.spec.host === '' && deny('must not be empty', { field: 'spec.host' }),
      ),
    ),
  ),

  op.mutating('team', Pod, { operations: ['CREATE'] }, request$ =>
    request$.pipe(
      mutate(pod => {
        pod.metadata.labels = { team: 'web', ...pod.metadata.labels };
      }),
    ),
  ),

  op.conversion(Site, request$ => request$.pipe(convert({ v1: { v2: splitHostPort }, v2: { v1: joinHostPort } }))),
);
