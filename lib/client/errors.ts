import { messageOf, RxkubeError } from '../support/errors.js';
import { isRecord, parseOrUndefined } from '../support/json.js';
import { type ApiCall, describeCall, permissionOf } from './call.js';

/** The API server answered with a failure. */
export class ApiError extends RxkubeError {
  override name = 'ApiError';
  /** The HTTP status. */
  readonly status: number;
  /** Kubernetes' reason, such as `NotFound`, `Conflict` or `AlreadyExists`. Empty if the answer gave none. */
  readonly reason: string;
  /** How long the server asked us to wait. */
  readonly retryAfterMs?: number;

  /** @internal */
  constructor(call: ApiCall, status: number, body: string, retryAfter?: string) {
    const parsed = parseOrUndefined(body);
    const { reason, message } = isRecord(parsed) ? parsed : { reason: '', message: body.trim().slice(0, 300) };
    const said = withoutSecrets(typeof message === 'string' ? message : '', call);
    super(
      CODES[status] ?? 'api-error',
      `Could not ${describeCall(call)}: the API server answered ${status}${said && `, ${said}`}`,
      remedyFor(call, status, said),
    );
    this.status = status;
    this.reason = typeof reason === 'string' ? reason : '';
    this.retryAfterMs = waitOf(retryAfter);
  }
}

/** No answer came from the API server. */
export class ConnectionError extends RxkubeError {
  override name = 'ConnectionError';

  /** @internal */
  constructor(call: ApiCall, server: string, cause: unknown) {
    const code = String((cause as { code?: string }).code);
    super(
      'unreachable',
      `Could not ${describeCall(call)}: no answer from the API server at ${server} (${messageOf(cause) || code})`,
      /CERT|SIGNATURE|TLS|SSL/.test(code)
        ? "Check the kubeconfig's certificate-authority, tls-server-name and client certificate."
        : 'Check that the cluster is running and that this address is the right one, as with `kubectl cluster-info`.',
      { cause },
    );
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** A 404 about one object. One about the whole resource is plain text, or names no object. */
export function isObjectMissing(error: unknown): boolean {
  return hasStatus(error, 404) && error.reason === 'NotFound' && !error.message.includes(NO_SUCH_RESOURCE);
}

/** Whether trying again later may work with nobody's help. */
export function isTransient(error: unknown): boolean {
  return (
    error instanceof ConnectionError || (error instanceof ApiError && (error.status === 429 || error.status >= 500))
  );
}

const NO_SUCH_RESOURCE = 'the server could not find the requested resource';

const CODES: Record<number, string> = {
  401: 'unauthorized',
  403: 'forbidden',
  404: 'not-found',
  409: 'conflict',
  410: 'expired',
  422: 'invalid',
  429: 'throttled',
};

function remedyFor(call: ApiCall, status: number, said: string): string {
  if (said.includes('admission webhook')) return 'Change the object so that the webhook accepts it.';
  if (status === 401) return "Renew the kubeconfig's credentials, or check the service account's token.";
  if (status === 403 && / cannot \w+ /.test(said)) {
    return `Grant ${permissionOf(call, / cannot (\w+) /.exec(said)?.[1])} in a Role or ClusterRole bound to this identity.`;
  }
  if (status === 404) return 'Check the name and namespace, and that the kind is installed at this version.';
  if (status === 409) return 'Read the object again, and decide from its present state.';
  if (status === 410) return 'List the resource again.';
  if (status === 429) return "Send fewer requests, or raise the operator's share in API priority and fairness.";
  return status >= 500 ? "Try again; if it lasts, check the API server's health and log." : 'Correct the request.';
}

/** The server quotes the values that it rejects. */
function withoutSecrets(said: string, { type, body }: ApiCall): string {
  if (type?.plural !== 'secrets' || body === undefined) return said;
  const holders = (Array.isArray(body) ? body : [body]).filter(isRecord);
  const values = holders
    .flatMap(({ data, stringData, value }) => [data, stringData, value])
    .flatMap(member => (isRecord(member) ? Object.values(member) : [member]))
    .filter((value): value is string => typeof value === 'string' && value.length >= 4);
  const unquoted = said.replace(/Invalid value: "\{.*\}"/s, 'Invalid value');
  return values.reduce((text, value) => text.replaceAll(value, '[redacted]'), unquoted);
}

function waitOf(retryAfter: string | undefined): number | undefined {
  if (!retryAfter) return undefined;
  const ms = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(ms, 0);
}
