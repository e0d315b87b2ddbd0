import { quote } from '../../support/errors.js';
import type { Log } from '../../support/logger.js';
import { readTextFile } from '../../support/text-file.js';
import type { Credentials, Identity } from '../identity.js';
import type { KubeConfigLike } from '../kubeconfig.js';
import { credentialsFrom, providerOf } from './client-node.js';
import type { Profile, UserEntry } from './profile.js';

export interface CredentialSettings {
  kubeConfig?: KubeConfigLike;
  log: Log;
  closed: AbortSignal;
}

/** Returns the function that gathers a profile's credentials, in client-go's order of precedence. */
export function credentialReader(profile: Profile, server: URL, settings: CredentialSettings): Identity['read'] {
  const { cluster, user } = profile;
  const { kubeConfig, log, closed } = settings;
  const fromKubeConfig = kubeConfig && credentialsFrom(kubeConfig, profile);
  let fromProvider: Identity['read'] | undefined;

  return async renew => {
    const impersonation = impersonationHeaders(user);
    // Credentials are sent over plain HTTP only if the kubeconfig sets insecure-skip-tls-verify.
    if (server.protocol === 'http:' && !cluster.skipTLSVerify) return checked({ headers: impersonation, tls: {} });

    const credentials = (await fromKubeConfig?.(renew)) ?? staticCredentials(profile);
    const { headers, tls } = credentials;
    Object.assign(headers, impersonation);
    if (user.tokenFile) headers.authorization = `Bearer ${tokenFrom(user.tokenFile, user.token)}`;
    if (user.authProvider && !kubeConfig && !headers.authorization) {
      fromProvider ??= credentialsFrom(await providerOf(profile), profile);
      const provided = await fromProvider(renew);
      if (!provided.headers.authorization)
        throw new Error(`the auth-provider ${quote(user.authProvider.name)} gave no token`);
      Object.assign(headers, provided.headers);
      credentials.expiresAt = provided.expiresAt;
    }
    if (user.exec && !headers.authorization && !tls.cert) {
      const { runPlugin } = await import('./exec-plugin.js');
      const { token, cert, key, expiresAt } = await runPlugin({ exec: user.exec, cluster, ca: tls.ca, log, closed });
      if (token) headers.authorization = `Bearer ${token}`;
      Object.assign(tls, { cert, key });
      credentials.expiresAt = expiresAt;
    }
    return checked(credentials);
  };
}

function staticCredentials({ cluster, user }: Profile): Credentials {
  const headers: Credentials['headers'] = {};
  if (user.token) headers.authorization = `Bearer ${user.token}`;
  else if (user.username) {
    headers.authorization = `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`;
  }
  const cert = pem('client certificate', user.certFile, user.certData);
  const tls = {
    ca: pem('certificate authority', cluster.caFile, cluster.caData),
    cert,
    key: cert && pem('client key', user.keyFile, user.keyData),
    servername: cluster.tlsServerName,
    rejectUnauthorized: !cluster.skipTLSVerify,
  };
  return { headers, tls };
}

/** Node ignores a CA that is not PEM, and would then blame the server's certificate. */
function pem(what: string, file?: string, data?: string): string | undefined {
  const text = file ? readTextFile(file) : data && Buffer.from(data, 'base64').toString();
  if (text === undefined || text.includes('-----BEGIN ')) return text;
  throw new Error(`the ${what}${file ? ` in ${file}` : ''} is not PEM`);
}

function tokenFrom(file: string, fallback?: string): string {
  try {
    const token = readTextFile(file).trim();
    if (token === '') throw new Error(`the token file ${file} is empty`);
    return token;
  } catch (error) {
    if (fallback) return fallback;
    throw error;
  }
}

function impersonationHeaders({ impersonate }: UserEntry): Credentials['headers'] {
  if (!impersonate) return {};
  const { user, uid, groups, extra } = impersonate;
  const headers: Credentials['headers'] = { 'impersonate-user': asBytes(user) };
  if (uid) headers['impersonate-uid'] = asBytes(uid);
  if (groups.length > 0) headers['impersonate-group'] = groups.map(asBytes);
  for (const [key, values] of extra) {
    // The server decodes the percent signs, which let a header's name carry a key such as example.com/team.
    const escaped = encodeURIComponent(key).replace(/\(/g, '%28').replace(/\)/g, '%29');
    headers[`impersonate-extra-${escaped.toLowerCase()}`] = values.map(asBytes);
  }
  return headers;
}

/** Node writes each character of a header as one byte, and the server reads UTF-8. */
function asBytes(text: string): string {
  return Buffer.from(text).toString('latin1');
}

/** HTTP/2 would drop a malformed header in silence, and the request would go out under another identity. */
function checked(credentials: Credentials): Credentials {
  const { headers } = credentials;
  if (typeof headers.authorization === 'string') headers.authorization = headers.authorization.trim();
  for (const [name, value] of Object.entries(headers)) {
    if ([value].flat().some(text => /[^\t\x20-\x7e\x80-\xff]|^[ \t]|[ \t]$/.test(text))) {
      throw new Error(`the value for the ${name} header has a line break, a stray space or another invalid character`);
    }
  }
  return credentials;
}
