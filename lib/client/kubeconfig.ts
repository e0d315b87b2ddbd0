import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { messageOf, quote, RxkubeError } from '../support/errors.js';
import { isRecord, type JsonRecord } from '../support/json.js';
import { readTextFile } from '../support/text-file.js';

/** The part of client-node's `KubeConfig` that the library uses, so that both 1.x and 2.x fit. */
export interface KubeConfigLike {
  getCurrentContext(): string;
  getContextObject(name: string): { namespace?: string } | null;
  getCurrentCluster(): { server: string; caFile?: string; proxyUrl?: string } | null;
  getCurrentUser(): KubeConfigUser | null;
  applyToHTTPSOptions(options: never): Promise<void>;
}

/** The part of a kubeconfig's user that the library reads. */
export interface KubeConfigUser {
  name: string;
  certFile?: string;
  keyFile?: string;
  exec?: unknown;
  authProvider?: { config?: { tokenFile?: string } };
}

const SECTIONS = { clusters: 'cluster', users: 'user', contexts: 'context' } as const;
const FILE_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

/**
 * Merges files as kubectl does: the first to define a name wins, and a missing one is skipped. client-node's own
 * merge throws on a repeated name, takes the last current-context, and ignores `tokenFile`.
 */
export async function loadKubeconfig(paths: string[]): Promise<KubeConfigLike> {
  const [{ KubeConfig }, { parse }] = await Promise.all([import('@kubernetes/client-node'), import('yaml')]);
  const files = paths.filter(path => existsSync(path)).map(path => ({ path, content: readFile(path, parse) }));
  const where = files.map(file => file.path).join(', ');
  const current = files.map(file => file.content['current-context']).find(Boolean);
  if (!current) throw invalid(where, 'it sets no current-context', 'Choose one with `kubectl config use-context`.');

  const find = (section: keyof typeof SECTIONS, name: unknown): JsonRecord => {
    for (const { path, content } of files) {
      const entries = Array.isArray(content[section]) ? content[section].filter(isRecord) : [];
      const body = entries.find(entry => entry.name === name)?.[SECTIONS[section]];
      if (body !== undefined) return withAbsolutePaths(isRecord(body) ? body : {}, dirname(path));
    }
    const remedy = 'Add it, or name the file that has it in KUBECONFIG.';
    throw invalid(where, `it has no ${SECTIONS[section]} named ${quote(name)}`, remedy);
  };
  const context = find('contexts', current);
  const cluster = find('clusters', context.cluster);
  if (typeof cluster.server !== 'string') {
    throw invalid(where, `the cluster ${quote(context.cluster)} has no server`, "Add the API server's URL.");
  }
  // client-node leaves out the CA when there is no user.
  const userName = context.user || 'anonymous';
  const user = context.user ? find('users', context.user) : {};
  if (user.tokenFile) user['auth-provider'] = { name: 'tokenFile', config: { tokenFile: user.tokenFile } };

  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromString(
    JSON.stringify({
      'current-context': current,
      contexts: [{ name: current, context: { ...context, user: userName } }],
      clusters: [{ name: context.cluster, cluster }],
      users: [{ name: userName, user }],
    }),
  );
  return kubeConfig;
}

function readFile(path: string, parse: (text: string, options: object) => unknown): JsonRecord {
  let content: unknown;
  try {
    content = parse(readTextFile(path), { merge: true, uniqueKeys: false, logLevel: 'error' }) ?? {};
  } catch (error) {
    // Later lines of the parser's message quote the file, credentials included.
    const [problem = ''] = messageOf(error).split(/:?\n/);
    throw invalid(path, problem, 'Correct the file; `kubectl config view` must be able to read it.');
  }
  if (isRecord(content)) return content;
  throw invalid(path, 'it is not a YAML mapping', 'Point KUBECONFIG at a kubeconfig file.');
}

function withAbsolutePaths(body: JsonRecord, folder: string): JsonRecord {
  const resolved = { ...body };
  for (const field of FILE_FIELDS) {
    if (typeof body[field] === 'string' && body[field]) resolved[field] = resolve(folder, body[field]);
  }
  // A bare command is looked up on PATH; one with a separator is relative to the file.
  if (isRecord(body.exec) && typeof body.exec.command === 'string' && /[\\/]/.test(body.exec.command)) {
    resolved.exec = { ...body.exec, command: resolve(folder, body.exec.command) };
  }
  return resolved;
}

function invalid(where: string, problem: string, remedy: string): RxkubeError {
  return new RxkubeError('invalid-kubeconfig', `The kubeconfig ${where} cannot be used: ${problem}`, remedy);
}
