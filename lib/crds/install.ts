import type { Observable } from 'rxjs';
import { APPLY_PATCH } from '../client/call.js';
import { ONLY_IF_ABSENT, throughConflicts } from '../client/conflicts.js';
import { hasStatus } from '../client/errors.js';
import { isTerminating } from '../resources/object.js';
import { persist } from '../runtime/persist.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Session, source } from '../runtime/source.js';
import type { Crd } from '../schema/crd.js';
import { checkCustomResource, type CustomResource } from '../schema/custom-resource.js';
import { hasCode, invalidArgument, RxkubeError } from '../support/errors.js';
import { deepEqual } from '../support/json.js';
import { sleep } from '../support/time.js';
import { CrdDeclarations, track } from './declarations.js';
import { planInstall } from './install-plan.js';
import { CRD_TYPE, isDiscovered, type LiveCrd, readCrd, setConversion, UPTAKE_MS } from './live-crd.js';

/** A CRD that is established. */
export interface Installed {
  /** Such as `sites.example.com`. */
  readonly name: string;
  readonly result: 'created' | 'updated' | 'unchanged';
}

const ESTABLISH_MS = 30_000;
const PENDING = 'crd-pending';

export function install(runtime: Runtime, resources: CustomResource[]): Observable<Installed> {
  const crds = new Map<string, Crd>();
  for (const resource of resources) {
    checkCustomResource('op.install()', resource);
    const { name } = resource.crd.metadata;
    if (!deepEqual(crds.get(name) ?? resource.crd, resource.crd)) {
      throw invalidArgument(`op.install() got two definitions of ${name}`, 'Put all its versions in one.');
    }
    crds.set(name, resource.crd);
  }
  const declarations = runtime.part(CrdDeclarations);
  for (const resource of resources) declarations.installs.set(resource.crd.metadata.name, resource);

  return source<Installed>(runtime, `the installation of ${[...crds.keys()].join(', ')}`, async session => {
    const work = Promise.all([...crds.values()].map(crd => installOne(runtime, session, crd)));
    // Emitted only when all are in place, so that taking the first does not cancel the others.
    for (const installed of await track(work, runtime.installing, declarations.installing)) {
      session.subscriber.next(installed);
    }
    session.subscriber.complete();
  });
}

async function installOne(runtime: Runtime, session: Session<Installed>, crd: Crd): Promise<Installed> {
  const { name } = crd.metadata;
  const { signal } = session;
  // Lets a conversion that is declared in the same breath be seen.
  await Promise.resolve();
  const attempt = async (): Promise<Installed> => {
    const result = await apply(runtime, crd, signal);
    await Promise.all([established(runtime, name, signal), result === 'updated' && sleep(UPTAKE_MS, signal)]);
    return { name, result };
  };
  const installed = await persist(runtime, session, attempt, error => hasCode(error, PENDING) || hasStatus(error, 409));
  runtime.log.info({ crd: name, result: installed.result }, 'The CRD is established');
  return installed;
}

/** The versions and the conversion settings go in one write, so no object is ever served unconverted. */
async function apply(runtime: Runtime, wanted: Crd, signal: AbortSignal): Promise<Installed['result']> {
  const { name } = wanted.metadata;
  const declared = runtime.part(CrdDeclarations).conversionOf(wanted);
  const conversion = await declared?.settingsFor(wanted, signal);
  return throughConflicts(async () => {
    const live = await readCrd(runtime, name, signal);
    if (live && isTerminating(live)) {
      throw new RxkubeError(
        PENDING,
        `The CRD ${name} is being deleted`,
        'It is installed anew once its objects are gone.',
      );
    }
    const { crd, retained } = planInstall(wanted, live, conversion);
    // An apply cannot take away another manager's URL to make room for a Service, or the reverse.
    const theirs = live?.spec.conversion?.webhook?.clientConfig;
    if (live && theirs && conversion && !theirs.url !== !conversion.webhook?.clientConfig.url) {
      await setConversion(runtime, live, conversion, signal);
    }
    const body = {
      ...crd,
      metadata: { ...crd.metadata, resourceVersion: live?.metadata.resourceVersion ?? ONLY_IF_ABSENT },
    };
    const call = { type: CRD_TYPE, name, body, contentType: APPLY_PATCH, query: { force: true }, signal };
    const { metadata } = await runtime.api.request<LiveCrd>({ verb: 'patch', ...call });
    if (declared && !crd.spec.conversion) runtime.report(unconverted(name));
    if (retained.length > 0) {
      runtime.log.warn(
        { crd: name, retained },
        'The CRD keeps what stored objects may depend on. To take it away on purpose, apply the definition yourself',
      );
    }
    return !live ? 'created' : metadata.generation === live.metadata.generation ? 'unchanged' : 'updated';
  }, signal);
}

function unconverted(name: string): RxkubeError {
  return new RxkubeError(
    'conversion-unset',
    `The CRD ${name} does not call op.conversion, so a write at another version can lose fields`,
    'With webhooks.manage off, set its spec.conversion yourself.',
  );
}

async function established(runtime: Runtime, name: string, signal: AbortSignal): Promise<void> {
  const deadline = performance.now() + ESTABLISH_MS;
  for (let pauseMs = 10; performance.now() < deadline; pauseMs = Math.min(pauseMs * 1.5, 500)) {
    const live = await readCrd(runtime, name, signal);
    if (!live) break;
    const condition = (type: string): { status: string; message?: string } | undefined =>
      live.status?.conditions?.find(candidate => candidate.type === type);
    const names = condition('NamesAccepted');
    // For a moment after an update, the condition is still about the names from before.
    if (names?.status === 'False' && pauseMs === 500) {
      const problem = `The names of the CRD ${name} were not accepted: ${names.message}`;
      throw new RxkubeError('crd-names-taken', problem, 'Choose names that no other CRD of the group has.');
    }
    const isUp = names?.status === 'True' && condition('Established')?.status === 'True';
    if (isUp && (await isDiscovered(runtime, live))) return;
    await sleep(pauseMs, signal);
  }
  throw new RxkubeError(PENDING, `The CRD ${name} is not established yet`, `See \`kubectl describe crd ${name}\`.`);
}
