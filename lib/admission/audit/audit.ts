import { covers, namesOf, trusts } from '../../certificates/pem.js';
import type { Service } from '../../resources/built-in.js';
import { groupResource } from '../../resources/resource.js';
import { quote, RxkubeError } from '../../support/errors.js';
import { type Address, bundleIn, describeAddress, hostOf, pathOf, portOf } from '../../webhooks/address.js';
import { isLoopback } from '../../webhooks/choose-host.js';
import { serviceName } from '../../webhooks/names.js';
import { CONFIGURATION_TYPES, type Webhook } from '../registration/configuration.js';
import { COMMON_PATHS, type Declaration, type Entry } from '../declaration.js';
import type { Configuration } from '../registration/drift.js';
import { type Access, EVICTION, listed, ruleMatches } from '../rules.js';

/** What the operator really serves. */
export interface Facts {
  readonly operator: string;
  readonly entries: readonly Entry[];
  /** Turns a configured path into one of ours. */
  readonly localPath: (path: string) => string;
  /** Each is absent if it is not known. */
  readonly address?: Address;
  readonly port?: number;
  readonly cert?: string;
}

/** One webhook of a hand-written configuration. */
export interface Hook extends Webhook {
  readonly kind: string;
  readonly configuration: string;
}

/** The webhooks that seem to be meant for this operator. Any one of their details may be the wrong one. */
export function hooksMeantFor(facts: Facts, configurations: readonly Configuration[]): Hook[] {
  const { operator, entries, localPath, address, port, cert } = facts;
  const all = configurations.flatMap(({ kind, metadata, webhooks = [] }) =>
    webhooks.map(webhook => ({ ...webhook, kind, configuration: metadata.name })),
  );
  const isNamedOurs = ({ name, configuration, clientConfig: { service } }: Hook): boolean =>
    [name, configuration].some(text => text === operator || text.endsWith(`.${operator}`)) ||
    service?.name === serviceName(operator);
  const leadsHere = ({ clientConfig }: Hook): boolean => {
    const host = hostOf(clientConfig);
    const isOurHost = (address !== undefined && host === hostOf(address)) || (cert !== undefined && covers(cert, host));
    if (clientConfig.service) return isOurHost;
    return (isOurHost || isLoopback(host)) && [port, address && portOf(address)].includes(portOf(clientConfig));
  };
  const certain = all.filter(hook => isNamedOurs(hook) || leadsHere(hook));
  const siblings = all.filter(hook => certain.some(other => other === hook || isSameServer(other, hook)));
  if (siblings.length > 0) return siblings;
  // Others may share a CA or a path with us, so these count only when nothing else does.
  return all.filter(
    ({ clientConfig }) =>
      (cert !== undefined && trusts(bundleIn(clientConfig), cert)) ||
      entries.some(({ declaration }) => declaration.path === localPath(pathOf(clientConfig))),
  );
}

/** `services` are those that the hooks name, as far as they could be read. */
export function audit(facts: Facts, hooks: readonly Hook[], services: readonly Service[]): RxkubeError[] {
  const faults = hooks.flatMap(hook =>
    [pathFault(facts, hook), ...certificateFaults(facts, hook), portFault(facts, hook, services)]
      .filter(fault => fault !== undefined)
      .map(([problem, remedy]) =>
        finding(`The webhook ${hook.name} in ${hook.kind} ${hook.configuration} ${problem}`, remedy),
      ),
  );
  return [...faults, ...facts.entries.flatMap(entry => unreached(facts, entry, hooks))];
}

type Fault = [problem: string, remedy: string];

function pathsOf({ type, path }: Declaration): string[] {
  return type === 'validating' ? [path, ...COMMON_PATHS] : [path];
}

function pathFault({ entries, localPath }: Facts, { kind, clientConfig }: Hook): Fault | undefined {
  const fitting = entries.filter(({ declaration }) => CONFIGURATION_TYPES[declaration.type].kind === kind);
  const served = [...new Set(fitting.flatMap(({ declaration }) => pathsOf(declaration)))];
  if (served.includes(localPath(pathOf(clientConfig)))) return undefined;
  return [
    `calls the path ${quote(pathOf(clientConfig))}, which is not served for its kind`,
    served.length > 0 ? `Use one of: ${served.join(', ')}.` : 'Remove it, or subscribe a pipeline of its kind.',
  ];
}

function certificateFaults({ cert }: Facts, { clientConfig }: Hook): Fault[] {
  if (cert === undefined) return [];
  const host = hostOf(clientConfig);
  const faults: Fault[] = [];
  if (!trusts(bundleIn(clientConfig), cert)) {
    const problem = clientConfig.caBundle ? 'has a caBundle whose CA did not sign the certificate' : 'has no caBundle';
    faults.push([problem, "Set caBundle to the base64 of the CA's PEM, unless the API server trusts that CA already."]);
  }
  if (!covers(cert, host)) {
    const names = namesOf(cert).join(', ') || 'none';
    faults.push([
      `calls ${host}, a name that the certificate lacks (it has: ${names})`,
      'Add it as a subject alternative name.',
    ]);
  }
  return faults;
}

function portFault({ address, port }: Facts, { clientConfig }: Hook, services: readonly Service[]): Fault | undefined {
  const called = portOf(clientConfig);
  const wrong = (right: number | string): Fault => [
    `calls ${describeAddress(clientConfig)}, but the port should be ${right}`,
    'Correct the port there, or in webhooks.port.',
  ];
  if (!clientConfig.service) {
    const expected = address?.url && hostOf(address) === hostOf(clientConfig) ? portOf(address) : port;
    return expected === undefined || called === expected || called === port ? undefined : wrong(expected);
  }
  const { name, namespace } = clientConfig.service;
  const spec = services.find(({ metadata }) => metadata.name === name && metadata.namespace === namespace)?.spec;
  if (!spec || port === undefined) return undefined;
  if (spec.type === 'ExternalName') return called === port ? undefined : wrong(port);
  const { ports = [] } = spec;
  const mapping = ports.find(offered => offered.port === called);
  if (!mapping) return wrong(ports.map(offered => offered.port).join(' or '));
  const target = mapping.targetPort ?? called;
  if (typeof target !== 'number' || target === port) return undefined;
  return [
    `is sent on to port ${target} by its Service, but the operator listens on port ${port}`,
    "Correct the Service's targetPort, or webhooks.port.",
  ];
}

function unreached({ localPath }: Facts, entry: Entry, hooks: readonly Hook[]): RxkubeError[] {
  const { declaration, target } = entry;
  const { kind } = CONFIGURATION_TYPES[declaration.type];
  const rules = hooks
    .filter(hook => hook.kind === kind && pathsOf(declaration).includes(localPath(pathOf(hook.clientConfig))))
    .flatMap(({ rules = [], matchPolicy }) =>
      rules.filter(
        ({ apiVersions }) => matchPolicy !== 'Exact' || target.version === '*' || listed(apiVersions, target.version),
      ),
    );
  // A pipeline for everything takes whatever it is sent.
  const isReached = (access: Access): boolean =>
    rules.some(rule => (access.plural === '*' ? listed(rule.operations, access.operation) : ruleMatches(rule, access)));
  const missed = accessesOf(entry).filter(access => !isReached(access));
  if (missed.length === 0) return [];
  const described = missed.map(
    access => `${access.operation} of ${groupResource(access)}${access.subresource && `/${access.subresource}`}`,
  );
  return [
    finding(
      `No rule sends ${described.join(', ')} to the ${declaration.type} pipeline "${declaration.name}", which never sees those requests`,
      `Add a rule with the API group ${quote(target.group)} and the resource ${quote(target.plural)} to a ${kind} that calls ${declaration.path}, or narrow the pipeline's options.`,
    ),
  ];
}

/** What a pipeline expects to get. A subresource takes only some operations, so one that the cluster uses will do. */
function accessesOf({
  declaration: { operations, subresources, evictions },
  target: { group, plural },
}: Entry): Access[] {
  const main = operations.filter(operation => operation !== 'CONNECT');
  const named = subresources.length === 0 && operations.includes('CONNECT') ? ['exec'] : subresources;
  return [
    ...main.map(operation => ({ group, plural, subresource: '', operation })),
    ...named.flatMap(subresource => {
      const operation = SUBRESOURCE_OPERATIONS.find(([pattern]) => pattern.test(subresource))![1];
      return operations.some(declared => declared === operation) ? [{ group, plural, subresource, operation }] : [];
    }),
    ...(evictions ? [EVICTION] : []),
  ];
}

const SUBRESOURCE_OPERATIONS: [RegExp, string][] = [
  [/^(exec|attach|portforward|proxy)$/, 'CONNECT'],
  [/^(eviction|binding|token)$/, 'CREATE'],
  [/^/, 'UPDATE'],
];

function isSameServer(a: Hook, b: Hook): boolean {
  return a.configuration === b.configuration && hostOf(a.clientConfig) === hostOf(b.clientConfig);
}

function finding(problem: string, remedy: string): RxkubeError {
  return new RxkubeError('webhook-configuration', problem, remedy);
}
